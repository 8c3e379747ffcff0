"""What admins have put on standby, and when a gateway on standby may be retired."""

from collections.abc import Iterable
from dataclasses import dataclass

from blahp_py.ledger.records import Decision

STANDBY, IN_SERVICE = "standby", "in_service"


def targets_on_standby(orders: Iterable[Decision]) -> dict[str, Decision]:
    return _on_standby(orders, "pool")


def gateway_standby(orders: Iterable[Decision]) -> Decision | None:
    """The order that put the gateway on standby, if it is."""
    return _on_standby(orders, "gateway").get("")


def _on_standby(orders: Iterable[Decision], policy: str) -> dict[str, Decision]:
    latest = {order.subject: order for order in orders if order.policy == policy}
    return {subject: order for subject, order in latest.items() if order.action == STANDBY}


@dataclass(frozen=True)
class Retirement:
    standby: Decision | None
    running: int
    idle: int
    in_schedd: int
    """Unfinished, whether or not they have reached Slurm."""
    unread_sources: list[str]
    """Ledgers and files of the schedd's, which may hold more jobs."""
    last_job_ended_at: float | None
    waiting_days: float
    """For so long after the last job, users can fetch their output."""

    @property
    def possible_at(self) -> float | None:
        """None while that cannot be known."""
        if self.standby is None or self.running or self.idle or self.in_schedd or self.unread_sources:
            return None
        if self.last_job_ended_at is None:
            return self.standby.at
        return self.last_job_ended_at + self.waiting_days * 86400

    def is_possible(self, now: float) -> bool:
        return self.possible_at is not None and self.possible_at <= now
