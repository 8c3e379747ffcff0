"""The pure core, under any events in any order. The simulator tries the orders that can really happen."""

import re
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from blahp_py.job import events, life
from blahp_py.job.actions import Do
from blahp_py.job.attempt import Attempt, End, InSlurm, Now, Sbatch, State
from blahp_py.job.evidence import Evidence, Phase
from blahp_py.job.exit_record import parse_exit_record
from blahp_py.job.life import Stage, stage_of
from blahp_py.job.slurm_job import SlurmJob

TAG = "1.0_bp1_0123456789abcdef_abcdef"
WAITS_FOR_HTCONDOR = {Stage.SUBMITTING, Stage.LEFT_BEHIND, Stage.IN_SLURM}
ENDED = Evidence(True, "7", parse_exit_record("version=1\nstarted=1\nexit_code=0\nended=2\n"), is_complete=True)


def listed(state):
    job = state and SlurmJob("7", TAG, state, node="" if state == "PENDING" else "n1")
    return lambda attempt, now: events.Listed(job or None, now, now + 5)


def examined(evidence, requeues=False):
    return lambda attempt, now: events.Examined(attempt.slurm.gone_since, evidence, requeues_preempted=requeues)


PLAIN = [
    *(events.IdAssigned("slurm/20260101/7"), events.IdNamed(), events.EndReported(), events.Resubmitted()),
    *(events.CancelRequested(End.REMOVED), events.CancelRequested(End.ORPHANED), events.CancelSent("7")),
    *(events.Accepted("7", ""), events.NoRoom("room"), events.SearchBegun("lost"), events.GivenUp("refused")),
    *(events.Claimed("7"), events.Withdrawn(), events.CancelMarked(False), events.PhaseSeen(Phase.ENDED)),
    *(events.Requeued(), events.RequeueRefused(), events.OutputReturned([]), events.StrayWatched()),
]
STEPS = [
    *(lambda attempt, now, event=event: event for event in PLAIN),
    *map(listed, ["", "PENDING", "RUNNING", "COMPLETED", "PREEMPTED"]),
    *(examined(Evidence()), examined(ENDED), examined(ENDED, requeues=True)),
]


@settings(max_examples=10 * settings().max_examples)
@given(st.sampled_from(Sbatch), st.lists(st.tuples(st.sampled_from(STEPS), st.sampled_from([0, 3, 100])), max_size=25))
def test_an_open_attempt_is_never_forgotten_and_an_outcome_never_changes(sbatch, steps):
    attempt, now = Attempt(TAG, 1, "0123456789abcdef", slurm=InSlurm(state=State.SUBMITTING, sbatch=sbatch)), 1.0
    for make_event, seconds in steps:
        before, now = attempt, now + seconds
        attempt = life.apply(before, make_event(before, now), Now(now, now))
        actions = life.next_actions(attempt, Now(now, now))
        assert actions or stage_of(attempt) in WAITS_FOR_HTCONDOR
        assert before.outcome in (None, attempt.outcome)
        assert Do.CLOSE not in actions or attempt.outcome
        assert Do.SEND_CANCEL not in actions or (attempt.condor.cancel_at and now < attempt.slurm.confirmed_until)
        assert Do.SUBMIT not in actions or not (attempt.condor.cancel_at or attempt.slurm.id)


def test_the_architecture_draws_every_stage_and_no_other():
    page = Path(__file__).parents[3].joinpath("docs/architecture.md").read_text()
    assert set(re.findall(r"--> ([A-Z_]+)", page)) == {stage.name for stage in Stage}
