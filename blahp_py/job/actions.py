"""What the gateway can be told to do for an attempt. `life.next_actions` says when."""

from enum import Enum, auto
from typing import NamedTuple


class Do(Enum):
    """Each ends in an event. One that is under way is not begun again, and one that fails is repeated later."""

    SUBMIT = auto()
    """Wait for room in Slurm's queue, and run sbatch."""
    ANNOUNCE = auto()
    """Tell syslog, APEL and the node guard that Slurm has taken a job that waited for room."""
    WITHDRAW = auto()
    """Remove the folder unless a job has claimed it."""
    WATCH_FOR_STRAY = auto()
    MARK_CANCELLED = auto()
    SEND_CANCEL = auto()
    EXAMINE = auto()
    """Read the folder, and ask accounting."""
    REQUEUE = auto()
    RETURN_OUTPUT = auto()
    CLOSE = auto()


class ListQueue(NamedTuple):
    """See to it that a listing begins at this time or later."""

    since: float


class Wake(NamedTuple):
    """Ask again at this time."""

    at: float


Action = Do | ListQueue | Wake
