"""All that the node guard needs of the gateway that it runs in.

The guard has no thread, file or clock of its own. It takes intervals from the event loop, so it runs in virtual time.
"""

from collections.abc import Iterable, Sequence
from random import Random
from typing import Protocol

from blahp_py.config.settings import Settings
from blahp_py.job.attempt import Attempt
from blahp_py.job.evidence import Evidence, Phase
from blahp_py.ledger.records import Decision
from blahp_py.slurm.interface import Slurm


class GuardHost(Protocol):
    @property
    def user(self) -> str: ...

    @property
    def random(self) -> Random: ...

    @property
    def slurm(self) -> Slurm: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def orders(self) -> list[Decision]:
        """The admins', as last read: the same list for as long as they are unchanged."""

    async def refresh_orders(self) -> None: ...

    def now(self) -> float:
        """Seconds since the epoch."""

    def usual_name(self, cluster: str) -> str:
        """In lower case, and empty for the local cluster, also where it is named."""

    def attempt(self, tag: str) -> Attempt | None:
        """From memory. One that has ended lately is still found."""

    def live_attempts(self) -> Iterable[Attempt]:
        """Those with no outcome yet, oldest first."""

    def want_listing(self, cluster: str, since: float) -> None:
        """Sees to it that a listing begins at `since`, in the event loop's time, or later."""

    async def phase(self, attempt: Attempt) -> Phase:
        """Reads its folder, as `evidence` does. Both can hang, or raise an OSError."""

    async def evidence(self, attempt: Attempt) -> Evidence: ...

    def decide(self, decision: Decision) -> None:
        """Has the ledger store it."""

    async def decisions(self, policy: str) -> list[Decision]:
        """From the ledger, oldest first. Can raise LedgerUnavailable, as can `scripts`."""

    async def scripts(self, tags: Sequence[str]) -> list[tuple[str, str, str]]:
        """Each attempt's tag, VO and batch script."""
