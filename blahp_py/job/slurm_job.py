"""A job as Slurm shows it."""

from typing import NamedTuple

# Any other state, one of a later release included, may still change.
ENDED_STATES = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)


class SlurmJob(NamedTuple):
    """A job as the controller or the accounting database sees it. An unknown value is empty or zero."""

    id: str
    name: str
    state: str
    reason: str = ""
    exit_code: int = 0
    signal: int = 0
    was_preempted: bool = False
    """Set from the start of the grace time."""
    restarts: int = 0
    submitted_at: int = 0
    started_at: int = 0
    ended_at: int = 0
    elapsed: int = 0
    node: str = ""
    cores: int = 0
    memory_mb: int = 0
    workdir: str = ""
    user_cpu: float = 0
    system_cpu: float = 0
    partition: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED_STATES
