"""One sbatch of one HTCondor job. Times are seconds since the epoch."""

import time
from dataclasses import dataclass, field
from enum import StrEnum


class State(StrEnum):
    UNKNOWN = "unknown"
    SUBMITTING = "submitting"
    PENDING = "pending"
    HELD = "held"
    RUNNING = "running"
    ENDED = "ended"


class End(StrEnum):
    EXITED = "exited"
    SIGNALLED = "signalled"
    PREEMPTED = "preempted"
    TIME_LIMIT = "time_limit"
    OUT_OF_MEMORY = "out_of_memory"
    NODE_FAILURE = "node_failure"
    INTERRUPTED = "interrupted"
    LAUNCH_FAILURE = "launch_failure"
    INPUT_FAILURE = "input_failure"
    OUTPUT_FAILURE = "output_failure"
    CANCELLED = "cancelled"
    REMOVED = "removed"
    ORPHANED = "orphaned"
    NOT_SUBMITTED = "not_submitted"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Outcome:
    end: End
    reason: str
    exit_code: int | None = None
    exit_signal: int | None = None
    ended_at: float = 0
    wall_seconds: float = 0
    """Of all of the attempt's runs, if Slurm requeued it."""
    user_cpu: float = 0
    system_cpu: float = 0


@dataclass(slots=True, eq=False)
class Attempt:
    """One sbatch of one HTCondor job."""

    tag: str
    """For a job that blahpd submitted, which has no tag, its `gahp_id`."""
    created_at: float
    job_key: str = ""
    workdir: str = ""
    session: int = 0
    """The GAHP that answers for the submission."""
    cluster: str = ""
    slurm_id: str | None = None
    gahp_id: str | None = None
    """The id that HTCondor is given."""
    delivered_at: float | None = None
    """When the gridmanager fetched that id. It may have died before it saved it."""
    named_at: float | None = None
    """When a request first named that id, which proves that the gridmanager has saved it."""
    reported_running_at: float | None = None
    cancel_at: float | None = None
    cancel_cause: End | None = None
    closed_at: float | None = None
    """When its folder was removed."""

    state: State = State.UNKNOWN
    slurm_reason: str = ""
    node: str = ""
    cores: int = 0
    memory_mb: int = 0
    started_at: float = 0
    restarts: int = 0
    outcome: Outcome | None = None

    # Not stored: these are on this process's monotonic clock.
    known_since: float = field(default_factory=lambda: time.monotonic(), init=False)
    """A listing that began earlier proves nothing by not having the job."""
    changed_at: float = field(default=float("-inf"), init=False)
    """A listing that began before our last change to the job is out of date."""

    @property
    def is_foreign(self) -> bool:
        return not self.job_key

    @property
    def was_lost(self) -> bool:
        """It is known from its folder or its Slurm job, and not from the GAHP that made it."""
        return not self.session
