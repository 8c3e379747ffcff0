"""An attempt's stages, what each event changes, and what to do next. docs/architecture.md draws it."""

from enum import Enum, auto
from typing import assert_never

from blahp_py.job import ending, events, listings, outcomes, resuming
from blahp_py.job.actions import Action, Do, ListQueue, Wake
from blahp_py.job.attempt import NEVER, Attempt, End, Now, Outcome, Sbatch, State
from blahp_py.job.merging import merge
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag

EMPTY_LISTINGS = 2
"""One proves nothing: the controller can answer it ahead of a submission that it has queued."""
SILENCE_WAIT = 600
"""With no id to ask for, a job is given up on listings that show nothing at all only after so long."""
LISTING_RETRY = 10
RESEND_CANCEL_AFTER = 60
SAVING_SECONDS = 30
"""A gridmanager that dies before it has saved an end asks for it again."""
UNASKED_SECONDS = 86400


class Stage(Enum):
    SUBMITTING = auto()
    """A request is running sbatch."""
    LEFT_BEHIND = auto()
    """Its GAHP died before it had a Slurm id. A repeated submission or the hunt for orphans takes it up."""
    WAITING_FOR_ROOM = auto()
    SEARCHING = auto()
    WITHDRAWING = auto()
    IN_SLURM = auto()
    CANCELLING = auto()
    EXAMINING = auto()
    REQUEUEING = auto()
    """It goes on from its checkpoint, or the site runs preempted jobs again."""
    RETURNING_OUTPUT = auto()
    ENDED = auto()
    CLOSED = auto()


_STAGE_WITHOUT_ID = {
    Sbatch.UNDER_WAY: Stage.SUBMITTING,
    Sbatch.UNKNOWN: Stage.LEFT_BEHIND,
    Sbatch.NO_ROOM: Stage.WAITING_FOR_ROOM,
    Sbatch.ANSWER_LOST: Stage.SEARCHING,
    Sbatch.GIVEN_UP: Stage.WITHDRAWING,
}


def stage_of(attempt: Attempt) -> Stage:
    if attempt.outcome:
        return Stage.ENDED if attempt.folder.closed_at is None else Stage.CLOSED
    if attempt.slurm.id is None:
        if attempt.is_foreign:
            return Stage.SEARCHING
        return Stage.WITHDRAWING if attempt.condor.cancel_at else _STAGE_WITHOUT_ID[attempt.slurm.sbatch]
    if attempt.slurm.gone_since is None:
        return Stage.CANCELLING if attempt.condor.cancel_at else Stage.IN_SLURM
    if attempt.folder.evidence is None:
        return Stage.EXAMINING
    return Stage.REQUEUEING if attempt.folder.wants_requeue else Stage.RETURNING_OUTPUT


def next_actions(attempt: Attempt, now: Now) -> list[Action]:
    actions = _actions_of_stage(attempt, now)
    return [Do.ANNOUNCE, *actions] if attempt.slurm.is_unannounced and attempt.slurm.id else actions


def _actions_of_stage(attempt: Attempt, now: Now) -> list[Action]:
    stage, slurm = stage_of(attempt), attempt.slurm
    match stage:
        case Stage.IN_SLURM if slurm.confirmed_until == NEVER:
            return _list_queue(slurm.known_since, now)
        case Stage.IN_SLURM | Stage.SUBMITTING | Stage.LEFT_BEHIND | Stage.CLOSED:
            return []
        case Stage.WAITING_FOR_ROOM:
            return [Do.SUBMIT]
        case Stage.SEARCHING:
            return _list_queue(max(slurm.changed_at, slurm.listed_at + listings.MIN_GAP / 2), now)
        case Stage.WITHDRAWING:
            return [Do.WITHDRAW]
        case Stage.CANCELLING:
            return _mark_cancelled(attempt) + _cancel(attempt, now)
        case Stage.EXAMINING:
            return _mark_cancelled(attempt) + _at(attempt.folder.examine_at, Do.EXAMINE, now)
        case Stage.REQUEUEING:
            return [Do.REQUEUE]
        case Stage.RETURNING_OUTPUT:
            return [Do.RETURN_OUTPUT]
        case Stage.ENDED if slurm.id is None and slurm.may_land_late:
            return [Do.WATCH_FOR_STRAY]
        case Stage.ENDED:
            return _at(_closing_time(attempt, now), Do.CLOSE, now)


