"""One sbatch of one HTCondor job: what Slurm, HTCondor and its folder have said. Only `life.apply` changes one.

In each part, the ledger stores the fields up to the blank line, and their times are seconds since the epoch. The rest
is what this GAHP has seen since it started, and its times are on the steady clock.
"""

import math
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from blahp_py.job.evidence import Evidence, Phase
from blahp_py.job.slurm_job import SlurmJob

NEVER = -math.inf


class Now(NamedTuple):
    wall: float
    """Seconds since the epoch, for the record. An admin or NTP can make it jump."""
    steady: float
    """For every wait."""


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
    NOT_RESUMED = "not_resumed"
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


class Sbatch(Enum):
    """Where the submission stands while the attempt has no Slurm id."""

    UNKNOWN = auto()
    UNDER_WAY = auto()
    NO_ROOM = auto()
    ANSWER_LOST = auto()
    GIVEN_UP = auto()


class InSlurm(NamedTuple):
    cluster: str = ""
    id: str | None = None
    state: State = State.UNKNOWN
    reason: str = ""
    node: str = ""
    cores: int = 0
    memory_mb: int = 0
    started_at: float = 0
    restarts: int = 0

    sbatch: Sbatch = Sbatch.UNKNOWN
    failure: str = ""
    """Why the submission is given up, if it comes to that."""
    may_land_late: bool = True
    """An sbatch whose answer we never had may still become a job."""
    empty_listings: int = 0
    is_unannounced: bool = False
    """HTCondor was given its id while it waited for room, so no request is left to announce it."""
    is_our_cluster: bool = False
    """A user's GAHPs share a ledger, but each can have its own SLURM_CONF, in which this job is not to be found."""
    name: str = ""
    known_since: float = NEVER
    """A listing that began earlier proves nothing by lacking the job."""
    changed_at: float = NEVER
    """A listing that began before our last change to the job is out of date."""
    listed_at: float = NEVER
    confirmed_until: float = NEVER
    """Until then the id can be trusted to be this job's. A controller that loses its state gives it to another."""
    cancel_sent_at: float = NEVER
    gone_since: float | None = None
    """When a listing first showed the job ended, or lacked it."""
    ended_job: SlurmJob | None = None


class InCondor(NamedTuple):
    gahp_id: str | None = None
    """The id that HTCondor is given."""
    delivered_at: float | None = None
    """When the gridmanager fetched that id. It may have died before it saved it."""
    named_at: float | None = None
    """When a request first named that id, which proves that the gridmanager has saved it."""
    reported_running_at: float | None = None
    cancel_at: float | None = None
    cancel_cause: End | None = None

    end_reported_at: float | None = None


class InFolder(NamedTuple):
    closed_at: float | None = None
    """When the folder was removed."""

    phase: Phase = Phase.WAITING
    phase_since: float = NEVER
    has_cancel_mark: bool = False
    is_withdrawn: bool = False
    """The payload has not run, and now never can."""
    examine_at: float = NEVER
    evidence: Evidence | None = None
    """What the folder showed when waiting could add no more."""
    wants_requeue: bool = False


class Attempt(NamedTuple):
    tag: str
    """For a job that blahpd submitted, which has no tag, its `gahp_id`."""
    created_at: float
    job_key: str = ""
    workdir: str = ""
    session: int = 0
    """The GAHP that answers for the submission."""
    slurm: InSlurm = InSlurm()
    condor: InCondor = InCondor()
    folder: InFolder = InFolder()
    outcome: Outcome | None = None

    @property
    def is_foreign(self) -> bool:
        return not self.job_key

    @property
    def was_lost(self) -> bool:
        """It is known from its folder or its Slurm job, and not from the GAHP that made it."""
        return not self.session
