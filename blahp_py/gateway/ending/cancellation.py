"""Cancels jobs, many in one request. A cancel that Slurm cannot take now is kept, and sent again until the job ends."""

import asyncio
import contextlib
import logging
import time

from blahp_py.concurrency.batching import Batcher
from blahp_py.concurrency.errands import Errands
from blahp_py.concurrency.workers import spawn, wait_up_to
from blahp_py.gateway.files import folder
from blahp_py.gateway.services import Services
from blahp_py.gateway.watching.matching import listed_job
from blahp_py.gateway.watching.poller import QUIET_INTERVAL, Poller, backed_off
from blahp_py.job.attempt import Attempt, End
from blahp_py.slurm.interface import SlurmError

log = logging.getLogger(__name__)

PATIENCE = 30
MARK_PATIENCE = 5
RESEND_AFTER = 60


class Canceller:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._batcher = Batcher(services.slurm.cancel)
        self._marks = Errands("marks", 200)
        """Threads of their own: an admin removes all jobs of a dead file server, and submissions must go on."""
        self._unconfirmed: set[Attempt] = set()
        self._sent: set[Attempt] = set()

    async def cancel(self, attempt: Attempt, cause: End) -> None:
        if attempt.outcome:
            return
        if attempt.cancel_at is None:
            attempt.cancel_at, attempt.cancel_cause = time.time(), cause
            self._services.registry.ledger.save(attempt, "cancel", cause)
        self._unconfirmed.add(attempt)
        marks = self._mark(attempt, cause)
        await self._services.registry.ledger.flush()
        await wait_up_to(PATIENCE, spawn(self._send(attempt)))
        # Sending can show that a job which passed for blahpd's is ours.
        await wait_up_to(MARK_PATIENCE, *(marks or self._mark(attempt, cause)))

    async def cancel_stray(self, cluster: str, slurm_id: str) -> None:
        log.warning("cancelling Slurm job %s, which no attempt accounts for", slurm_id)
        with contextlib.suppress(SlurmError):
            await self._batcher.add(cluster, slurm_id)

    def follow_up(self, attempt: Attempt, poller: Poller) -> None:
        """Called when a listing shows that a job which is to be cancelled is not over."""
        self._unconfirmed.add(attempt)
        if attempt not in self._sent or poller.listing.began > attempt.changed_at + RESEND_AFTER:
            spawn(self._send(attempt))

    def wanted_listings(self) -> dict[str, float]:
        """By cluster, how recent a listing must be to confirm the cancels. No request may ever ask about them."""
        self._unconfirmed = {attempt for attempt in self._unconfirmed if not attempt.outcome}
        self._sent &= self._unconfirmed
        wanted: dict[str, float] = {}
        for attempt in self._unconfirmed:
            since = backed_off(max(attempt.changed_at, attempt.known_since))
            wanted[attempt.cluster] = max(since, wanted.get(attempt.cluster, since))
        return wanted

    def _mark(self, attempt: Attempt, cause: End) -> list["asyncio.Future[None]"]:
        """With the ledger lost, only this tells our cancel, which a release may follow, from an admin's."""
        if attempt.is_foreign:
            return []
        placement = folder.placement_of(attempt)
        path = placement.spent_mark if cause is End.REMOVED else placement.orphan_mark
        return [self._marks.run(folder.leave_mark, path)]

    async def _send(self, attempt: Attempt) -> None:
        try:
            if attempt.slurm_id and await self._is_live(attempt):
                await self._batcher.add(attempt.cluster, attempt.slurm_id)
                attempt.changed_at = time.monotonic()
                self._sent.add(attempt)
        except SlurmError as error:
            log.warning("Slurm job %s is not cancelled yet: %s", attempt.slurm_id, error)
            if not attempt.is_foreign:
                # The gridmanager may end this GAHP before Slurm is back. A job that has not started never shall.
                await self._services.files.run(folder.withdraw, folder.placement_of(attempt))

    async def _is_live(self, attempt: Attempt) -> bool:
        """The id of a job that is long gone may be another job's by now."""
        poller, recently = self._services.pollers[attempt.cluster], time.monotonic() - QUIET_INTERVAL
        is_our_new_job = attempt.session == self._services.locks.session and attempt.known_since > recently
        if is_our_new_job and poller.listing.began < attempt.known_since:
            return True
        since = recently if listed_job(attempt, poller.listing) else max(recently, attempt.known_since)
        since = max(since, attempt.changed_at) if attempt not in self._sent else since
        if poller.listing.began < since and poller.error:
            raise SlurmError(str(poller.error))
        job = listed_job(attempt, await poller.listing_since(since))
        if job:
            self._services.registry.recognise(attempt, job)
        return job is not None and not job.has_ended
