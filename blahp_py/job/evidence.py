"""What an attempt's folder shows."""

from dataclasses import dataclass, field
from enum import IntEnum

from blahp_py.job.exit_record import ExitRecord
from blahp_py.job.tag import Tag


class Phase(IntEnum):
    WAITING = 0
    STARTED = 1
    ENDED = 2


@dataclass(frozen=True, slots=True)
class Evidence:
    exists: bool = False
    claimed_by: str = ""
    """The id of the Slurm job that ran the payload."""
    record: ExitRecord = field(default_factory=ExitRecord)
    is_complete: bool = False
    """The script got to its last line, with room on the disk."""
    state_in_log: str = ""
    """The state that slurmstepd's parting message stands for, if it left one."""
    had_oom_kill: bool = False
    """The kernel killed one of the job's processes for memory. That need not have ended the job."""
    is_forbidden: bool = False
    """This user may no longer read the folder."""
    cancel_cause: str = ""
    """From the mark of a GAHP that cancelled the job. The ledger may have missed that."""
    asks_to_resume: bool = False

    @property
    def is_resumable(self) -> bool:
        """A job that only says ON_EXIT_OR_EVICT becomes so with its first checkpoint."""
        return self.asks_to_resume and (self.record.is_resumable or not self.claimed_by)


@dataclass(frozen=True, slots=True)
class Trace:
    """What the job's folder says of one of its attempts."""

    tag: Tag
    queue: str
    is_spent: bool
    is_orphaned: bool
