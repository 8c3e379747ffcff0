"""A state machine over a job's life: whatever happens in whatever order, the design's first two promises hold."""

import asyncio
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from blahp_py.errors import GatewayError
from blahp_py.job.status import JobStatus
from tests.support import ads
from tests.support.gridmanager import ad_text
from tests.support.simulation import Simulation

LATEST_SBATCH = 100
jobs = st.integers(0, 2)
kill_after = st.integers(0, 70)


@dataclass
class Job:
    """As the schedd has it."""

    ad: str
    trace: Path
    exit_code: int
    id: str | None = None
    is_gone: bool = False
    allowed_runs: int = 1
    has_completed: bool = False

    @property
    def runs(self):
        return len(self.trace.read_text().split()) if self.trace.exists() else 0


class Life(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.world = Simulation(self.folder)
        self.slurm = self.world.slurm
        self.jobs = [self.new_job(number) for number in range(3)]

    def new_job(self, number):
        trace = self.folder / f"trace{number}"
        arguments = f"-c 'echo ran >>{trace}; exit {number}'"
        ad = ads.submit_ad(Cmd="/bin/sh", Arguments=arguments, Iwd=str(self.folder), Out=None, Err=None)
        return Job(ad_text(ad), trace, number)

    async def submit_and_deliver(self, job):
        gahp_id = await self.world.gateway.submit(job.ad)
        await self.world.gateway.note_delivery([gahp_id])
        return gahp_id

    @rule(number=jobs, answer=st.sampled_from(["arrives", "is lost", "is lost and the job is late"]))
    def submit(self, number, answer):
        job = self.jobs[number]
        if not (job.id or job.is_gone):
            self.slurm.next_answer = answer
            try:
                job.id = self.world.run(self.submit_and_deliver(job))
            except GatewayError:
                assert self.slurm.is_down

    @rule(number=jobs, steps=kill_after, then_removed=st.booleans())
    def die_submitting(self, number, steps, then_removed):
        job = self.jobs[number]
        if not (job.id or job.is_gone):
            self.world.run_and_kill(self.world.gateway.submit(job.ad), steps)
            job.is_gone = then_removed

    @rule(number=jobs)
    def ask_status(self, number):
        job = self.jobs[number]
        if not job.id or job.is_gone:
            return
        ad = self.world.run(self.world.gateway.status(job.id))
        assert ad["JobStatus"] in (JobStatus.IDLE, JobStatus.RUNNING, JobStatus.COMPLETED), ad
        if ad["JobStatus"] == JobStatus.COMPLETED:
            assert (ad["ExitCode"], job.runs > 0) == (job.exit_code, True), ad
            job.has_completed = True
        else:
            assert not job.has_completed, "a final status was taken back"

    @rule(number=jobs, steps=kill_after)
    def die_asking_status(self, number, steps):
        if gahp_id := self.jobs[number].id:
            self.world.run_and_kill(self.world.gateway.status(gahp_id), steps)

    @rule(number=jobs, then_released=st.booleans(), dies_once_after=st.none() | kill_after)
    def cancel(self, number, then_released, dies_once_after):
        job = self.jobs[number]
        if not job.id or job.is_gone:
            return
        if dies_once_after is not None:
            self.world.run_and_kill(self.world.gateway.cancel(job.id), dies_once_after)
        self.world.run(self.world.gateway.cancel(job.id))
        job.id, job.is_gone, job.has_completed = None, not then_released, False
        job.allowed_runs = job.runs + then_released

    @rule(step=st.sampled_from(["land_late_jobs", "start_jobs", "end_jobs", "forget_ended_jobs"]))
    def slurm_moves_on(self, step):
        self.world.call(getattr(self.slurm, step))

    @rule(is_down=st.sampled_from([False, False, True]))
    def controller(self, is_down):
        self.slurm.is_down = is_down

    @rule(seconds=st.sampled_from([1, 10, 100]))
    def time_passes(self, seconds):
        self.world.run(asyncio.sleep(seconds))
        if seconds >= LATEST_SBATCH:
            self.slurm_moves_on("land_late_jobs")

    @precondition(lambda self: not self.slurm.is_down and any(job.id for job in self.jobs))
    @rule()
    def ledger_is_deleted_under_the_gahp(self):
        # A stray that lands after every record of it is gone stays until it starts, and then leaves.
        self.slurm_moves_on("land_late_jobs")
        self.time_passes(70)
        self.delete_ledger()
        self.time_passes(30)

    @precondition(lambda self: not self.slurm.is_down)
    @rule(number=jobs)
    def ledger_and_gahp_are_lost_between_hold_and_release(self, number):
        job = self.jobs[number]
        if job.id and not job.is_gone and self.slurm.is_live(job.id):
            self.ledger_is_deleted_under_the_gahp()
            self.cancel(number, then_released=True, dies_once_after=None)
            self.world.kill()
            self.delete_ledger()
            self.world.restart()
            self.submit(number, "arrives")

    def delete_ledger(self):
        for path in self.folder.glob("blahp-py-*/ledger.sqlite*"):
            path.unlink()

    @invariant()
    def no_payload_runs_twice(self):
        assert all(job.runs <= job.allowed_runs for job in self.jobs), self.jobs

    @invariant()
    def no_task_has_failed(self):
        assert not self.world.failures, self.world.failures[0]

    def teardown(self):
        try:
            self.all_is_well_in_the_end()
        finally:
            self.world.kill()
            shutil.rmtree(self.folder)

    def all_is_well_in_the_end(self):
        self.slurm.is_down = False
        self.slurm_moves_on("land_late_jobs")
        for number in range(3):
            self.submit(number, "arrives")
            self.ask_status(number)
        self.time_passes(200)
        for number in range(3):
            self.ask_status(number)
        wanted = {job.id.rpartition("/")[2] for job in self.jobs if job.id}
        assert {job.id for job in self.slurm.with_state("PENDING", "RUNNING")} <= wanted, "an orphan or a stray"
        self.slurm_moves_on("start_jobs")
        self.slurm_moves_on("end_jobs")
        self.time_passes(70)
        for number, job in enumerate(self.jobs):
            self.ask_status(number)
            assert job.is_gone or job.has_completed, "a job was lost"
        self.no_payload_runs_twice()
        self.no_task_has_failed()


TestLife = Life.TestCase
TestLife.settings = settings(
    stateful_step_count=25, max_examples=max(25, settings().max_examples // 10), phases=[Phase.generate]
)
