"""One listing serves all of a cluster's jobs. It is made only when someone needs a newer one."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from blahp_py.concurrency.tasks import loop_time, spawn, wait_for_event, wait_up_to
from blahp_py.job.attempt import NEVER
from blahp_py.job.listings import MIN_GAP, QUIET_INTERVAL, Listing
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.slurm.interface import SlurmError

log = logging.getLogger(__name__)

MAX_GAP_AFTER_FAILURE = 20
SLOWNESS_FACTOR = 3
"""The controller gets this many times as long to itself as it took to answer."""
MAX_EARLY_WAITERS = 20
"""The gridmanager has 50 requests pending. Some must stay free while others wait for the gap to pass."""


class Poller:
    def __init__(
        self, cluster: str, list_jobs: Callable[[], Awaitable[dict[str, SlurmJob]]], on_listing: Callable[[], None]
    ) -> None:
        self.listing = Listing(NEVER, NEVER, {})
        self.error: SlurmError | None = None
        """Why the last try failed, if it did."""
        self.is_listing = False
        self._cluster = cluster
        self._list_jobs = list_jobs
        self._on_listing = on_listing
        self._wanted_since = NEVER
        self._not_before = NEVER
        self._failures = 0
        self._is_running = False
        self._tried: asyncio.Future[None] = asyncio.Future()
        self._skip_gap = asyncio.Event()
        self._waiters = 0

    def want(self, since: float) -> None:
        """Sees to it that a listing begins at `since` or later. If that one fails, it has to be wanted again."""
        self._wanted_since = max(self._wanted_since, since)
        if self.listing.began < since and not self._is_running:
            self._is_running = True
            spawn(self._list_while_wanted())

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
        deadline = loop_time() + seconds
        self._waiters += 1
        try:
            while self.listing.began < since and self._is_worth_waiting():
                if not await wait_up_to(deadline - loop_time(), self._tried):
                    return
        finally:
            self._waiters -= 1

    async def wait_for_next(self, seconds: float) -> bool:
        """Whether a listing that was under way or wanted has come."""
        return self._is_running and not self.error and await wait_up_to(seconds, self._tried) and not self.error

    def hurry(self) -> None:
        """From now on the gap is not kept: the GAHP is about to exit."""
        self._skip_gap.set()

    def _is_worth_waiting(self) -> bool:
        return not self.error and (self._waiters <= MAX_EARLY_WAITERS or loop_time() >= self._not_before)

    async def _list_while_wanted(self) -> None:
        try:
            while self.listing.began < self._wanted_since:
                await wait_for_event(self._not_before - loop_time(), self._skip_gap)
                await self._list()
                tried, self._tried = self._tried, asyncio.Future()
                tried.set_result(None)
                if self.error:
                    return
                self._on_listing()
        finally:
            self._is_running = False

    async def _list(self) -> None:
        began, self.is_listing = loop_time(), True
        try:
            jobs = await self._list_jobs()
        except Exception as error:
            self._note_failure(error)
            return
        finally:
            self.is_listing = False
        self.error, self._failures = None, 0
        gap = max(MIN_GAP, min(QUIET_INTERVAL, (1 + SLOWNESS_FACTOR) * (loop_time() - began)))
        self._not_before = began + gap
        self.listing = Listing(began, max(self._not_before, loop_time() + 1), jobs)

    def _note_failure(self, error: Exception) -> None:
        if not self.error:
            log.warning("cannot list the jobs of cluster %s: %r", self._cluster or "(local)", error)
        self.error = error if isinstance(error, SlurmError) else SlurmError(repr(error))
        self._failures += 1
        self._not_before = loop_time() + min(MAX_GAP_AFTER_FAILURE, MIN_GAP * self._failures)
