"""The rows that are copied in and queried out. An unknown text is empty, and an unknown number None."""

from typing import NamedTuple


class Attempt(NamedTuple):
    """One sbatch of one HTCondor job. The fields are the columns of `attempts`."""

    gateway: str
    username: str
    """The owner of the ledger, which is the one thing here that a user cannot forge."""
    tag: str
    gahp_id: str
    slurm_id: str
    condor_id: str
    """Of the grid job: the router's copy, or a job that was submitted straight to the gridmanager."""
    ce_job_id: str
    cluster: str
    state: str
    slurm_reason: str
    node: str
    owner: str
    vo: str
    accounting_group: str
    subject: str
    partition: str
    account: str
    job_directory: str
    run_folder: str
    reason: str
    outcome: str | None
    requested_cores: int | None
    requested_memory_mb: int | None
    requested_seconds: int | None
    requested_gpus: int | None
    cores: int | None
    memory_mb: int | None
    restarts: int | None
    exit_code: int | None
    exit_signal: int | None
    created_at: float
    started_at: float | None
    ended_at: float | None
    wall_seconds: float | None
    user_cpu: float | None
    system_cpu: float | None


class CondorJob(NamedTuple):
    """One job of a schedd's. The fields are the columns of `condor_jobs`."""

    gateway: str
    condor_id: str
    place: str
    """ "queue", "history", or "gone" if it left the queue and the history does not have it."""
    username: str
    vo: str
    status: str
    routed_from: str
    routed_to: str
    gahp_id: str
    slurm_id: str
    reason: str
    universe: int | None
    exit_code: int | None
    queued_at: float
    status_at: float | None
    completed_at: float | None
    ad: bytes
    """`blahp_py.archive.ads` unpacks it."""
