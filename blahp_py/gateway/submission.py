"""Gets a job into Slurm exactly once, however often it is submitted and wherever an earlier try broke off."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path

from blahp_py.account import private_folder
from blahp_py.batching import Batcher
from blahp_py.errands import Errands
from blahp_py.errors import GatewayError, SiteError
from blahp_py.gateway import folder, journal, sandbox
from blahp_py.gateway.cluster_name import local_cluster_name
from blahp_py.gateway.matching import listed_job
from blahp_py.gateway.recovery import Recovery
from blahp_py.gateway.services import Services
from blahp_py.gateway.settlement import Settler
from blahp_py.ledger.records import Attempt, End, State, Submission
from blahp_py.slurm.interface import AnswerLost, BatchJob, Busy, Refused
from blahp_py.text import excerpt
from blahp_py.translate.ad import SubmitAd
from blahp_py.translate.placement import Placement, Tag, job_key
from blahp_py.translate.request import JobRequest, read_request
from blahp_py.translate.site_script import SiteLines, run_site_script
from blahp_py.translate.staging import workdir_for
from blahp_py.translate.translator import Translation, Translator
from blahp_py.workers import spawn, wait_up_to

TRY_SECONDS = 170
"""For so long a passing fault is sat out."""
ANSWER_SECONDS = 200
"""The gridmanager waits 300 s for a result, and never cancels a job whose id came too late."""
MAX_RETRY_GAP = 15
SBATCH_ALLOWANCE = 12
"""sbatch takes about as long to say that the controller is down."""
JOURNAL_PATIENCE = 1
CONFIG_CHECK_PAUSE = 0.02
"""Submissions that come in a burst share one check for changed files, and go on together."""


@dataclass(frozen=True, slots=True)
class _Job:
    ad: SubmitAd
    request: JobRequest
    translator: Translator
    site_lines: SiteLines
    key: str
    workdir: str
    deadline: float

    def translate(self, tag: Tag) -> Translation:
        return self.translator.translate(self.request, self.site_lines, Placement(tag, self.workdir))


class Submitter:
    def __init__(self, services: Services, recovery: Recovery, settler: Settler) -> None:
        self._services = services
        self._registry = services.registry
        self._recovery = recovery
        self._settler = settler
        self._readers = Errands("read", 16)
        self._config_checks: Batcher[None, Translator] = Batcher(
            lambda *_: self._readers.run(services.site.refresh), CONFIG_CHECK_PAUSE
        )
        self._journal = Errands("journal", 1)
        self._refusing = (0.0, float("-inf"))
        """When the present run of passing failures began, and its latest."""
        self.gridmanager_has_left = False

    async def submit(self, ad_text: str) -> Attempt:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                deadline = time.monotonic() + TRY_SECONDS
                job = await self._readers.run(_read, await self._config_checks.add("", None), ad_text, deadline)
                async with self._services.locks.hold(job.key):
                    return await self._adopt(job) or await self._submit_anew(job)
        except TimeoutError:
            raise GatewayError(
                f"The submission timed out after {ANSWER_SECONDS} s, most likely because the file system of the "
                "job's Iwd does not answer. Release the job once it does."
            ) from None

    async def _adopt(self, job: _Job) -> Attempt | None:
        """The job's earlier attempt, if this submission only repeats that one."""
        for attempt in await self._earlier_attempts(job):
            if await self._is_repeated(attempt, job):
                attempt.session = max(attempt.session, self._services.locks.session)
                self._recovery.abandoned.discard(attempt)
                tag = folder.placement_of(attempt).tag
                translation = await self._readers.run(job.translate, tag)
                self._registry.ledger.describe(submission := _submission(job, tag, translation))
                self._registry.ledger.save(attempt, "adopted")
                await self._announce(job, attempt, submission)
                await self._registry.ledger.flush()
                return attempt
        return None

    async def _earlier_attempts(self, job: _Job) -> list[Attempt]:
        """From the ledger, and from their folders in case the ledger has lost them."""
        condor_id = job.request.identity.condor_id
        tags = await self._services.files.run(_attempts_in, job.workdir, condor_id, job.key)
        attempts = await self._registry.with_job_key(job.key)
        for tag in set(tags) - {Tag.parse(attempt.tag) for attempt in attempts}:
            translation = await self._readers.run(job.translate, tag)
            attempts.append(self._registry.with_tag(str(tag)) or self._registry.merge(_attempt(job, tag, translation)))
        return attempts

    async def _is_repeated(self, attempt: Attempt, job: _Job) -> bool:
        """Once a request has named an attempt's id, another submission is a release or a rerun."""
        if attempt.named_at or attempt.cancel_cause is End.REMOVED:
            return False
        if attempt.slurm_id is None:
            return not attempt.outcome and await self._is_found(attempt, job)
        if attempt.outcome:
            return attempt.outcome.end is not End.ORPHANED or bool(attempt.started_at)
        # Taken for an orphan too early. It must not run twice, but if it has not run it can start afresh.
        is_orphan = attempt.cancel_cause is End.ORPHANED
        return not (is_orphan and await self._services.files.run(folder.withdraw, folder.placement_of(attempt)))

    async def _is_found(self, attempt: Attempt, job: _Job) -> bool:
        if not await self._recovery.resolve(attempt, job.deadline, "The GAHP ended before Slurm took the job."):
            spawn(self._settler.settle(attempt))
            return False
        if attempt.session:
            return True
        # With the ledger lost, only Slurm can say that HTCondor cancelled it.
        poller = self._services.pollers[attempt.cluster]
        await poller.wait_briefly(attempt.known_since - 1, 15)
        found = listed_job(attempt, poller.listing)
        return not (found and found.state in ("CANCELLED", "COMPLETING") and not found.was_preempted)

    async def _submit_anew(self, job: _Job) -> Attempt:
        while True:
            self._require_gridmanager()
            tag = Tag.new(job.request.identity.condor_id, job.key)
            translation = await self._readers.run(job.translate, tag)
            attempt, submission = (
                self._registry.merge(_attempt(job, tag, translation)),
                _submission(job, tag, translation),
            )
            attempt.session = self._services.locks.session
            self._registry.ledger.describe(submission)
            self._registry.ledger.save(attempt, "created")
            try:
                if await self._try(job, attempt, translation):
                    await self._announce(job, attempt, submission)
                    return attempt
            except asyncio.CancelledError:
                # Nobody will be given its id, so the janitor shall treat it as a dead GAHP's.
                self._recovery.abandoned.add(attempt)
                raise
            finally:
                if attempt.outcome:
                    spawn(self._settler.settle(attempt))

    async def _try(self, job: _Job, attempt: Attempt, translation: Translation) -> bool:
        """False if the attempt had to be withdrawn, with time left for another."""
        try:
            await self._registry.ledger.flush()
            await self._services.files.run(_prepare, job, attempt, translation)
            batch_job = BatchJob(translation.script, attempt.tag, job.workdir)
            slurm_id, cluster = await self._sbatch(batch_job, job.deadline)
        except AnswerLost as error:
            failure = _failure(error)
            found = await self._recovery.resolve(attempt, job.deadline, str(failure))
            if not found and time.monotonic() > job.deadline - 2:
                raise failure from None
            return found
        except GatewayError as error:
            if await self._recovery.withdraw(attempt, str(_failure(error))):
                raise _failure(error) from None
            return True
        await self._recovery.accept(
            attempt, slurm_id, cluster.lower() if attempt.cluster and cluster else attempt.cluster
        )
        return True

    async def _sbatch(self, batch_job: BatchJob, deadline: float) -> tuple[str, str]:
        gap = 1.0
        while True:
            try:
                submitted = await self._services.slurm.submit(batch_job, deadline - time.monotonic())
            except Busy:
                # Waiting submissions fill the gridmanager's 50 slots, so they share one allowance of time.
                if time.monotonic() + gap + SBATCH_ALLOWANCE > min(deadline, self._note_refusal() + TRY_SECONDS):
                    raise
            else:
                self._refusing = (0.0, float("-inf"))
                return submitted
            await asyncio.sleep(gap)
            gap = min(2 * gap, MAX_RETRY_GAP)
            self._require_gridmanager()

    def _note_refusal(self) -> float:
        """Returns since when Slurm has taken no job."""
        (since, latest), now = self._refusing, time.monotonic()
        self._refusing = (since if now - latest < 4 * MAX_RETRY_GAP else now, now)
        return self._refusing[0]

    def _require_gridmanager(self) -> None:
        """Its successor may have had the job submitted by now, and this request would pass for a release."""
        if self.gridmanager_has_left:
            raise GatewayError("The gridmanager left before Slurm took the job.")

    async def _announce(self, job: _Job, attempt: Attempt, submission: Submission) -> None:
        """The mapping is on record before HTCondor learns the id."""
        if attempt.delivered_at is None:
            await wait_up_to(JOURNAL_PATIENCE, self._journal.run(_write_journal, job, attempt, submission))


