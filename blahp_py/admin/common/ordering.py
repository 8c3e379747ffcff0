"""Gives an admin's order to every GAHP."""

import os
import time
from typing import Annotated

import typer

from blahp_py.account import user_name
from blahp_py.backfill import orders
from blahp_py.ledger.records import Decision
from blahp_py.text import excerpt

ReasonOption = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. It is kept with the order.")]
MAX_REASON = 500


def admin_name() -> str:
    return excerpt(os.environ.get("SUDO_USER") or user_name())


def give_order(policy: str, action: str, subject: str, reason: str) -> None:
    order = Decision(time.time(), policy, action, subject, excerpt(reason.strip(), MAX_REASON), by=admin_name())
    orders.append(orders.PATH, [order])
