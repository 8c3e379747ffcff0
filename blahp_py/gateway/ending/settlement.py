"""Once Slurm has confirmed a job's end, or forgotten the job: finds out how it ended, records that, and cleans up."""

import asyncio
import dataclasses
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from blahp_py.concurrency.errands import Errands
from blahp_py.concurrency.workers import spawn, wait_up_to
from blahp_py.gateway.ending.history import History
from blahp_py.gateway.files import folder, sandbox
from blahp_py.gateway.services import Services
from blahp_py.gateway.watching.matching import is_over, listed_job
from blahp_py.gateway.watching.tracking import note_allocation
from blahp_py.job import outcomes
from blahp_py.job.attempt import Attempt, End, Outcome
from blahp_py.job.evidence import Evidence
from blahp_py.job.exit_record import EXIT_NO_CLAIM, EXIT_NO_RECORD
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.slurm.interface import NoAccounting, Refused, SlurmError
from blahp_py.text import excerpt
from blahp_py.translate.staging import staging_folder

log = logging.getLogger(__name__)

STATUS_PATIENCE = 15
RECORD_WAIT = 90
"""On NFS a new file can stay unseen for a minute."""
ACCOUNTING_LAG = 10
ACCOUNTING_OUTAGE_WAIT = 60
CPU_TIME_PATIENCE = 2
UNASKED_SECONDS = 86400
SAVING_SECONDS = 30
"""A gridmanager that dies before it has saved an end asks for it again."""


@dataclass(slots=True)
class _Facts:
    listed: SlurmJob | None
    evidence: Evidence
    accounted: SlurmJob | None = None
    accounting_error: SlurmError | None = None
    ledger_was_read: bool = True

    @property
    def job(self) -> SlurmJob | None:
        """Only the controller has the preemption time, and only accounting the CPU time."""
        if self.listed and self.accounted:
            return self.listed._replace(user_cpu=self.accounted.user_cpu, system_cpu=self.accounted.system_cpu)
        return self.listed or self.accounted