def _read(translator: Translator, ad_text: str, deadline: float) -> _Job:
    translator.config.check()
    ad = SubmitAd(ad_text)
    request = read_request(ad)
    site_lines = run_site_script(translator.config, ad, request)
    workdir = workdir_for(request.files, translator.config.settings)
    return _Job(ad, request, translator, site_lines, job_key(request), workdir, deadline)


def _attempts_in(workdir: str, condor_id: str, key: str) -> list[Tag]:
    try:
        return folder.attempts_in(workdir, condor_id, key)
    except OSError as error:
        raise _no_folder(workdir, error) from None


def _attempt(job: _Job, tag: Tag, translation: Translation) -> Attempt:
    cluster = translation.options.get("clusters", "").lower()
    return Attempt(str(tag), time.time(), job.key, job.workdir, cluster=cluster, state=State.SUBMITTING)


def _submission(job: _Job, tag: Tag, translation: Translation) -> Submission:
    identity, resources, options = job.request.identity, job.request.resources, translation.options
    return Submission(
        tag=str(tag),
        job_directory=excerpt(identity.job_directory, 1000),
        condor_id=identity.condor_id,
        ce_job_id=identity.ce_job_id,
        owner=identity.owner,
        vo=identity.vo,
        accounting_group=identity.accounting_group,
        subject=identity.subject,
        partition=options.get("partition", ""),
        account=options.get("account", ""),
        requested_cores=resources.cores,
        requested_memory_mb=resources.memory_mb,
        requested_seconds=resources.runtime_seconds,
        requested_gpus=resources.gpus,
        run_folder=translation.run_folder,
        script=translation.audit_script,
        cluster_name=options.get("clusters") or local_cluster_name(job.translator.config.environment.get("SLURM_CONF")),
    )