def _at(time: float, action: Action, now: Now) -> list[Action]:
    return [action if time <= now.steady else Wake(time)]


def _list_queue(since: float, now: Now) -> list[Action]:
    if since > now.steady:
        return [Wake(since)]
    return [ListQueue(since), Wake(now.steady + LISTING_RETRY)]


def _mark_cancelled(attempt: Attempt) -> list[Action]:
    """With the ledger lost, only the mark tells our cancel, which a release may follow, from an admin's."""
    if attempt.condor.cancel_at and not attempt.is_foreign and not attempt.folder.has_cancel_mark:
        return [Do.MARK_CANCELLED]
    return []


def _cancel(attempt: Attempt, now: Now) -> list[Action]:
    slurm = attempt.slurm
    was_sent = slurm.cancel_sent_at != NEVER and slurm.listed_at < slurm.cancel_sent_at + RESEND_CANCEL_AFTER
    if was_sent:
        return _list_queue(listings.next_listing(slurm.cancel_sent_at, slurm.listed_at), now)
    if now.steady < slurm.confirmed_until:
        return [Do.SEND_CANCEL]
    return _list_queue(now.steady, now)


def _closing_time(attempt: Attempt, now: Now) -> float:
    """Until HTCondor has the outcome, the folder is a second copy of it."""
    assert attempt.outcome
    condor = attempt.condor
    if condor.cancel_at or attempt.slurm.id is None:
        return NEVER
    if condor.end_reported_at is None:
        return now.steady + (attempt.outcome.ended_at + UNASKED_SECONDS - now.wall)
    if outcomes.needs_exit_record(attempt.outcome):
        return condor.end_reported_at + SAVING_SECONDS
    return NEVER


