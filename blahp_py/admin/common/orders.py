"""Gives an admin's orders to every GAHP."""

import os
import time
from collections.abc import Iterable
from typing import Annotated

import typer

from blahp_py.backfill import orders
from blahp_py.guard.blocks import EVERYONE
from blahp_py.host.account import user_name
from blahp_py.ledger.records import Decision
from blahp_py.text import excerpt, one_line

ReasonOption = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. Every user can read it.")]
MAX_REASON = 500
MAX_NAME = 200


def admins_name() -> str:
    """The portal names who has logged in as sudo would."""
    return excerpt(os.environ.get("SUDO_USER") or user_name(), MAX_NAME)


def give_orders(
    policy: str, action: str, subject: str, reason: str, scopes: Iterable[str] = (EVERYONE,), until: float = 0
) -> list[Decision]:
    """One for each scope."""
    now, by, reason = time.time(), admins_name(), one_line(reason, MAX_REASON)
    given = [Decision(now, policy, action, subject, reason, scope, by, until) for scope in scopes]
    orders.append(orders.PATH, given)
    return given
