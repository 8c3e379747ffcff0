"""Finds a job's earlier attempts, and sees each through to a verdict of `job.adoption`. The job's lock is held."""

import contextlib

from blahp_py.errors import GatewayError
from blahp_py.gateway.driver import Driver
from blahp_py.gateway.ports import Job, Ports, Script
from blahp_py.job import adoption, events
from blahp_py.job.adoption import Verdict
from blahp_py.job.attempt import Attempt, End, InSlurm, State
from blahp_py.job.evidence import Trace
from blahp_py.job.ids import GahpId, waiting_number
from blahp_py.job.outcomes import whereabouts
from blahp_py.job.tag import Tag
from blahp_py.ledger.ledger import LedgerUnavailable
from blahp_py.translate.destination import Destination

GAHP_DIED = "The GAHP ended before Slurm took the job."


def cluster_of(script: Script) -> str:
    return script.options.get("clusters", "").lower()


class Adopter:
    def __init__(self, ports: Ports, driver: Driver) -> None:
        self._ports = ports
        self._driver = driver

    async def earlier_attempts(self, job: Job) -> dict[str, Trace | None]:
        """By tag, oldest first: from the ledger, from memory, and from their folders in case both have lost them."""
        traces = {str(trace.tag): trace for trace in await self._ports.folders.traces(job)}
        attempts = []
        with contextlib.suppress(LedgerUnavailable):
            attempts = [self._driver.add(stored) for stored in await self._ports.ledger.with_job_key(job.key)]
        latest = self._driver.registry.latest(job.key)
        attempts += [latest] if latest else []
        for tag, trace in traces.items():
            attempts.append(self._driver.registry.find(tag) or await self._recover(job, trace))
            if trace.is_spent or trace.is_orphaned:
                self._driver.tell(tag, events.CancelRequested(End.REMOVED if trace.is_spent else End.ORPHANED))
        return {attempt.tag: traces.get(attempt.tag) for attempt in attempts}

    async def adopt(
        self, job: Job, earlier: dict[str, Trace | None], search_deadline: float, deadline: float
    ) -> tuple[Attempt, Script] | None:
        for tag, trace in earlier.items():
            if await self._verdict(tag, trace, search_deadline, deadline) is Verdict.ADOPT:
                script = await self._script(job, tag, trace)
                self._ports.ledger.describe(script.submission)
                return self._driver.tell(tag, events.Adopted(self._ports.locks.session)), script
        return None

    async def _recover(self, job: Job, trace: Trace) -> Attempt:
        slurm = InSlurm(cluster_of(await self._script(job, str(trace.tag), trace)), state=State.SUBMITTING)
        now = self._ports.clock.now().wall
        return self._driver.add(Attempt(str(trace.tag), now, job.key, job.workdir, slurm=slurm))

    async def _script(self, job: Job, name: str, trace: Trace | None) -> Script:
        tag = Tag.parse(name)
        assert tag
        return await self._ports.site.script(job, tag, Destination(trace.queue if trace else ""))

    async def _verdict(self, tag: str, trace: Trace | None, search_deadline: float, deadline: float) -> Verdict:
        driver = self._driver

        def is_decided(attempt: Attempt) -> bool:
            return adoption.verdict(attempt) in (Verdict.ADOPT, Verdict.PASS)

        driver.tell(tag, events.Resubmitted())
        if adoption.verdict(driver[tag]) is Verdict.SEARCH:
            driver.tell(tag, events.SearchBegun(GAHP_DIED) if trace else events.GivenUp(GAHP_DIED))
            if not await driver.until(tag, is_decided, search_deadline):
                driver.tell(tag, events.GivenUp(GAHP_DIED))
        if await driver.until(tag, is_decided, deadline) and await self._was_cancelled_by_its_id(driver[tag]):
            driver.tell(tag, events.CancelRequested(End.REMOVED))
        if not await driver.until(tag, is_decided, deadline):
            raise GatewayError(
                f"An earlier run of the job may not have ended yet ({whereabouts(driver[tag])}), because Slurm or the "
                "job's file system does not answer. Release the job once it has."
            )
        return adoption.verdict(driver[tag])

    async def _was_cancelled_by_its_id(self, attempt: Attempt) -> bool:
        """With the ledger lost, a job that HTCondor names passes for one of blahpd's until Slurm has shown its tag."""
        if not attempt.was_lost or attempt.condor.gahp_id or not attempt.slurm.id:
            return False
        stand_ins = [each for each in self._driver.registry.all() if each.is_foreign]
        with contextlib.suppress(LedgerUnavailable):
            stand_ins += await self._ports.ledger.foreign_with_number(attempt.slurm.id, waiting_number(attempt.tag))
        cluster = self._ports.site.usual_name(attempt.slurm.cluster)
        for each in stand_ins:
            its_id = GahpId.parse(each.tag)
            is_same_job = its_id.number in (attempt.slurm.id, waiting_number(attempt.tag))
            is_done_with = each.condor.cancel_at or each.outcome
            if is_same_job and is_done_with and self._ports.site.usual_name(its_id.cluster) == cluster:
                return True
        return False
