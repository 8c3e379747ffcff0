"""The work that no request asks for: ends that nobody polls, cancels to repeat, strays and orphans."""

import asyncio
import contextlib
import time

from blahp_py.concurrency.workers import spawn, wait_up_to
from blahp_py.gateway.ending.cancellation import Canceller
from blahp_py.gateway.ending.orphans import Orphans
from blahp_py.gateway.ending.settlement import Settler
from blahp_py.gateway.services import Services
from blahp_py.gateway.submitting.recovery import Recovery
from blahp_py.gateway.watching.poller import Poller, backed_off
from blahp_py.gateway.watching.tracking import Tracker
from blahp_py.job.attempt import Attempt
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag
from blahp_py.ledger.ledger import LedgerUnavailable
from blahp_py.slurm.interface import SlurmError

TICK = 2
SWEEP_INTERVAL = 20
STRAY_WATCH = 600
"""For so long after an attempt is withdrawn, its sbatch may still land."""
CHUNK = 500
"""After so many jobs of a listing, requests get their turn."""


class Janitor:
    def __init__(
        self, services: Services, tracker: Tracker, settler: Settler, canceller: Canceller, recovery: Recovery
    ) -> None:
        self.orphans = Orphans(services, recovery, canceller)
        self._services = services
        self._tracker = tracker
        self._settler = settler
        self._canceller = canceller
        self._recovery = recovery
        self._has_loaded = False
        self._reviews: dict[Poller, asyncio.Task[None]] = {}

    def start(self) -> "asyncio.Task[None]":
        """Returns the first round, which takes up what earlier GAHPs have left."""
        first_round = spawn(self._sweep())
        spawn(self._run(first_round))
        return first_round

    def on_listing(self, poller: Poller) -> None:
        if poller not in self._reviews or self._reviews[poller].done():
            self._reviews[poller] = spawn(self._review(poller))

    async def finish(self) -> None:
        """The gridmanager has left, and the next GAHP may be days away."""
        for poller in self._services.pollers.values():
            poller.hurry()
        with contextlib.suppress(LedgerUnavailable):
            await self.orphans.sweep(gridmanager_has_left=True)
        while clusters := self._canceller.wanted_listings():
            with contextlib.suppress(SlurmError):
                for cluster in clusters:
                    await self._services.pollers[cluster].listing_since(time.monotonic())
            await wait_up_to(1, *self._reviews.values())
            await asyncio.sleep(1 if self._canceller.wanted_listings() else 0)

    async def _run(self, sweep: "asyncio.Task[None]") -> None:
        swept_at = time.monotonic()
        while True:
            await asyncio.sleep(TICK)
            self._services.locks.follow_file()
            await self._services.registry.ledger.check()
            self._ask_for_listings()
            if sweep.done() and time.monotonic() > swept_at + SWEEP_INTERVAL:
                sweep, swept_at = spawn(self._sweep()), time.monotonic()

    def _ask_for_listings(self) -> None:
        doubts = self._recovery.doubts.items()
        watched = [(cluster, backed_off(since)) for cluster, since in doubts if time.monotonic() < since + STRAY_WATCH]
        for cluster, since in (*watched, *self._canceller.wanted_listings().items()):
            self._services.pollers[cluster].want(since)

    async def _sweep(self) -> None:
        with contextlib.suppress(LedgerUnavailable):
            await self.orphans.sweep()
            if not self._has_loaded:
                await self._take_over()
        config = self._services.site.config
        # In a broken configuration, the setting that failed may be the one that asks for longer.
        if not config.faults:
            self._services.registry.ledger.prune(before=time.time() - config.settings.retention_days * 86400)

    async def _take_over(self) -> None:
        registry = self._services.registry
        for cluster in await registry.ledger.clusters_with_withdrawals(since=time.time() - STRAY_WATCH):
            self._recovery.doubts.setdefault(cluster, time.monotonic())
        await registry.load_open()
        self._has_loaded = True
        owed = [attempt for attempt in registry.all() if attempt.cancel_cause and not attempt.outcome]
        await asyncio.gather(*(self._canceller.cancel(each, each.cancel_cause) for each in owed if each.cancel_cause))

    async def _review(self, poller: Poller) -> None:
        """Takes every end from a listing, before Slurm forgets it."""
        listing = None
        while listing is not poller.listing:
            listing = poller.listing
            pending = [job for job in listing.jobs.values() if job.state == "PENDING"]
            for start in range(0, len(pending), CHUNK):
                await self._cancel_strays(pending[start : start + CHUNK], poller)
                await asyncio.sleep(0)
            attempts = [a for a in self._services.registry.all() if a.cluster == poller.cluster and not a.closed_at]
            for start in range(0, len(attempts), CHUNK):
                over = [attempt for attempt in attempts[start : start + CHUNK] if self._is_over(attempt, poller)]
                await asyncio.gather(*map(self._settler.settle, over), asyncio.sleep(0))

    def _is_over(self, attempt: Attempt, poller: Poller) -> bool:
        if self._tracker.observe(attempt, poller.listing):
            return True
        if attempt.cancel_at and attempt.slurm_id:
            self._canceller.follow_up(attempt, poller)
        return False

    async def _cancel_strays(self, pending: list[SlurmJob], poller: Poller) -> None:
        registry = self._services.registry
        unknown = [job.name for job in pending if not registry.with_tag(job.name) and Tag.parse(job.name)]
        with contextlib.suppress(LedgerUnavailable):
            for stored in await registry.ledger.with_tags(unknown):
                registry.merge(stored)
        for job in pending:
            if _is_stray(job, registry.with_tag(job.name), poller):
                spawn(self._canceller.cancel_stray(poller.cluster, job.id))


def _is_stray(job: SlurmJob, attempt: Attempt | None, poller: Poller) -> bool:
    """Only a pending job need be cancelled. One that starts finds its attempt taken or withdrawn, and leaves."""
    if attempt is None or attempt.is_foreign:
        return False
    if attempt.slurm_id is None:
        return attempt.outcome is not None
    return attempt.cluster == poller.cluster and job.id != attempt.slurm_id
