"""One listing serves all of a cluster's jobs. It is made only when someone needs a newer one."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from blahp_py.concurrency.workers import spawn, wait_for_event, wait_up_to
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.slurm.interface import Slurm, SlurmError

log = logging.getLogger(__name__)

QUIET_INTERVAL = 60
MIN_GAP = 5
MAX_GAP_AFTER_FAILURE = 20
SLOWNESS_FACTOR = 3
"""The controller gets this many times as long to itself as it took to answer."""
MAX_EARLY_WAITERS = 20
"""The gridmanager has 50 requests pending. Some must stay free while others wait for the gap to pass."""


@dataclass(frozen=True, slots=True)
class Listing:
    began: float
    """On the monotonic clock, like every time here."""
    jobs: dict[str, SlurmJob]


NEVER_LISTED = Listing(float("-inf"), {})


def backed_off(since: float) -> float:
    """For a change that is expected from `since` on, how recent a listing must be. The gaps double, up to a minute."""
    now = time.monotonic()
    return max((since + now) / 2, now - QUIET_INTERVAL)


class Poller:
    def __init__(self, slurm: Slurm, cluster: str, on_listing: Callable[["Poller"], None]) -> None:
        self.cluster = cluster
        self.listing = NEVER_LISTED
        self.error: SlurmError | None = None
        """Why the last try failed, if it did."""
        self._slurm = slurm
        self._on_listing = on_listing
        self._wanted_since = NEVER_LISTED.began
        self._not_before = NEVER_LISTED.began
        self._failures = 0
        self._task: asyncio.Task[None] | None = None
        self._tried: asyncio.Future[None] = asyncio.Future()
        self._skip_gap = asyncio.Event()
        self._waiters = 0
        self._is_listing = False

    def want(self, since: float) -> None:
        """Sees to it that a listing begins at `since` or later."""
        self._wanted_since = max(self._wanted_since, since)
        if self.listing.began < since and (self._task is None or self._task.done()):
            self._task = spawn(self._list_while_wanted())

    async def listing_since(self, since: float) -> Listing:
        """Waits for such a listing, or fails as the next try does."""
        while self.listing.began < since:
            self.want(since)
            await asyncio.shield(self._tried)
            if self.error:
                raise type(self.error)(str(self.error))
        return self.listing

    async def wait_briefly(self, since: float, seconds: float) -> None:
        """Waits for such a listing only while that is cheap. The caller can make do with what it knows."""
        self.want(since)
        deadline = time.monotonic() + seconds
        self._waiters += 1
        try:
            while self.listing.began < since and self._is_worth_waiting():
                if not await wait_up_to(deadline - time.monotonic(), self._tried):
                    return
        finally:
            self._waiters -= 1

    async def wait_for_next(self, seconds: float) -> None:
        """Waits for the listing that is under way, if there is one."""
        if self._is_listing and not self.error:
            await wait_up_to(seconds, self._tried)

    def hurry(self) -> None:
        """From now on the gap is not kept: the GAHP is about to exit."""
        self._skip_gap.set()

    def _is_worth_waiting(self) -> bool:
        return not self.error and (self._waiters <= MAX_EARLY_WAITERS or time.monotonic() >= self._not_before)

    async def _list_while_wanted(self) -> None:
        while self.listing.began < self._wanted_since:
            await wait_for_event(self._not_before - time.monotonic(), self._skip_gap)
            self._is_listing = True
            await self._list()
            self._is_listing = False
            tried, self._tried = self._tried, asyncio.Future()
            tried.set_result(None)
            if self.error:
                return
            self._on_listing(self)

    async def _list(self) -> None:
        began = time.monotonic()
        try:
            self.listing = Listing(began, await self._slurm.jobs(self.cluster))
        except Exception as error:
            self._note_failure(error)
            return
        self.error, self._failures = None, 0
        took = time.monotonic() - began
        self._not_before = began + max(MIN_GAP, min(QUIET_INTERVAL, (1 + SLOWNESS_FACTOR) * took))

    def _note_failure(self, error: Exception) -> None:
        if not self.error:
            log.warning("cannot list the jobs of cluster %s: %r", self.cluster or "(local)", error)
        self.error = error if isinstance(error, SlurmError) else SlurmError(repr(error))
        self._failures += 1
        self._not_before = time.monotonic() + min(MAX_GAP_AFTER_FAILURE, MIN_GAP * self._failures)


class Pollers(dict[str, Poller]):
    """By cluster, each made when it is first asked for."""

    def __init__(self, slurm: Slurm, on_listing: Callable[[Poller], None]) -> None:
        super().__init__()
        self._slurm, self._on_listing = slurm, on_listing

    def __missing__(self, cluster: str) -> Poller:
        return self.setdefault(cluster, Poller(self._slurm, cluster, self._on_listing))
