"""Gets a job into Slurm exactly once, however often it is submitted and wherever an earlier try broke off."""

import asyncio
import time
from functools import partial

from blahp_py.concurrency.batching import Batcher
from blahp_py.concurrency.errands import Errands
from blahp_py.concurrency.workers import wait_up_to
from blahp_py.config.pools import Pool, Target
from blahp_py.errors import GatewayError
from blahp_py.gateway.ending.settlement import Settler
from blahp_py.gateway.services import Services
from blahp_py.gateway.submitting import journal
from blahp_py.gateway.submitting.adoption import Adopter
from blahp_py.gateway.submitting.attempting import Attempter, hold_reason
from blahp_py.gateway.submitting.job import Job
from blahp_py.gateway.submitting.recovery import Recovery
from blahp_py.gateway.submitting.spreading import Spreader
from blahp_py.guard.node_guard import NodeGuard
from blahp_py.job.attempt import Attempt
from blahp_py.ledger.records import Submission
from blahp_py.slurm.interface import AnswerLost, BatchJob, Busy, Refused, SlurmError
from blahp_py.text import excerpt
from blahp_py.translate.translator import Translator

TRY_SECONDS = 170
"""For so long a passing fault is sat out."""
ANSWER_SECONDS = 200
"""The gridmanager waits 300 s for a result, and never cancels a job whose id came too late."""
TARGET_SECONDS = 25
"""What one target of a pool gets. On a full queue, sbatch by itself would try for two minutes."""
GRIDMANAGER_SLOTS = 50
MAX_RETRY_GAP = 15
SBATCH_ALLOWANCE = 12
"""sbatch takes about as long to say that the controller is down."""
JOURNAL_PATIENCE = 1
BURST_SECONDS = 0.005
"""Submissions that come in a burst share one check for changed files, and go on together."""
WAVE_SECONDS = 0.04
"""Under load, jobs that Slurm has taken go on together so often.

The gridmanager then sends the next ones together too, so that a whole wave shares each commit and each trip to a
thread. Meanwhile the other pending submissions keep Slurm busy.
"""

Submitted = tuple[Attempt, Submission]


