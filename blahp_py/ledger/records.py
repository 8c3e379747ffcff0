"""What the ledger holds. Times are seconds since the epoch."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Submission:
    """What was asked for. It never changes, so the GAHP does not keep it in memory."""

    tag: str
    job_directory: str
    condor_id: str
    ce_job_id: str
    owner: str
    vo: str
    accounting_group: str
    subject: str
    partition: str
    account: str
    requested_cores: int | None
    requested_memory_mb: int | None
    requested_seconds: int | None
    requested_gpus: int | None
    run_folder: str
    script: str
    cluster_name: str = ""
    """Unlike the attempt's `cluster`, it names the local cluster too."""


@dataclass(slots=True)
class CallCount:
    """Requests of one kind to Slurm."""

    operation: str
    calls: int = 0
    errors: int = 0
    seconds: float = 0
    last_success_at: float | None = None

    def add(self, other: "CallCount") -> None:
        self.calls += other.calls
        self.errors += other.errors
        self.seconds += other.seconds
        self.last_success_at = other.last_success_at or self.last_success_at


@dataclass(frozen=True, slots=True)
class Event:
    tag: str
    at: float
    kind: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Decision:
    """What a backfill policy or an admin decided, and why. The admins' orders are stored in this form too."""

    at: float
    policy: str
    """node, pool, gateway, downtime or group."""
    action: str
    subject: str
    """A range of nodes, a pool's target, a downtime's start, or a group with its change. Empty for the gateway."""
    reason: str
    scope: str = ""
    """Whom it binds, as `vo:NAME`, `account:NAME` or `user:NAME`. Empty for everyone."""
    by: str = ""
    """The admin or monitor that gave the order. Empty for a GAHP's own decision."""
    until: float = 0
    """When it lapses by itself, if it does."""