def _prepare(job: _Job, attempt: Attempt, translation: Translation) -> None:
    settings, placement = job.translator.config.settings, folder.placement_of(attempt)
    try:
        if settings.staging_dir:
            private_folder(Path(job.workdir))
    except OSError as error:
        raise SiteError(f"The folder {job.workdir} in staging_dir cannot be used: {error.strerror or error}") from None
    try:
        folder.create(placement)
        sandbox.upload(placement, translation, job.request.identity.job_directory)
    except OSError as error:
        raise _no_folder(job.workdir, error) from None
    if settings.blah_debug_save_submit_info:
        journal.save_script(settings, attempt.tag, translation.script)


def _no_folder(workdir: str, error: OSError) -> GatewayError:
    return GatewayError(
        f"The job's folder cannot be written in {excerpt(workdir, 300)}: {error.strerror}. "
        "Check that the job's Iwd exists and has room, then release the job."
    )


def _write_journal(job: _Job, attempt: Attempt, submission: Submission) -> None:
    settings = job.translator.config.settings
    if settings.blahpd_accounting_info_log:
        subject, fqan = (str(job.ad.value(name) or "") for name in ("x509UserProxySubject", "x509UserProxyFQAN"))
        journal.write_apel_record(settings, attempt, submission, subject or submission.subject, fqan or submission.vo)
    journal.log_mapping(attempt, submission)


def _failure(error: GatewayError) -> GatewayError:
    if isinstance(error, Refused):
        advice = "Correct the job's request, or ask the site's admin, then release the job."
        return GatewayError(f'Slurm refused the job: "{error}". {advice}')
    if isinstance(error, Busy | AnswerLost):
        advice = "Release the job when Slurm takes jobs again."
        return GatewayError(f'Slurm did not take the job within {TRY_SECONDS} s: "{error}". {advice}')
    return error
