"""Tells a submission that only repeats an earlier one, as after a crash or a restore, from a release or a rerun."""

from enum import Enum, auto

from blahp_py.job.attempt import Attempt, End
from blahp_py.job.life import Stage, stage_of


class Verdict(Enum):
    ADOPT = auto()
    PASS = auto()
    """The attempt is over and done with, so another may follow."""
    SEARCH = auto()
    """Its GAHP died before it learnt whether Slurm has the job."""
    WAIT = auto()
    """Its payload may be running, and two runs of one job must never overlap."""


def verdict(earlier: Attempt) -> Verdict:
    """HTCondor cancels a job before it releases it, and has been told the end before it reruns it."""
    if earlier.outcome:
        return Verdict.PASS if _is_spent(earlier) else Verdict.ADOPT
    if earlier.condor.cancel_at:
        return Verdict.PASS if earlier.folder.is_withdrawn else Verdict.WAIT
    if earlier.slurm.id or earlier.condor.gahp_id:
        return Verdict.ADOPT
    return Verdict.SEARCH if stage_of(earlier) is Stage.LEFT_BEHIND else Verdict.WAIT


def _is_spent(earlier: Attempt) -> bool:
    assert earlier.outcome
    condor = earlier.condor
    if earlier.slurm.id is None or condor.cancel_cause is End.REMOVED or condor.end_reported_at is not None:
        return True
    if condor.cancel_cause is End.ORPHANED:
        # This may be its release, or a request from before it was given up. If it has run, it must not run again.
        return not earlier.slurm.started_at
    return condor.named_at is not None and earlier.folder.closed_at is not None