class Settler:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._registry = services.registry
        self._history = History(services.slurm)
        self._files = Errands("settle", 500)
        self._told: set[Attempt] = set()
        self._under_way: dict[object, tuple[asyncio.Task[None], float]] = {}

    async def settle(self, attempt: Attempt) -> None:
        """Finds the outcome. If HTCondor is not going to ask for that, closes the attempt too."""
        if not attempt.outcome:
            await self._once(attempt, self._decide)
        if (outcome := attempt.outcome) is None:
            return
        if attempt.cancel_at or attempt.slurm_id is None or time.time() > outcome.ended_at + UNASKED_SECONDS:
            await self.close(attempt)

    async def close_when_told(self, attempt: Attempt) -> None:
        """As HTCondor is told of the end, unless Slurm alone would tell it wrongly: then once HTCondor has saved it."""
        if attempt.outcome is None or not outcomes.needs_exit_record(attempt.outcome):
            await self.close(attempt)
        elif attempt not in self._told and attempt.closed_at is None:
            self._told.add(attempt)
            asyncio.get_running_loop().call_later(SAVING_SECONDS, lambda: spawn(self.close(attempt)))

    async def close_told(self) -> None:
        await asyncio.gather(*map(self.close, list(self._told)))

    async def close(self, attempt: Attempt) -> None:
        """Removes an ended attempt's folder. Until HTCondor asks, it is a second copy of the outcome."""
        self._told.discard(attempt)
        if attempt.outcome and attempt.closed_at is None:
            await self._once(attempt, self._close)

    async def _once(self, attempt: Attempt, step: Callable[[Attempt], Coroutine[Any, Any, None]]) -> None:
        """Waits only for a while. A job whose file system hangs keeps its last known state, and holds up nobody."""
        key = (attempt, step)
        if key not in self._under_way:
            self._under_way[key] = (spawn(step(attempt)), time.monotonic() + STATUS_PATIENCE)
            self._under_way[key][0].add_done_callback(lambda _: self._under_way.pop(key))
        task, deadline = self._under_way[key]
        await wait_up_to(deadline - time.monotonic(), task)

    async def _decide(self, attempt: Attempt) -> None:
        began = time.monotonic()
        while not attempt.outcome and is_over(attempt, self._services.pollers[attempt.cluster].listing):
            waited = time.monotonic() - began
            if not await self._try_to_decide(attempt, waited):
                await asyncio.sleep(min(max(1, waited / 2), 20))

    async def _try_to_decide(self, attempt: Attempt, waited: float) -> bool:
        """False if a better answer may come by waiting."""
        async with self._services.locks.hold(attempt.job_key or attempt.tag):
            was_foreign = attempt.is_foreign
            facts = await self._gather(attempt)
            if attempt.outcome or was_foreign != attempt.is_foreign or self._follows_claim(attempt, facts):
                return True
            if waited < (RECORD_WAIT if self._has_lost_sandbox(attempt, facts) else _patience(attempt, facts)):
                return False
            _note_allocation(attempt, facts)
            outcome = outcomes.decide(attempt, facts.job, facts.evidence, time.time())
            if not await self._requeues(attempt, facts, outcome):
                self._registry.end(attempt, await self._with_output_in_place(attempt, facts, outcome))
                await self._registry.ledger.flush()
            return True

    async def _gather(self, attempt: Attempt) -> _Facts:
        listed = listed_job(attempt, self._services.pollers[attempt.cluster].listing)
        evidence = Evidence() if attempt.is_foreign else await self._files.run(_read_evidence, attempt, listed)
        facts = _Facts(listed, evidence)
        if listed is None or listed.node:
            await self._ask_accounting(attempt, facts)
        facts.ledger_was_read = await self._registry.reload(attempt)
        if facts.accounted:
            self._registry.recognise(attempt, facts.accounted)
        return facts

    async def _ask_accounting(self, attempt: Attempt, facts: _Facts) -> None:
        only_for_cpu_time = facts.listed and facts.evidence.is_complete
        try:
            async with asyncio.timeout(CPU_TIME_PATIENCE if only_for_cpu_time else None):
                facts.accounted = await self._history.ended_job(attempt)
        except SlurmError as error:
            facts.accounting_error = error
        except TimeoutError:
            pass

    def _follows_claim(self, attempt: Attempt, facts: _Facts) -> bool:
        """An sbatch wrapper that retries can make two jobs of one attempt. The one that ran the payload counts."""
        claimant = facts.evidence.claimed_by
        if not claimant or claimant == attempt.slurm_id:
            return False
        attempt.slurm_id, attempt.known_since = claimant, time.monotonic()
        self._registry.ledger.save(attempt, "moved", f"to Slurm job {claimant}")
        return True

    async def _requeues(self, attempt: Attempt, facts: _Facts, outcome: Outcome) -> bool:
        """Under PreemptMode=CANCEL, Slurm does not requeue a job by itself."""
        wanted = outcome.end is End.PREEMPTED and self._services.site.config.settings.on_preemption == "requeue"
        if not (wanted and facts.listed) or attempt.is_foreign or attempt.cancel_at:
            return False
        try:
            await self._services.slurm.requeue(attempt.cluster, facts.listed.id, held=False)
        except Refused as error:
            log.warning("Slurm job %s was preempted and cannot be requeued: %s", attempt.slurm_id, error)
            return False
        except SlurmError:
            pass  # The next listing shows whether it was.
        attempt.changed_at = time.monotonic()
        self._registry.ledger.save(attempt, "preempted", f"after {facts.listed.elapsed} s on {attempt.node}")
        return True

    async def _with_output_in_place(self, attempt: Attempt, facts: _Facts, outcome: Outcome) -> Outcome:
        faults = []
        if self._has_lost_sandbox(attempt, facts):
            faults = [f"the job's sandbox in {excerpt(attempt.workdir, 300)} is gone or cannot be read"]
        elif facts.evidence.claimed_by:
            was_cut_short = facts.evidence.record.ended is None
            faults = await self._files.run(sandbox.bring_back, folder.placement_of(attempt), was_cut_short)
        if not faults:
            return outcome
        facts.evidence.record.errors.append(("output", faults[0]))
        return outcomes.decide(attempt, facts.job, facts.evidence, time.time())

    def _has_lost_sandbox(self, attempt: Attempt, facts: _Facts) -> bool:
        """With staging_dir, a batch script that succeeded has put the output only half of the way."""
        settings = self._services.site.config.settings
        is_staged = bool(settings.staging_dir) and attempt.workdir == staging_folder(settings)
        return is_staged and not facts.evidence.exists and facts.job is not None and facts.job.state == "COMPLETED"

    async def _close(self, attempt: Attempt) -> None:
        self._registry.ledger.save(attempt)
        if await self._registry.ledger.flush():
            if not attempt.is_foreign:
                await self._files.run(folder.remove, folder.placement_of(attempt))
            self._registry.close(attempt)
        elif attempt.named_at and not attempt.is_foreign:
            await self._files.run(folder.leave_mark, folder.placement_of(attempt).spent_mark)


def _read_evidence(attempt: Attempt, listed: SlurmJob | None) -> Evidence:
    placement = folder.placement_of(attempt)
    evidence = folder.read_evidence(placement)
    # A payload can exit with the code that stands for a failed claim. Only the file server knows which it was.
    if listed and listed.exit_code == EXIT_NO_CLAIM and not evidence.claimed_by and not folder.withdraw(placement):
        return dataclasses.replace(evidence, claimed_by=listed.id)
    return evidence


def _patience(attempt: Attempt, facts: _Facts) -> float:
    """For how many seconds it is worth waiting for what is missing."""
    job, evidence = facts.job, facts.evidence
    if evidence.record.ended is not None or (job and not job.node):
        return 0
    if job and evidence.exists and job.state in ("COMPLETED", "FAILED") and not job.signal:
        wrote_nothing = job.exit_code == (EXIT_NO_RECORD if evidence.claimed_by else EXIT_NO_CLAIM)
        return 0 if wrote_nothing else RECORD_WAIT
    if job is None and not evidence.exists and not facts.ledger_was_read:
        return 10 * ACCOUNTING_OUTAGE_WAIT
    if facts.accounted or isinstance(facts.accounting_error, NoAccounting):
        return 0
    if facts.accounting_error is None:
        return ACCOUNTING_LAG
    # For one of blahpd's jobs, accounting is the only record there is.
    return 0 if job else float("inf") if attempt.is_foreign else ACCOUNTING_OUTAGE_WAIT


def _note_allocation(attempt: Attempt, facts: _Facts) -> None:
    record = facts.evidence.record
    if record.started:
        attempt.node, attempt.started_at = attempt.node or record.node, record.started
        attempt.cores = attempt.cores or record.cores or 0
    if facts.job:
        note_allocation(attempt, facts.job)