class Submitter:
    def __init__(self, services: Services, recovery: Recovery, settler: Settler, guard: NodeGuard) -> None:
        self._services = services
        self._adopter = Adopter(services, recovery, settler)
        self._attempter = Attempter(services, recovery, settler, guard)
        self._spreader = Spreader(services)
        self._config_checks: Batcher[None, Translator] = Batcher(
            lambda *_: services.readers.run(services.site.refresh), gather=BURST_SECONDS
        )
        self._waves: Batcher[None, None] = Batcher(lambda *_: asyncio.sleep(0), WAVE_SECONDS)
        self._journal = Errands("journal", 1)
        self._refusing = (0.0, float("-inf"))
        """When the present run of passing failures began, and its latest."""
        self.gridmanager_has_left = False

    async def submit(self, ad_text: str) -> Attempt:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                deadline = time.monotonic() + TRY_SECONDS
                translator = await self._config_checks.add("", None)
                return await self._submit(await self._services.readers.run(Job.read, translator, ad_text, deadline))
        except SlurmError as error:
            raise GatewayError(hold_reason(error)) from None
        except TimeoutError:
            raise GatewayError(
                f"The submission timed out after {ANSWER_SECONDS} s, most likely because the file system of the "
                "job's Iwd does not answer. Release the job once it does."
            ) from None

    async def _submit(self, job: Job) -> Attempt:
        async with self._services.locks.hold(job.key):
            earlier = await self._adopter.earlier_attempts(job)
            if not earlier:
                self._refuse_on_standby(job)
            attempt, submission = await self._adopter.adopt(job, earlier) or await self._submit_anew(job)
            # The mapping is on record before HTCondor learns the id.
            if attempt.delivered_at is None:
                await wait_up_to(JOURNAL_PATIENCE, self._journal.run(journal.announce, job, attempt, submission))
            return attempt

    def _refuse_on_standby(self, job: Job) -> None:
        """With our route the schedd turns new jobs away, so a routed one is among those that the gateway has."""
        if not job.request.identity.ce_job_id and (order := self._services.site.standby):
            because = f" ({excerpt(order.reason, 200)})" if order.reason else ""
            raise GatewayError(f"This gateway is on standby and takes no new jobs{because}. Submit to another.")

    async def _submit_anew(self, job: Job) -> Submitted:
        if pool := job.pool:
            return await self._submit_to_pool(job, pool)
        while True:
            self._require_gridmanager()
            try:
                return await self._attempter.attempt(job, partial(self._sbatch_until, job.deadline))
            except AnswerLost:
                if time.monotonic() > job.deadline - 2:
                    raise

    async def _sbatch_until(self, deadline: float, batch_job: BatchJob) -> tuple[str, str]:
        gap = 1.0
        while True:
            try:
                return await self._sbatch(deadline - time.monotonic(), batch_job)
            except Busy:
                if not self._has_time_after(gap, deadline):
                    raise
            await asyncio.sleep(gap)
            gap = min(2 * gap, MAX_RETRY_GAP)
            self._require_gridmanager()

    async def _submit_to_pool(self, job: Job, pool: Pool) -> Submitted:
        """Each target gets an attempt of its own, and only after the one before has been withdrawn."""
        failures: dict[Target, SlurmError] = {}
        while True:
            self._require_gridmanager()
            targets = self._spreader.in_service(pool)
            if untried := [target for target in targets if target not in failures]:
                if submitted := await self._try_target(job, pool, await self._spreader.choose(pool, untried), failures):
                    return submitted
                if time.monotonic() + SBATCH_ALLOWANCE > job.deadline:
                    raise _failure_of_all(failures)
            elif _are_final(failures) or not self._has_time_after(MAX_RETRY_GAP, job.deadline):
                raise _failure_of_all(failures)
            else:
                await asyncio.sleep(MAX_RETRY_GAP)
                failures = {target: error for target, error in failures.items() if isinstance(error, Refused)}

    async def _try_target(
        self, job: Job, pool: Pool, target: Target, failures: dict[Target, SlurmError]
    ) -> Submitted | None:
        rate = job.settings.max_submits_per_second
        seconds = min(TARGET_SECONDS + (rate and GRIDMANAGER_SLOTS / rate), job.deadline - time.monotonic())
        try:
            submitted = await self._attempter.attempt(job, partial(self._sbatch, seconds), str(target))
        except SlurmError as error:
            failures[target] = error
            # A refusal may hold for this job alone, as when it is too large for that cluster.
            if not isinstance(error, Refused):
                self._spreader.note_setback(pool, target, error)
            return None
        self._spreader.note_success(target)
        return submitted

    async def _sbatch(self, seconds: float, batch_job: BatchJob) -> tuple[str, str]:
        submitted = await self._services.slurm.submit(batch_job, seconds)
        self._refusing = (0.0, float("-inf"))
        await self._waves.add("", None)
        return submitted

    def _has_time_after(self, gap: float, deadline: float) -> bool:
        """Waiting submissions fill the gridmanager's slots, so they share one allowance of time."""
        (since, latest), now = self._refusing, time.monotonic()
        since = since if now - latest < 4 * MAX_RETRY_GAP else now
        self._refusing = (since, now)
        return now + gap + SBATCH_ALLOWANCE <= min(deadline, since + TRY_SECONDS)

    def _require_gridmanager(self) -> None:
        """Its successor may have had the job submitted by now, and this request would pass for a release."""
        if self.gridmanager_has_left:
            raise GatewayError("The gridmanager left before Slurm took the job.")


def _are_final(failures: dict[Target, SlurmError]) -> bool:
    return all(isinstance(error, Refused) for error in failures.values())


def _failure_of_all(failures: dict[Target, SlurmError]) -> SlurmError:
    said = "; ".join(f"{target}: {excerpt(str(error), 200)}" for target, error in failures.items())
    return Refused(said) if _are_final(failures) else Busy(said)
