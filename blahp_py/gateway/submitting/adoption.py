"""Tells a submission that only repeats an earlier one, as after a crash, from a release or a rerun."""

import time

from blahp_py.concurrency.workers import spawn
from blahp_py.gateway.ending.settlement import Settler
from blahp_py.gateway.files import folder
from blahp_py.gateway.files.folder import Trace
from blahp_py.gateway.services import Services
from blahp_py.gateway.submitting.job import Job
from blahp_py.gateway.submitting.recovery import Recovery
from blahp_py.job.attempt import Attempt, End
from blahp_py.job.tag import Tag
from blahp_py.ledger.records import Submission
from blahp_py.translate.destination import Destination
from blahp_py.translate.translator import Translation


class Adopter:
    """Its caller holds the job's lock."""

    def __init__(self, services: Services, recovery: Recovery, settler: Settler) -> None:
        self._services = services
        self._registry = services.registry
        self._recovery = recovery
        self._settler = settler

    async def earlier_attempts(self, job: Job) -> dict[Attempt, str]:
        """From the ledger, and from their folders in case the ledger has lost them. Each with its pool's target."""
        traces = await self._services.files.run(_traces_of, job)
        attempts = dict.fromkeys(await self._registry.with_job_key(job.key), "")
        for trace in traces:
            attempt = self._registry.with_tag(str(trace.tag)) or await self._recover(job, trace)
            if trace.is_spent:
                attempt.named_at = attempt.named_at or time.time()
            if trace.is_orphaned and attempt.cancel_at is None:
                attempt.cancel_at, attempt.cancel_cause = time.time(), End.ORPHANED
            attempts[attempt] = trace.queue
        return attempts

    async def adopt(self, job: Job, attempts: dict[Attempt, str]) -> tuple[Attempt, Submission] | None:
        for attempt, queue in attempts.items():
            if await self._is_repeated(attempt, job):
                attempt.session = max(attempt.session, self._services.locks.session)
                self._recovery.abandoned.discard(attempt)
                tag = folder.placement_of(attempt).tag
                submission = job.submission(tag, await self._translate(job, tag, queue))
                self._registry.ledger.describe(submission)
                self._registry.ledger.save(attempt, "adopted")
                await self._registry.ledger.flush()
                return attempt, submission
        return None

    async def _recover(self, job: Job, trace: Trace) -> Attempt:
        return self._registry.merge(job.attempt(trace.tag, await self._translate(job, trace.tag, trace.queue)))

    async def _translate(self, job: Job, tag: Tag, queue: str) -> Translation:
        return await self._services.readers.run(job.translate, tag, Destination(queue))

    async def _is_repeated(self, attempt: Attempt, job: Job) -> bool:
        """Once a request has named an attempt's id, another submission is a release or a rerun."""
        if attempt.named_at or attempt.cancel_cause is End.REMOVED:
            return False
        if attempt.outcome:
            never_ran = attempt.slurm_id is None or (attempt.outcome.end is End.ORPHANED and not attempt.started_at)
            return not never_ran
        if attempt.slurm_id is None and not await self._is_found(attempt, job):
            return False
        if attempt.was_lost and await self._registry.has_named_job_of(attempt):
            self._registry.mark_named(attempt)
            return False
        if attempt.cancel_cause is End.ORPHANED:
            # Taken for an orphan too early. It must not run twice, but if it has not run it can start afresh.
            return not await self._services.files.run(folder.withdraw, folder.placement_of(attempt))
        return True

    async def _is_found(self, attempt: Attempt, job: Job) -> bool:
        found = await self._recovery.resolve(
            attempt, job.search_deadline(), "The GAHP ended before Slurm took the job."
        )
        if not found:
            spawn(self._settler.settle(attempt))
        return found


def _traces_of(job: Job) -> list[Trace]:
    try:
        return folder.traces_in(job.workdir, job.request.identity.condor_id, job.key)
    except OSError as error:
        raise folder.unwritable(job.workdir, error) from None
