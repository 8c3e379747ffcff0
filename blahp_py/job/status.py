"""The status ad, from what is known of an attempt. No I/O."""

from enum import IntEnum

import classad2

from blahp_py.job.attempt import Attempt, End, Outcome, State
from blahp_py.job.outcomes import RELEASE, whereabouts
from blahp_py.text import excerpt

StatusAd = dict[str, object]


class JobStatus(IntEnum):
    UNKNOWN = 0
    """The gridmanager leaves the job as it is, where five failed requests would hold it."""
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5


_LIVE = {
    State.SUBMITTING: JobStatus.IDLE,
    State.PENDING: JobStatus.IDLE,
    State.RUNNING: JobStatus.RUNNING,
    State.HELD: JobStatus.HELD,
}
# The ends that call for someone to act, with HTCondor's HoldReasonCode where it has one.
_HOLD_CODES = {
    End.LAUNCH_FAILURE: 6,
    End.OUTPUT_FAILURE: 12,
    End.INPUT_FAILURE: 13,
    End.NOT_RESUMED: 0,
    End.CANCELLED: 0,
    End.ORPHANED: 0,
    End.NOT_SUBMITTED: 0,
    End.UNKNOWN: 0,
}


def live_ad(attempt: Attempt) -> StatusAd:
    ad = _common(attempt, _LIVE.get(attempt.slurm.state, JobStatus.UNKNOWN))
    return ad | _hold(_hold_in_slurm(attempt), 0) if attempt.slurm.state is State.HELD else ad


def final_ad(attempt: Attempt, outcome: Outcome, holds_preempted: bool) -> StatusAd:
    reason = excerpt(outcome.reason, 1000)
    usage: StatusAd = {"ExitReason": reason, "RemoteUserCpu": float(outcome.user_cpu)}
    usage["RemoteSysCpu"] = float(outcome.system_cpu)
    if outcome.end is End.REMOVED:
        return _common(attempt, JobStatus.REMOVED) | usage
    if outcome.end is End.PREEMPTED and holds_preempted:
        return _common(attempt, JobStatus.HELD) | usage | _hold(f"{reason} {RELEASE}", 0)
    if outcome.end in _HOLD_CODES:
        return _common(attempt, JobStatus.HELD) | usage | _hold(reason, _HOLD_CODES[outcome.end])
    if outcome.exit_signal:
        return _common(attempt, JobStatus.COMPLETED) | usage | {"ExitBySignal": True, "ExitSignal": outcome.exit_signal}
    return _common(attempt, JobStatus.COMPLETED) | usage | {"ExitBySignal": False, "ExitCode": outcome.exit_code}


def wall_clock(attempt: Attempt, seconds: float, session_began: float, now: float) -> object:
    """The RemoteWallClockTime of a completed job that leaves `seconds` in HTCondor's history.

    The gridmanager adds the time since it was told that the job runs, so that much is taken off here.
    """
    told_at = attempt.condor.reported_running_at
    if told_at is None and not attempt.is_foreign:
        return float(seconds)
    if told_at is not None and told_at >= session_began and not attempt.slurm.restarts and not attempt.is_foreign:
        return float(seconds - (int(now) - int(told_at)))
    # Another GAHP may have told it, and it may have died before it saved that. Only it knows, so it does the sum.
    return classad2.ExprTree(f"{float(seconds)} - ifThenElse(ShadowBday > 0 =?= true, time() - ShadowBday, 0)")


def _common(attempt: Attempt, status: JobStatus) -> StatusAd:
    known = {
        "WorkerNode": attempt.slurm.node,
        "CpusProvisioned": attempt.slurm.cores,
        "MemoryProvisioned": attempt.slurm.memory_mb,
    }
    known["NumRestarts"] = attempt.slurm.restarts
    known["BatchJobId"] = attempt.slurm.id
    return {"JobStatus": int(status), **{k: v for k, v in known.items() if v}}


def _hold(reason: str, code: int) -> StatusAd:
    return {"HoldReason": reason, "HoldReasonCode": code, "HoldReasonSubCode": 0}


def _hold_in_slurm(attempt: Attempt) -> str:
    by = {"JobHeldAdmin": " by an admin", "JobHeldUser": " by its user or an admin"}.get(attempt.slurm.reason, "")
    return f"Held in Slurm{by}, with the reason {attempt.slurm.reason} ({whereabouts(attempt)}). {RELEASE}"
