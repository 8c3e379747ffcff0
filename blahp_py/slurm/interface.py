"""All that the gateway asks of Slurm. A `cluster` is a name, or empty for the local one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Protocol

from blahp_py.errors import GatewayError
from blahp_py.job.slurm_job import SlurmJob


class SlurmError(GatewayError):
    """The message quotes Slurm."""


class Refused(SlurmError):
    """Slurm said no, and would again."""


class Busy(SlurmError):
    """Nothing was done, for a cause that passes: the controller is down, the queue is full or a limit is reached."""


class QueueFull(Busy):
    """The controller answers, but has as many jobs as it takes."""


class AnswerLost(SlurmError):
    """The request may or may not have been carried out."""


class NoAccounting(Refused):
    """The cluster keeps no history."""


class WaitingJob(NamedTuple):
    """Where a pending job may run. Nodes are lists in Slurm's notation."""

    id: str
    name: str
    reason: str
    account: str
    partition: str
    required: str
    excluded: str


@dataclass(frozen=True, slots=True)
class BatchJob:
    script: str
    name: str
    workdir: str
    """With `name`, it beats whatever the script's directives say."""


class Slurm(Protocol):
    """Every method fails with a SlurmError, and none takes unbounded time."""

    async def submit(self, job: BatchJob, seconds: float) -> tuple[str, str]:
        """The new job's id and its cluster."""

    async def jobs(self, cluster: str) -> dict[str, SlurmJob]:
        """By id, all of this user's jobs that the controller remembers."""

    async def look_up(self, cluster: str, ids: Sequence[str]) -> dict[str, SlurmJob]:
        """Like `jobs`, but by id, and so also while the user's name cannot be resolved. It can cost Slurm more."""

    async def history(self, cluster: str, ids: Sequence[str], since: date) -> list[SlurmJob]:
        """This user's jobs with these ids in accounting, oldest first. An id can have been used more than once."""

    async def cancel(self, cluster: str, ids: Sequence[str], name: str = "", only_pending: bool = False) -> None:
        """Only a job with that name, if one is given. One that is left alone or has ended is no error."""

    async def hold(self, cluster: str, slurm_id: str) -> None:
        """Keeps a pending job from starting."""

    async def release(self, cluster: str, slurm_id: str) -> None: ...

    async def requeue(self, cluster: str, slurm_id: str, held: bool) -> None:
        """Puts a running or ended job back in the queue."""

    async def set_time_limit(self, cluster: str, slurm_id: str, limit: str) -> None:
        """A user may raise that of a pending job."""

    async def waiting_jobs(self, cluster: str) -> list[WaitingJob]:
        """This user's, those with the highest priority first."""

    async def exclude(self, cluster: str, ids: Sequence[str], nodes: str) -> None:
        """Replaces the nodes that pending jobs avoid. A job that is no longer pending is no error."""

    async def partitions(self, cluster: str) -> dict[str, str]:
        """Each with its nodes."""

    async def default_account(self, cluster: str) -> str:
        """Of this user's jobs that name none."""