def apply(attempt: Attempt, event: events.Event, now: Now) -> Attempt:
    """The same object if the event changes nothing."""
    slurm, condor, folder = attempt.slurm, attempt.condor, attempt.folder
    match event:
        case events.Listed():
            return _listed(attempt, event, now)
        case events.IdNamed():
            return _named(attempt, now)
        case events.PhaseSeen(phase) if phase is folder.phase:
            return attempt
        case events.PhaseSeen(phase):
            return attempt._replace(folder=folder._replace(phase=phase, phase_since=now.steady))
        case events.IdAssigned(gahp_id):
            return _noted_if_waiting(attempt._replace(condor=condor._replace(gahp_id=condor.gahp_id or gahp_id)))
        case events.Announced():
            return attempt._replace(slurm=slurm._replace(is_unannounced=False))
        case events.IdDelivered():
            return attempt._replace(condor=condor._replace(delivered_at=condor.delivered_at or now.wall))
        case events.Adopted(session):
            return _in_our_cluster(attempt, now)._replace(session=max(attempt.session, session))
        case events.Resubmitted():
            return _in_our_cluster(attempt, now)
        case events.RunningReported():
            return attempt._replace(condor=condor._replace(reported_running_at=condor.reported_running_at or now.wall))
        case events.EndReported():
            return attempt._replace(condor=condor._replace(end_reported_at=condor.end_reported_at or now.steady))
        case events.EndSaved():
            return attempt._replace(condor=condor._replace(end_reported_at=NEVER))
        case events.CancelRequested(cause):
            return _in_our_cluster(_cancel_requested(attempt, cause, now), now)
        case events.Accepted(slurm_id, cluster):
            return _accepted(attempt, slurm_id, cluster, now)
        case events.Claimed(slurm_id):
            return _claimed(attempt, slurm_id, now)
        case events.NoRoom(queue):
            return attempt._replace(slurm=slurm._replace(sbatch=Sbatch.NO_ROOM, reason=queue, may_land_late=True))
        case events.SearchBegun(failure):
            return _search_begun(attempt, failure, now)
        case events.GivenUp(failure, was_sent):
            given_up = attempt._replace(slurm=slurm._replace(sbatch=Sbatch.GIVEN_UP, failure=failure))
            return given_up if was_sent else _withdrawn(given_up, now)
        case events.Withdrawn():
            return _withdrawn(attempt, now)
        case events.Recognised(job):
            return _recognised(attempt, job)
        case events.CancelMarked(is_withdrawn):
            # A running payload can have deleted its own folder.
            is_withdrawn = is_withdrawn and slurm.state is not State.RUNNING
            return attempt._replace(folder=folder._replace(has_cancel_mark=True, is_withdrawn=is_withdrawn))
        case events.CancelSent(slurm_id) if slurm_id != slurm.id:
            return attempt
        case events.CancelSent():
            return attempt._replace(slurm=slurm._replace(cancel_sent_at=now.steady))
        case events.StrayWatched():
            return attempt._replace(slurm=slurm._replace(may_land_late=False))
        case events.JobChanged():
            return attempt._replace(slurm=slurm._replace(changed_at=now.steady))
        case events.Examined():
            return _examined(attempt, event, now)
        case events.Requeued():
            return _back_in_queue(attempt._replace(slurm=slurm._replace(changed_at=now.steady)))
        case events.RequeueRefused():
            return attempt._replace(folder=folder._replace(wants_requeue=False))
        case events.OutputReturned(faults):
            return _output_returned(attempt, faults, now)
        case events.Closed():
            return attempt._replace(folder=folder._replace(closed_at=folder.closed_at or now.wall))
        case events.TakenUp():
            changed_at = now.steady if slurm.id is None else NEVER
            slurm = slurm._replace(known_since=now.steady, changed_at=changed_at)
            return _noted_if_waiting(attempt._replace(slurm=slurm))
        case events.Stored(copy):
            return _stored(attempt, copy, now)
    assert_never(event)


def _noted_if_waiting(attempt: Attempt) -> Attempt:
    if attempt.condor.gahp_id and attempt.slurm.id is None and not attempt.is_foreign:
        return attempt._replace(slurm=attempt.slurm._replace(is_unannounced=True))
    return attempt


def _named(attempt: Attempt, now: Now) -> Attempt:
    if attempt.condor.named_at is None:
        attempt = attempt._replace(condor=attempt.condor._replace(named_at=now.wall))
    return _in_our_cluster(attempt, now)


def _in_our_cluster(attempt: Attempt, now: Now) -> Attempt:
    """Our own HTCondor has spoken of the job, so our Slurm is the one to ask."""
    if attempt.slurm.is_our_cluster:
        return attempt
    attempt = attempt._replace(slurm=attempt.slurm._replace(is_our_cluster=True))
    if stage_of(attempt) is Stage.LEFT_BEHIND and attempt.condor.gahp_id:
        # It was waiting for room, and its GAHP may have got as far as sbatch.
        return _search_begun(attempt, "", now)
    return attempt._replace(folder=attempt.folder._replace(examine_at=NEVER))


def _cancel_requested(attempt: Attempt, cause: End, now: Now) -> Attempt:
    """Also after the end, where it shows that HTCondor is done with the attempt."""
    if attempt.condor.cancel_at:
        return attempt
    return attempt._replace(condor=attempt.condor._replace(cancel_at=now.wall, cancel_cause=cause))


def _accepted(attempt: Attempt, slurm_id: str, cluster: str, now: Now) -> Attempt:
    if attempt.outcome or attempt.slurm.id:
        return attempt
    attempt = _claimed(attempt, slurm_id, now)
    slurm = attempt.slurm._replace(cluster=cluster, confirmed_until=now.steady + listings.MIN_GAP)
    return attempt._replace(slurm=slurm)


