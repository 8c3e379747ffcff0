"""How to read a listing of Slurm's queue: which job is an attempt's, what state it is in, and when to list again."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

from blahp_py.job.attempt import NEVER, Attempt, InSlurm, Sbatch, State
from blahp_py.job.evidence import Phase
from blahp_py.job.ids import GahpId, day_in, waiting_number
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag
from blahp_py.text import excerpt

QUIET_INTERVAL = 60
MIN_GAP = 5
_DAY = timedelta(days=1)

_WAITING = {"PENDING", "REQUEUED", "REQUEUE_FED", "RESV_DEL_HOLD", "REQUEUE_HOLD", "SPECIAL_EXIT", "EXPEDITING"}
_RUNNING = {"RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT"}
_HELD_STATES = {"RESV_DEL_HOLD", "REQUEUE_HOLD", "SPECIAL_EXIT"}
_HELD_REASON = re.compile(r"JobHeld|JobHoldMaxRequeue|requeued.*held", re.IGNORECASE)


@dataclass(frozen=True)
class Listing:
    began: float
    trusted_until: float
    """Until the next may begin, an id is taken to be the job's that had it here."""
    jobs: dict[str, SlurmJob]

    def job_of(self, attempt: Attempt) -> SlurmJob | None:
        if attempt.slurm.id:
            job = self.jobs.get(attempt.slurm.id)
            return job if job and is_job_of(attempt, job) else None
        if attempt.is_foreign:
            return self._by_waiting_number.get(GahpId.parse(attempt.tag).number)
        return self._by_name.get(attempt.tag) if attempt.slurm.sbatch is Sbatch.ANSWER_LOST else None

    @cached_property
    def _by_name(self) -> dict[str, SlurmJob]:
        """Of two with one name, the first."""
        newest_first = sorted(self.jobs.values(), key=lambda job: (len(job.id), job.id), reverse=True)
        return {job.name: job for job in newest_first}

    @cached_property
    def _by_waiting_number(self) -> dict[str, SlurmJob]:
        return {waiting_number(name): job for name, job in self._by_name.items() if Tag.parse(name)}


def is_job_of(attempt: Attempt, job: SlurmJob) -> bool:
    """For a job that has the attempt's Slurm id. Ids are reused, so that alone does not say."""
    if job.name == attempt.tag:
        return True
    if attempt.is_foreign:
        return _fits_foreign_id(attempt, job)
    # An admin or a plugin can rename a job, but not to the tag of another.
    if Tag.parse(job.name) or job.workdir != attempt.workdir:
        return False
    return job.restarts > 0 or job.name == attempt.slurm.name or -60 < job.submitted_at - attempt.created_at < 600


def _fits_foreign_id(attempt: Attempt, job: SlurmJob) -> bool:
    """All that blahpd's id adds is the day. Requeueing a job resets its submit time."""
    if job.restarts > 0:
        return True
    if attempt.slurm.name not in ("", job.name) or 0 < attempt.slurm.started_at < job.submitted_at:
        return False
    return abs(date.fromtimestamp(job.submitted_at) - day_in(attempt.tag)) <= _DAY


def last_run(attempt: Attempt, accounted: list[SlurmJob]) -> SlurmJob | None:
    """Among the rows with its id, oldest first. Each run of a requeued job has one, with a later submit time."""
    names = {job.name for job in accounted if is_job_of(attempt, job)}
    return next((job for job in reversed(accounted) if job.name in names), None)


def earliest_day(attempt: Attempt) -> date:
    """From which to search accounting."""
    day = day_in(attempt.tag) if attempt.is_foreign else date.fromtimestamp(attempt.created_at)
    return day - _DAY


def live_state(job: SlurmJob, last_known: State) -> State:
    """A state that says nothing clear, such as COMPLETING or one that we have never heard of, changes nothing."""
    if job.state in _RUNNING:
        return State.RUNNING
    if job.state in _WAITING:
        is_held = job.state in _HELD_STATES or _HELD_REASON.search(job.reason)
        return State.HELD if is_held else State.PENDING
    if last_known in (State.UNKNOWN, State.SUBMITTING):
        return State.RUNNING if job.elapsed else State.PENDING
    return State.RUNNING if job.state == "COMPLETING" and job.elapsed else last_known


def with_live_job(slurm: InSlurm, job: SlurmJob) -> InSlurm:
    """The same object if the job is as it was."""
    state = live_state(job, slurm.state)
    if state is slurm.state and job.restarts <= slurm.restarts:
        return slurm
    reason = excerpt(job.reason) if state is State.HELD else ""
    return with_nodes(slurm._replace(state=state, reason=reason), job)


def with_nodes(slurm: InSlurm, job: SlurmJob) -> InSlurm:
    restarts = max(slurm.restarts, job.restarts)
    if not job.node:
        return slurm._replace(restarts=restarts)
    node = excerpt(job.node, 200)
    return slurm._replace(
        node=node, started_at=job.started_at, cores=job.cores, memory_mb=job.memory_mb, restarts=restarts
    )


def next_listing(expected_since: float, last_listing: float) -> float:
    """For a change that should show from some time on. The gaps double, up to a minute."""
    if last_listing < expected_since:
        return expected_since
    return last_listing + min(max(last_listing - expected_since, 1), QUIET_INTERVAL)


def listing_needed_for_status(attempt: Attempt, steady: float) -> float:
    """How recent a listing must be for a status to rest on it. A job's folder says when the last one is outdated."""
    slurm, folder = attempt.slurm, attempt.folder
    since = max(steady - QUIET_INTERVAL, slurm.changed_at, slurm.cancel_sent_at)
    if slurm.confirmed_until == NEVER:
        since = max(since, slurm.known_since)
    phase_in_slurm = Phase.STARTED if slurm.state is State.RUNNING else Phase.WAITING
    if folder.phase > phase_in_slurm:
        since = max(since, (folder.phase_since + steady) / 2)
    return since
