"""One attempt at a job: its note in the ledger, its folder, and its sbatch."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from blahp_py.concurrency.workers import spawn
from blahp_py.errors import GatewayError, SiteError
from blahp_py.gateway.ending.settlement import Settler
from blahp_py.gateway.files import folder, sandbox
from blahp_py.gateway.services import Services
from blahp_py.gateway.submitting import journal
from blahp_py.gateway.submitting.job import Job
from blahp_py.gateway.submitting.recovery import Recovery
from blahp_py.guard.node_guard import Blocked, NodeGuard, Obstacle
from blahp_py.host.account import private_folder
from blahp_py.job.attempt import Attempt
from blahp_py.job.tag import Tag
from blahp_py.ledger.records import Submission
from blahp_py.slurm.interface import AnswerLost, BatchJob, Busy, Refused
from blahp_py.translate.destination import Destination
from blahp_py.translate.translator import Translation

Sbatch = Callable[[BatchJob], Awaitable[tuple[str, str]]]


class Attempter:
    """Its caller holds the job's lock."""

    def __init__(self, services: Services, recovery: Recovery, settler: Settler, guard: NodeGuard) -> None:
        self._services = services
        self._registry = services.registry
        self._recovery = recovery
        self._settler = settler
        self._guard = guard

    async def attempt(self, job: Job, sbatch: Sbatch, queue: str = "") -> tuple[Attempt, Submission]:
        """If it fails, the attempt has been withdrawn: its payload can never run, so another may follow."""
        met: set[Obstacle] = set()
        while True:
            tag = Tag.new(job.request.identity.condor_id, job.key)
            translation = await self._services.readers.run(job.translate, tag, Destination(queue))
            destination = await self._guard.destination_for(job.request.identity.vo, translation.options, queue, met)
            if destination.excluded_nodes:
                translation = await self._services.readers.run(job.translate, tag, destination)
            try:
                return await self._attempt(job, tag, translation, sbatch, queue)
            except Refused as error:
                if not destination.excluded_nodes or (obstacle := Obstacle.named_in(error)) is None:
                    raise
                if obstacle in met:
                    raise Refused(f"{error} [{destination.exclusion_reason}]") from None
                met.add(obstacle)

    async def _attempt(
        self, job: Job, tag: Tag, translation: Translation, sbatch: Sbatch, queue: str
    ) -> tuple[Attempt, Submission]:
        attempt, submission = self._registry.merge(job.attempt(tag, translation)), job.submission(tag, translation)
        attempt.session = self._services.locks.session
        self._registry.ledger.describe(submission)
        self._registry.ledger.save(attempt, "created")
        try:
            await self._hand_to_slurm(job, attempt, translation, sbatch, queue)
        except asyncio.CancelledError:
            # Nobody will be given its id, so the janitor shall treat it as a dead GAHP's.
            self._recovery.abandoned.add(attempt)
            raise
        finally:
            if attempt.outcome:
                spawn(self._settler.settle(attempt))
        self._guard.note_submission(attempt)
        return attempt, submission

    async def _hand_to_slurm(
        self, job: Job, attempt: Attempt, translation: Translation, sbatch: Sbatch, queue: str
    ) -> None:
        try:
            await self._registry.ledger.flush()
            await self._services.files.run(_prepare, job, attempt, translation, queue)
            slurm_id, cluster = await sbatch(BatchJob(translation.script, attempt.tag, job.workdir))
        except AnswerLost as error:
            if not await self._recovery.resolve(attempt, job.search_deadline(), hold_reason(error)):
                raise
        except GatewayError as error:
            if await self._recovery.withdraw(attempt, hold_reason(error)):
                raise
        else:
            await self._recovery.accept(attempt, slurm_id, attempt.cluster and (cluster.lower() or attempt.cluster))


def _prepare(job: Job, attempt: Attempt, translation: Translation, queue: str) -> None:
    placement = folder.placement_of(attempt)
    try:
        if job.settings.staging_dir:
            private_folder(Path(job.workdir))
    except OSError as error:
        raise SiteError(f"The folder {job.workdir} in staging_dir cannot be used: {error.strerror or error}") from None
    try:
        folder.create(placement, queue)
        sandbox.upload(placement, translation, job.request.identity.job_directory)
    except OSError as error:
        raise folder.unwritable(job.workdir, error) from None
    if job.settings.blah_debug_save_submit_info:
        journal.save_script(job.settings, attempt.tag, translation.script)


def hold_reason(error: GatewayError) -> str:
    if isinstance(error, Blocked):
        return f"{error}. Release the job when the site's admin has lifted that."
    if isinstance(error, Refused):
        advice = "Correct the job's request, or ask the site's admin, then release the job."
        return f'Slurm refused the job: "{error}". {advice}'
    if isinstance(error, Busy | AnswerLost):
        return f'Slurm did not take the job in time: "{error}". Release the job when Slurm takes jobs again.'
    return str(error)
