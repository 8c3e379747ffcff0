"""The downtimes that admins have announced: a fold over their orders."""

import contextlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from blahp_py.ledger.records import Decision

POLICY = "downtime"
KEEP, REFUSE, CANCEL = "keep", "refuse", "cancel"
MAX_DOWNTIMES = 10


class Downtime(NamedTuple):
    start: int
    end: int
    refuses: bool
    """New jobs, while it lasts. Otherwise they are kept back."""
    reason: str
    by: str


def downtimes(orders: Iterable[Decision], now: float) -> list[Downtime]:
    """Those that have not ended, soonest first. Of the orders for one start, the latest holds."""
    latest = {order.subject: order for order in orders if order.policy == POLICY}
    found = []
    for subject, order in latest.items():
        with contextlib.suppress(ValueError):  # A hand can have written it.
            start = int(datetime.fromisoformat(subject).timestamp())
            if order.action in (KEEP, REFUSE) and order.until > now:
                found.append(Downtime(start, int(order.until), order.action == REFUSE, order.reason, order.by))
    return sorted(found)


def subject_for(start: int) -> str:
    return datetime.fromtimestamp(start, UTC).isoformat()
