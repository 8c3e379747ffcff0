"""One Slurm cluster: its controller, its nodes and its accounting."""

from collections import deque
from dataclasses import dataclass

from blahp_py.job.slurm_job import ENDED_STATES, SlurmJob
from tests.simulation.batch_script import BatchScript
from tests.simulation.truth import ENDLESS, Payload

KILL_WAIT = 30
ACCOUNTING_LAG = 3
PARTING_WORDS = {"PREEMPTED": "CANCELLED AT now DUE TO PREEMPTION", "TIMEOUT": "CANCELLED AT now DUE TO TIME LIMIT"}


@dataclass(eq=False, slots=True)
class Job:
    row: SlurmJob
    payload: Payload
    owner: object = None
    """Its Try. None for a job that the user has submitted by hand."""
    excluded: frozenset = frozenset()
    script: BatchScript | None = None
    timer: object = None
    ending_as: str = ""
    is_lost: bool = False
    in_accounting: SlurmJob | None = None

    @property
    def is_live(self):
        return self.row.state not in ENDED_STATES and not self.is_lost


class Cluster:
    def __init__(self, world, name, nodes, slots_per_node):
        self.world, self.name = world, name
        self.jobs = {}
        """By id, what the controller remembers."""
        self.accounted = {}
        self.nodes = [f"{name[0]}{number}" for number in range(1, nodes + 1)]
        self.broken_nodes = set()
        self.live_count = 0
        self._free = deque(self.nodes * slots_per_node)
        self._pending = {}
        self._last_id = 0
        self._is_scheduling = False

    def enqueue(self, name, workdir, payload, owner=None, excluded=frozenset()):
        self._last_id += 1
        row = SlurmJob(
            str(self._last_id), name, "PENDING", submitted_at=self._now(), workdir=workdir, partition="backfill"
        )
        job = self.jobs[row.id] = self._pending[row.id] = Job(row, payload, owner, excluded, in_accounting=row)
        self.accounted.setdefault(row.id, []).append(job)
        self.live_count += 1
        if owner:
            owner.slurm_jobs.append(job)
        self._note(job, "is submitted")
        self._schedule_soon()
        return job

    def skip_ids(self, count):
        self._last_id += count

    def listing(self):
        now = self._now()
        return {
            slurm_id: job.row._replace(elapsed=now - job.row.started_at) if job.row.state == "RUNNING" else job.row
            for slurm_id, job in self.jobs.items()
        }

    def with_state(self, *states):
        return [job for job in self.jobs.values() if job.row.state in states]

    def stop(self, job, state, cause=""):
        """With SIGTERM, and SIGKILL after KillWait."""
        if not job.is_live or job.ending_as:
            return
        self._strike(job, cause)
        self._note(job, "is stopped, to end as {}", state)
        if job.row.state == "PENDING":
            self._end(job, state)
            return
        job.ending_as = state
        job.row = job.row._replace(state="COMPLETING", was_preempted=state == "PREEMPTED", elapsed=self._elapsed(job))
        if job.script:
            job.script.pass_on_sigterm(self._now(), PARTING_WORDS.get(state, ""))
        self._set_timer(job, min(job.payload.seconds_to_stop, KILL_WAIT), self._stopped)

    def fail_node(self, node):
        for job in self.with_state("RUNNING", "COMPLETING"):
            if job.row.node == node:
                self._strike(job, "a node's failure")
                self._end(job, "NODE_FAIL")

    def hold(self, job):
        self._strike(job, "an admin's hold")
        self._pending.pop(job.row.id, None)
        job.row = job.row._replace(reason="JobHeldAdmin")

    def requeue(self, job):
        self._note(job, "is requeued")
        self.world.checks.on_requeue(job)
        if job.is_live:
            self.world.checks.on_cancel(job)
            self._end(job, "CANCELLED")
        job.row = SlurmJob(
            job.row.id, job.row.name, "PENDING", restarts=job.row.restarts + 1, submitted_at=self._now(),
            workdir=job.row.workdir, partition="backfill",
        )  # fmt: skip
        self._set_timer(job, ACCOUNTING_LAG, lambda _: None)
        job.ending_as, job.in_accounting, self._pending[job.row.id] = "", job.row, job
        self.live_count += 1
        self._schedule_soon()

    def lose_state(self):
        """Its nodes kill what the controller does not know. Accounting keeps those jobs as they were."""
        for job in self.jobs.values():
            if job.is_live:
                self._strike(job, "the loss of Slurm's state")
                self._leave_node(job)
            elif job.owner and job.owner.folder and job.owner.folder.stale_until > self.world.loop.now:
                self._strike(job, "the loss of Slurm's state, before NFS shows its end")
            job.is_lost = True
            self._set_timer(job, 0, lambda _: None)
        self.jobs, self._pending, self._last_id, self.live_count = {}, {}, 0, 0

    def _schedule_soon(self):
        if not self._is_scheduling:
            self._is_scheduling = True
            self.world.loop.later(self.world.chance.uniform(0.05, 3), self._schedule)

    def _schedule(self):
        self._is_scheduling = False
        for job in list(self._pending.values()):
            if not self._free:
                return
            node = next((node for node in self._free if node not in job.excluded), None)
            if node and job.payload.seconds >= 0:
                self._free.remove(node)
                del self._pending[job.row.id]
                self._start(job, node)

    def _start(self, job, node):
        job.row = job.in_accounting = job.row._replace(state="RUNNING", node=node, started_at=self._now(), cores=1)
        self._note(job, "starts on {}", node)
        if job.owner and job.owner.folder:
            script = BatchScript(self.world.disk, job.owner.tag, job.row.id, node)
            exit_code = script.start(self._now())
            if exit_code is not None:
                self._set_timer(job, 0.1, self._exit, exit_code)
                return
            job.script = script
        if job.owner:
            self.world.checks.on_payload_start(job)
        payload = Payload(1, exit_code=1) if node in self.broken_nodes else job.payload
        if payload.seconds != ENDLESS:
            saved = job.owner.job.saved_seconds if job.script else 0
            self._set_timer(job, max(payload.seconds - saved, 0.1), self._finish, payload)

    def _finish(self, job, payload):
        exit_code = (
            job.script.finish(self._now(), payload.exit_code, payload.signal) if job.script else payload.exit_code
        )
        if job.owner:
            job.owner.own_end = (None, payload.signal) if payload.signal else (payload.exit_code, None)
            self._note(job, "has its payload end with {}", job.owner.own_end)
        # Slurm learns of it a moment later, and what strikes the job meanwhile decides its state.
        self._leave_payload(job)
        self._set_timer(job, self.world.chance.uniform(0, 0.5), self._exit, exit_code)

    def _exit(self, job, exit_code):
        self._end(job, "FAILED" if exit_code else "COMPLETED", exit_code)

    def _stopped(self, job):
        if job.script and job.payload.seconds_to_stop <= KILL_WAIT:
            if job.payload.resumes:
                job.script.save_and_leave(self._now(), max(job.row.elapsed, 0.1))
            else:
                job.script.finish(self._now(), 0)
        self._end(job, job.ending_as)

    def _end(self, job, state, exit_code=0):
        self._leave_node(job)
        self._pending.pop(job.row.id, None)
        self.live_count -= 1
        job.row = job.row._replace(state=state, exit_code=exit_code, ended_at=self._now(), elapsed=self._elapsed(job))
        self._note(job, "ends as {} with code {}", state, exit_code)
        self._set_timer(job, min(ACCOUNTING_LAG, self.world.plan.min_job_age), self._account)

    def _account(self, job):
        job.in_accounting = job.row._replace(was_preempted=False, restarts=0)
        self._set_timer(job, self.world.plan.min_job_age, self._purge)

    def _purge(self, job):
        self._note(job, "is forgotten by the controller")
        del self.jobs[job.row.id]

    def _leave_node(self, job):
        self._leave_payload(job)
        if job.row.node:
            self._free.append(job.row.node)
            self._schedule_soon()

    def _leave_payload(self, job):
        job.script = None
        if job.owner and job.owner.job.running is job:
            job.owner.job.running = None

    def _strike(self, job, cause):
        if job.owner and cause:
            job.owner.struck_by = cause
            self._note(job, "is struck by {}", cause)

    def _set_timer(self, job, seconds, call, *arguments):
        if job.timer:
            job.timer.cancel()
        job.timer = self.world.loop.later(seconds, call, job, *arguments)

    def _elapsed(self, job):
        return max(0, self._now() - job.row.started_at) if job.row.node else 0

    def _now(self):
        return int(self.world.true_time())

    def _note(self, job, text, *values):
        if job.owner:
            self.world.note(job.owner.job, "Slurm job {}@{} " + text, job.row.id, self.name, *values)