def _claimed(attempt: Attempt, slurm_id: str, now: Now) -> Attempt:
    """One attempt can become two Slurm jobs, as under a wrapper that retries. The one that ran the payload counts."""
    if attempt.outcome or attempt.slurm.id == slurm_id:
        return attempt
    slurm = attempt.slurm._replace(
        id=slurm_id, state=State.PENDING, reason="", known_since=now.steady, confirmed_until=NEVER, cancel_sent_at=NEVER
    )
    return _back_in_queue(attempt._replace(slurm=slurm._replace(listed_at=NEVER)))


def _back_in_queue(attempt: Attempt) -> Attempt:
    if attempt.slurm.gone_since is None:
        return attempt
    return attempt._replace(
        slurm=attempt.slurm._replace(gone_since=None, ended_job=None),
        folder=attempt.folder._replace(examine_at=NEVER, evidence=None, wants_requeue=False),
    )


def _search_begun(attempt: Attempt, failure: str, now: Now) -> Attempt:
    if attempt.slurm.id:
        return attempt
    slurm = attempt.slurm._replace(
        sbatch=Sbatch.ANSWER_LOST, failure=failure, may_land_late=True, empty_listings=0, changed_at=now.steady
    )
    return attempt._replace(slurm=slurm)


def _withdrawn(attempt: Attempt, now: Now) -> Attempt:
    attempt = attempt._replace(folder=attempt.folder._replace(is_withdrawn=True))
    if attempt.outcome or attempt.slurm.id:
        return attempt
    if attempt.condor.cancel_cause:
        return _ended(attempt, outcomes.cancelled_before_sbatch(attempt.condor.cancel_cause, now.wall))
    return _ended(attempt, Outcome(End.NOT_SUBMITTED, attempt.slurm.failure, ended_at=now.wall))


def _ended(attempt: Attempt, outcome: Outcome) -> Attempt:
    return attempt._replace(
        slurm=attempt.slurm._replace(state=State.ENDED, ended_job=None),
        folder=attempt.folder._replace(evidence=None),
        outcome=outcome,
    )


def _listed(attempt: Attempt, listed: events.Listed, now: Now) -> Attempt:
    slurm, job = attempt.slurm, listed.job
    if attempt.outcome or listed.began < slurm.listed_at:
        return attempt
    if listed.began < slurm.changed_at or (job is None and listed.began < slurm.known_since):
        return _too_early(attempt, listed)
    if slurm.id is None:
        return _searched(attempt, listed, now)
    if job is None or job.has_ended:
        return _left_queue(attempt, listed, now)
    seen = listings.with_live_job(slurm, job)
    is_news = seen is not slurm or slurm.gone_since is not None or slurm.confirmed_until == NEVER
    if not is_news and not attempt.condor.cancel_at:
        return attempt
    seen = seen._replace(
        name=job.name, is_our_cluster=True, listed_at=listed.began, confirmed_until=listed.trusted_until
    )
    return _back_in_queue(attempt._replace(slurm=seen))


def _too_early(attempt: Attempt, listed: events.Listed) -> Attempt:
    """An attempt that is waiting for a listing notes that this one has passed, and so asks for the next."""
    is_waiting = attempt.slurm.confirmed_until == NEVER or attempt.condor.cancel_at
    if is_waiting and listed.began > attempt.slurm.listed_at:
        return attempt._replace(slurm=attempt.slurm._replace(listed_at=listed.began))
    return attempt


def _searched(attempt: Attempt, listed: events.Listed, now: Now) -> Attempt:
    slurm = attempt.slurm
    if stage_of(attempt) is not Stage.SEARCHING:
        return attempt
    if listed.job:
        return _listed(_claimed(attempt, listed.job.id, now), listed, now)
    if listed.began == slurm.listed_at:
        return attempt
    if attempt.is_foreign and listed.is_empty and listed.began < slurm.known_since + SILENCE_WAIT:
        return attempt._replace(slurm=slurm._replace(listed_at=listed.began))
    slurm = slurm._replace(listed_at=listed.began, empty_listings=slurm.empty_listings + 1)
    if slurm.empty_listings < EMPTY_LISTINGS:
        return attempt._replace(slurm=slurm)
    if attempt.is_foreign:
        return _ended(attempt, outcomes.lost_while_waiting(now.wall))
    # HTCondor has the id of a job that was waiting for room, so that one is sent again. Only one copy can claim it.
    return attempt._replace(slurm=slurm._replace(sbatch=Sbatch.NO_ROOM if attempt.condor.gahp_id else Sbatch.GIVEN_UP))


