"""The entries that a change to an attempt leaves in the ledger's table of events, which `blahp-py trace` shows."""

from collections.abc import Iterator

from blahp_py.job import events
from blahp_py.job.attempt import Attempt, End, State
from blahp_py.job.exit_record import Run

MAX_RUNS = 1000
STOPS = (End.PREEMPTED.value, End.TIME_LIMIT.value, End.NODE_FAILURE.value)
"""The kinds of entry that stand for a run which another has followed."""


def entries(before: Attempt, event: events.Event, after: Attempt) -> Iterator[tuple[str, str]]:
    """Each is a kind and a detail."""
    old, new = before.slurm, after.slurm
    if after.outcome and not before.outcome:
        yield "ended", after.outcome.reason
    elif isinstance(event, events.Recognised):
        yield "recovered", ""
    elif isinstance(event, events.Adopted):
        yield "adopted", ""
    elif isinstance(event, events.CancelRequested) and not (before.condor.cancel_at or after.outcome):
        yield "cancel", f"{event.cause}: {event.evidence}" if event.evidence else event.cause
    elif isinstance(event, events.Requeued) and old.ended_job:
        is_listed_at_end = before.folder.evidence and before.folder.evidence.asks_to_resume
        yield "resuming" if is_listed_at_end else "preempted", f"after {old.ended_job.elapsed} s on {old.node}"
    elif isinstance(event, events.IdAssigned) and not before.condor.gahp_id:
        yield ("submitted", event.gahp_id) if new.id else ("waiting", f"as {event.gahp_id}, for {new.reason}")
    elif new.id != old.id and old.id:
        yield "moved", f"to Slurm job {new.id}"
    elif new.id != old.id and after.condor.gahp_id:
        yield "submitted", f"as Slurm job {new.id}"
    elif isinstance(event, events.Listed) and new.id == old.id:
        if new.restarts > old.restarts:
            yield "requeued", ""
        if new.restarts > old.restarts or new.state is not old.state:
            yield new.state, new.node if new.state is State.RUNNING else new.reason


def earlier_runs(before: Attempt, after: Attempt) -> Iterator[tuple[float, str, str]]:
    """The time, kind and detail for each run of a resumable job but its last, when it ends.

    Only the exit record has them all: Slurm requeues some by itself.
    """
    evidence = before.folder.evidence
    if after.outcome and not before.outcome and evidence and evidence.asks_to_resume:
        for run in evidence.record.earlier_runs[-MAX_RUNS:]:
            detail = f"after {run.seconds} s on {run.node}, {run.kept_seconds} s of them kept by a checkpoint"
            yield run.started + run.seconds, _end_of(run), detail


def _end_of(run: Run) -> End:
    if run.was_out_of_time:
        return End.TIME_LIMIT
    return End.PREEMPTED if run.was_stopped else End.NODE_FAILURE
