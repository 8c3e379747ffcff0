"""What really happens to a job, which the gateway can only infer."""

import math
from dataclasses import dataclass, field

IDLE, RUNNING, REMOVED, COMPLETED, HELD = 1, 2, 3, 4, 5
ENDLESS = math.inf


@dataclass(frozen=True, slots=True)
class Payload:
    seconds: float
    exit_code: int = 0
    signal: int = 0
    seconds_to_stop: float = 0
    """After SIGTERM, on which it exits 0, as a pilot does."""
    resumes: str = ""
    """It saves on SIGTERM, and asks to be resumed "always" or only "once saved"."""


@dataclass(eq=False, slots=True)
class CondorJob:
    schedd: object
    id: str
    directory: str
    iwd: str
    payload: Payload
    status: int = IDLE
    status_since: float = 0
    gahp_id: str = ""
    """As the schedd has saved it."""
    wish: int = 0
    """Counts how often its submitter has wanted a run of it. A hold ends one wish, and the release makes the next."""
    wishes_granted: set = field(default_factory=set)
    releases: int = 0
    running: object = None
    """The Try whose payload is running."""
    output_of: object = None
    """The Try whose whole output is in Iwd."""
    tries: list = field(default_factory=list)
    removed_at: float = 0
    saved_seconds: float = 0
    """Of its payload's work, in its checkpoint."""
    is_forgotten: bool = False
    """Its schedd was restored from a backup that is older than the job."""
    has_lost_its_id: bool = False
    """Such a backup did not have its id."""

    def __str__(self):
        return f"{self.schedd.title} job {self.id}"


@dataclass(eq=False, slots=True)
class Try:
    """One attempt, by its tag."""

    tag: str
    job: CondorJob
    wishes: set
    """Those that it was submitted or adopted for."""
    folder: object = None
    slurm_jobs: list = field(default_factory=list)
    has_id: bool = False
    is_cancelled: bool = False
    """HTCondor has asked for that."""
    was_cancelled_by_gateway: bool = False
    was_given_up: bool = False
    """As an orphan, while HTCondor did not want it."""
    has_unwritten_mark: bool = False
    """Its folder failed when it was cancelled."""
    has_started: bool = False
    last_started: object = None
    """The Slurm job that has run the payload."""
    is_resumable: bool = False
    own_end: tuple | None = None
    """The exit code and the signal, if the payload got to its end undisturbed."""
    struck_by: str = ""
    """What else has ended it, other than the gateway."""
    was_told: bool = False

    @property
    def is_wanted(self):
        return self.job.wish in self.wishes and not self.is_cancelled

    @property
    def is_live(self):
        return any(job.is_live for job in self.slurm_jobs)
