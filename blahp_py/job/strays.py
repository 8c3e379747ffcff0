"""A stray is a Slurm job with an attempt's tag that is not, or no longer, that attempt's job."""

from blahp_py.job.attempt import Attempt
from blahp_py.job.slurm_job import SlurmJob


def why_stray(job: SlurmJob, attempt: Attempt) -> str:
    """The evidence, if it is one. A stray that starts finds its attempt taken or withdrawn, and leaves."""
    is_waiting = job.state == "PENDING" and not job.restarts
    if attempt.slurm.id is None:
        return "its attempt was withdrawn" if attempt.outcome and is_waiting else ""
    if job.id != attempt.slurm.id:
        return f"its attempt is Slurm job {attempt.slurm.id}" if is_waiting else ""
    if attempt.outcome and attempt.condor.cancel_at and not job.has_ended:
        return "HTCondor has cancelled it, and Slurm had not listed it then"
    return ""
