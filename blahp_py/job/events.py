"""What can happen to an attempt. `life.apply` says what each changes."""

from enum import Enum, auto
from typing import NamedTuple

from blahp_py.job.attempt import Attempt, End
from blahp_py.job.evidence import Evidence, Phase
from blahp_py.job.slurm_job import SlurmJob

# From HTCondor


class IdAssigned(NamedTuple):
    gahp_id: str


class IdDelivered(NamedTuple):
    """The gridmanager is about to be given the id."""


class IdNamed(NamedTuple):
    """A request has named the id, or our schedd has it."""


class Adopted(NamedTuple):
    """A submission that only repeats this one is answered with it."""

    session: int


class Resubmitted(NamedTuple):
    """Our gridmanager has sent its job again."""


class RunningReported(NamedTuple):
    pass


class EndReported(NamedTuple):
    pass


class EndSaved(NamedTuple):
    """The gridmanager has left in order, so it will not ask for the end again."""


class CancelRequested(NamedTuple):
    cause: End
    evidence: str = ""
    """Why, if HTCondor did not ask."""


# From Slurm


class Accepted(NamedTuple):
    """sbatch has answered."""

    slurm_id: str
    cluster: str


class NoRoom(NamedTuple):
    """The queue is full or a submit limit is reached, and the job is to wait in the gateway."""

    queue: str


class SearchBegun(NamedTuple):
    """Nobody knows whether sbatch made a job. `failure` is the reason to give if it did not."""

    failure: str


class GivenUp(NamedTuple):
    failure: str
    was_sent: bool = True
    """False if it never came to sbatch."""


class Listed(NamedTuple):
    job: SlurmJob | None
    began: float
    trusted_until: float
    is_empty: bool = False
    """It has no job at all, as when Slurm fails to resolve the user's name."""


class Recognised(NamedTuple):
    """A job that passed for blahpd's has our tag. The ledger has lost it, and Slurm says where its folder is."""

    job: SlurmJob


class CancelSent(NamedTuple):
    slurm_id: str


class Announced(NamedTuple):
    pass


class StrayWatched(NamedTuple):
    pass


class JobChanged(NamedTuple):
    """We have held or released it."""


class Requeued(NamedTuple):
    """Or may have been. The next listing says."""


class RequeueRefused(NamedTuple):
    pass


# From the folder


class PhaseSeen(NamedTuple):
    phase: Phase


class Claimed(NamedTuple):
    slurm_id: str


class Withdrawn(NamedTuple):
    pass


class CancelMarked(NamedTuple):
    is_withdrawn: bool


class Accounting(Enum):
    ANSWERED = auto()
    DOWN = auto()
    OFF = auto()


class Examined(NamedTuple):
    """All that can be learnt of a job which has left Slurm's queue."""

    gone_since: float | None
    """As it was when the examination began. If the job has come back since, this is out of date."""
    evidence: Evidence
    accounted: SlurmJob | None = None
    accounting: Accounting = Accounting.ANSWERED
    ledger_was_read: bool = True
    is_staged: bool = False
    requeues_preempted: bool = False


class OutputReturned(NamedTuple):
    faults: list[str]


class Closed(NamedTuple):
    pass


# From the ledger


class TakenUp(NamedTuple):
    """This GAHP hears of the attempt for the first time."""


class Stored(NamedTuple):
    """The ledger's copy, to which another GAHP may have added."""

    copy: Attempt


AboutTheId = IdAssigned | IdDelivered | IdNamed | Adopted
FromCondor = AboutTheId | Resubmitted | RunningReported | EndReported | EndSaved | CancelRequested
FromSbatch = Accepted | NoRoom | SearchBegun | GivenUp | Announced
FromSlurm = Listed | Recognised | CancelSent | StrayWatched | JobChanged | Requeued | RequeueRefused
FromFolder = PhaseSeen | Claimed | Withdrawn | CancelMarked | Examined | OutputReturned | Closed
Event = FromCondor | FromSbatch | FromSlurm | FromFolder | TakenUp | Stored
