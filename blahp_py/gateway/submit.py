"""Gets a job into Slurm exactly once, however often it is submitted and wherever an earlier try broke off."""

import asyncio
import contextlib
import logging

from blahp_py.concurrency.tasks import loop_time, spawn, wait_up_to
from blahp_py.config.pools import Pool, Target
from blahp_py.errors import GatewayError
from blahp_py.gateway.adoption import Adopter
from blahp_py.gateway.attempts import SBATCH_ALLOWANCE, TRY_SECONDS, AttemptMaker, Terms
from blahp_py.gateway.driver import Driver
from blahp_py.gateway.hold_reasons import hold_reason
from blahp_py.gateway.pools import TargetChooser
from blahp_py.gateway.ports import Job, Ports, Script
from blahp_py.gateway.waiting_room import LONGEST_RETRY_GAP
from blahp_py.job import events
from blahp_py.job.attempt import Attempt, End
from blahp_py.slurm.interface import AnswerLost, Busy, QueueFull, Refused, SlurmError
from blahp_py.text import excerpt

log = logging.getLogger(__name__)

ANSWER_SECONDS = 200
"""The gridmanager waits 300 s for a result, and never cancels a job whose id came too late."""
TARGET_SECONDS = 25
"""What one target of a pool gets."""
POOL_SEARCH_SECONDS = 15
"""A pool has other clusters to turn to, so it looks only briefly for a job whose answer was lost."""
GRIDMANAGER_SLOTS = 50
JOURNAL_PATIENCE = 1

Submitted = tuple[Attempt, Script]


class Submitter:
    def __init__(
        self, ports: Ports, driver: Driver, adopter: Adopter, attempts: AttemptMaker, chooser: TargetChooser
    ) -> None:
        self._ports = ports
        self._driver = driver
        self._adopter = adopter
        self._attempts = attempts
        self._chooser = chooser

    async def submit(self, ad_text: str) -> str:
        """The job's id. What hangs is not broken off: it goes on to a clean end by itself, once it can."""
        answer: asyncio.Future[str] = asyncio.Future()
        spawn(self._answer(ad_text, answer, loop_time() + TRY_SECONDS))
        if not await wait_up_to(ANSWER_SECONDS, answer):
            answer.cancel()
            raise GatewayError(
                f"The submission timed out after {ANSWER_SECONDS} s, most likely because the file system of the "
                "job's Iwd does not answer. Release the job once it does."
            )
        return answer.result()

    async def _answer(self, ad_text: str, answer: "asyncio.Future[str]", deadline: float) -> None:
        try:
            job = await self._ports.site.read(ad_text)
            async with self._ports.locks.hold(job.key):
                if not answer.cancelled():
                    self._hand_over(await self._submit(job, deadline), answer)
        except Exception as error:
            with contextlib.suppress(asyncio.InvalidStateError):
                answer.set_exception(GatewayError(hold_reason(error)) if isinstance(error, SlurmError) else error)

    def _hand_over(self, attempt: Attempt, answer: "asyncio.Future[str]") -> None:
        if answer.cancelled():
            evidence = "its submission was answered with a time-out, so HTCondor holds the job"
            log.warning("cancelling %s: %s", attempt.tag, evidence)
            self._driver.tell(attempt.tag, events.CancelRequested(End.ORPHANED, evidence))
        else:
            answer.set_result(attempt.condor.gahp_id or "")

    async def _submit(self, job: Job, deadline: float) -> Attempt:
        earlier = await self._adopter.earlier_attempts(job)
        if not earlier:
            self._refuse_on_standby(job)
        adopted = await self._adopter.adopt(job, earlier, _search_deadline(job, deadline), deadline)
        attempt, script = adopted or await self._submit_anew(job, deadline)
        attempt = await self._attempts.assign_id(attempt)
        if adopted or attempt.slurm.id is None:
            await self._ports.ledger.flush()
        # The mapping is on record before HTCondor learns the id.
        if attempt.slurm.id and attempt.condor.delivered_at is None:
            await wait_up_to(JOURNAL_PATIENCE, spawn(self._ports.site.announce(job, attempt, script.submission)))
        return attempt

    def _refuse_on_standby(self, job: Job) -> None:
        """With our route the schedd turns new jobs away, so a routed one is among those that the gateway has."""
        order = self._ports.site.standby
        if order and not job.is_routed:
            because = f" ({excerpt(order.reason, 200)})" if order.reason else ""
            raise GatewayError(f"This gateway is on standby and takes no new jobs{because}. Submit to another.")

    async def _submit_anew(self, job: Job, deadline: float) -> Submitted:
        if job.pool:
            return await self._submit_to_pool(job, job.pool, deadline)
        while True:
            self._attempts.require_gridmanager()
            try:
                return await self._attempts.attempt(job, Terms(deadline, deadline))
            except AnswerLost:
                if loop_time() > deadline - 2:
                    raise

    async def _submit_to_pool(self, job: Job, pool: Pool, deadline: float) -> Submitted:
        """Each target gets an attempt of its own, and only after the one before has been withdrawn."""
        failures: dict[Target, SlurmError] = {}
        while True:
            self._attempts.require_gridmanager()
            untried = [target for target in self._chooser.in_service(pool) if target not in failures]
            full = [target for target, error in failures.items() if isinstance(error, QueueFull)]
            if untried or full:
                target = await self._chooser.choose(pool, untried or full)
                try:
                    return await self._try_target(job, pool, target, deadline, may_wait_for_room=not untried)
                except SlurmError as error:
                    failures[target] = error
                if loop_time() + SBATCH_ALLOWANCE > deadline:
                    raise _failure_of_all(failures)
            if not untried:
                if _are_final(failures) or not self._attempts.has_time_after(LONGEST_RETRY_GAP, deadline):
                    raise _failure_of_all(failures)
                await asyncio.sleep(LONGEST_RETRY_GAP)
                failures = {target: error for target, error in failures.items() if isinstance(error, Refused)}

    async def _try_target(
        self, job: Job, pool: Pool, target: Target, deadline: float, may_wait_for_room: bool
    ) -> Submitted:
        rate = self._ports.site.settings.max_submits_per_second
        deadline = min(deadline, loop_time() + TARGET_SECONDS + (GRIDMANAGER_SLOTS / rate if rate else 0))
        terms = Terms(deadline, deadline + POOL_SEARCH_SECONDS, str(target), False, may_wait_for_room)
        try:
            attempt, script = await self._attempts.attempt(job, terms)
        except Refused:
            raise  # It may hold for this job alone, as when it is too large for that cluster.
        except SlurmError as error:
            self._chooser.note_setback(pool, target, error)
            raise
        if attempt.slurm.id:
            self._chooser.note_success(target)
        return attempt, script


def _search_deadline(job: Job, deadline: float) -> float:
    return min(deadline, loop_time() + POOL_SEARCH_SECONDS) if job.pool else deadline


def _are_final(failures: dict[Target, SlurmError]) -> bool:
    return all(isinstance(error, Refused) for error in failures.values())


def _failure_of_all(failures: dict[Target, SlurmError]) -> SlurmError:
    said = "; ".join(f"{target}: {excerpt(str(error), 200)}" for target, error in failures.items())
    return Refused(said) if _are_final(failures) else Busy(said)