def _left_queue(attempt: Attempt, listed: events.Listed, now: Now) -> Attempt:
    """A job that is missing is only looked into. It takes more than that to call it ended."""
    slurm = attempt.slurm
    if slurm.gone_since is not None and (listed.job is None or slurm.ended_job):
        return attempt
    slurm = slurm._replace(
        gone_since=now.steady,
        ended_job=listed.job,
        listed_at=listed.began,
        is_our_cluster=slurm.is_our_cluster or listed.job is not None,
    )
    return _back_in_queue(attempt)._replace(slurm=slurm)


def _recognised(attempt: Attempt, job: SlurmJob) -> Attempt:
    tag = Tag.parse(job.name)
    assert tag
    # Whether HTCondor has been told that it runs is lost as well, so assume that it may have been.
    return _back_in_queue(attempt)._replace(
        tag=job.name,
        created_at=job.submitted_at,
        job_key=tag.key,
        workdir=job.workdir,
        slurm=attempt.slurm._replace(id=job.id, gone_since=None, ended_job=None, confirmed_until=NEVER),
        condor=attempt.condor._replace(reported_running_at=job.submitted_at),
    )


def _examined(attempt: Attempt, found: events.Examined, now: Now) -> Attempt:
    gone_since = attempt.slurm.gone_since
    if stage_of(attempt) is not Stage.EXAMINING or gone_since is None or found.gone_since != gone_since:
        return attempt
    if found.evidence.claimed_by not in ("", attempt.slurm.id):
        return _claimed(attempt, found.evidence.claimed_by, now)
    if found.evidence.cancel_cause:
        attempt = _cancel_requested(attempt, End(found.evidence.cancel_cause), now)
    job = ending.ended_job(attempt, found)
    pause = ending.pause_before_next_look(attempt, job, found, now.steady - gone_since, now.wall)
    if pause:
        return attempt._replace(folder=attempt.folder._replace(examine_at=now.steady + pause))
    slurm = ending.with_allocation(attempt.slurm, job, found.evidence.record)._replace(ended_job=job)
    attempt = attempt._replace(slurm=slurm, folder=attempt.folder._replace(evidence=found.evidence))
    if ending.has_lost_sandbox(job, found):
        return _output_returned(attempt, [ending.lost_sandbox_fault(attempt)], now)
    if resuming.wants_requeue(attempt, found):
        return attempt._replace(folder=attempt.folder._replace(wants_requeue=True))
    if ending.has_output(attempt, found.evidence):
        return attempt
    return _output_returned(attempt, [], now)


def _output_returned(attempt: Attempt, faults: list[str], now: Now) -> Attempt:
    if stage_of(attempt) is not Stage.RETURNING_OUTPUT:
        return attempt
    return _ended(attempt, ending.outcome(attempt, faults, now.wall))


def _stored(attempt: Attempt, copy: Attempt, now: Now) -> Attempt:
    if attempt.slurm.id and not copy.outcome:
        # We may have followed the claim to another job, which the ledger learns only with the outcome.
        copy = copy._replace(slurm=copy.slurm._replace(id=attempt.slurm.id, cluster=attempt.slurm.cluster))
    merged = merge(copy, attempt)
    if merged == attempt:
        return attempt
    if merged.slurm.id != attempt.slurm.id:
        slurm = merged.slurm._replace(known_since=now.steady, confirmed_until=NEVER, cancel_sent_at=NEVER)
        return _back_in_queue(merged._replace(slurm=slurm))
    return merged
