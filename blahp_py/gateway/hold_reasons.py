"""What a submitter reads when a job did not reach Slurm."""

from blahp_py.guard.node_guard import Blocked
from blahp_py.slurm.interface import AnswerLost, Busy, Refused


def hold_reason(error: Exception) -> str:
    if isinstance(error, Blocked):
        return f"{error}. Release the job when the site's admin has lifted that."
    if isinstance(error, Refused):
        advice = "Correct the job's request, or ask the site's admin, then release the job."
        return f'Slurm refused the job: "{error}". {advice}'
    if isinstance(error, Busy | AnswerLost):
        return f'Slurm did not take the job in time: "{error}". Release the job when Slurm takes jobs again.'
    return str(error)
