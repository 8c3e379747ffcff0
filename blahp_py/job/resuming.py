"""Which jobs run again after Slurm has stopped them. docs/resume.md has the rules."""

from blahp_py.job import outcomes
from blahp_py.job.attempt import Attempt, End
from blahp_py.job.events import Examined
from blahp_py.job.evidence import Evidence
from blahp_py.job.exit_record import ExitRecord
from blahp_py.job.slurm_job import SlurmJob

_RESUMED_AFTER = (End.PREEMPTED, End.TIME_LIMIT, End.NODE_FAILURE, End.INTERRUPTED)
_COMPLETIONS = (End.EXITED, End.SIGNALLED, End.OUT_OF_MEMORY, *_RESUMED_AFTER)


def wants_requeue(attempt: Attempt, found: Examined) -> bool:
    """Slurm does not requeue a job by itself under PreemptMode=CANCEL, or at its time limit."""
    job, evidence = attempt.slurm.ended_job, found.evidence
    if attempt.is_foreign or attempt.condor.cancel_at:
        return False
    end = outcomes.end_of_run(attempt, job, evidence).end
    if evidence.is_resumable and end in _RESUMED_AFTER:
        return not _failed_before_its_record(attempt, job, evidence.record)
    return found.requeues_preempted and end is End.PREEMPTED


def shows_an_earlier_run(attempt: Attempt, job: SlurmJob | None, record: ExitRecord) -> bool:
    if job is None or not job.node or record.started is None:
        return False
    return record.runs <= max(job.restarts, attempt.slurm.restarts) and record.started < job.started_at


def may_have_saved_unseen(evidence: Evidence) -> bool:
    """Its first checkpoint decides whether it is resumed, and NFS can show that late."""
    record = evidence.record
    return evidence.asks_to_resume and record.ended is None and not record.is_resumable


def may_run_again(attempt: Attempt) -> bool:
    """Then its checkpoint stays. The gridmanager cancels a job that is held just as one that is removed."""
    return bool(attempt.condor.cancel_at) or attempt.outcome is None or attempt.outcome.end not in _COMPLETIONS


def _failed_before_its_record(attempt: Attempt, job: SlurmJob | None, record: ExitRecord) -> bool:
    """As on a full disk. The earlier run's record would have it requeued for ever."""
    has_failed = job is not None and job.state == "FAILED" and not job.was_preempted
    return has_failed and shows_an_earlier_run(attempt, job, record)
