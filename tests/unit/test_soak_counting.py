"""The soak's counts can be non-zero, and are fair."""

from dataclasses import replace

import pytest

from benchmarks.soak.counting import KINDS, Job, Report, Run, SlurmJob, counts, offences
from benchmarks.soak.plan import Ending, Payload, plan
from tests.support.condor import COMPLETED, HELD, REMOVED, RUNNING

DONE = SlurmJob("COMPLETED")
GOOD = Job(
    Payload(1), report=Report(COMPLETED, "7", 0), runs=[Run("7", True)], slurm_jobs={"7": DONE}, outputs=("7", "7")
)
CRASHES = Payload(1, Ending.SIGNAL, 11)


def job(**changes):
    return replace(GOOD, **changes)


def preempted(**report):
    return job(report=Report(COMPLETED, "7", **report), runs=[Run("7", False)], slurm_jobs={"7": SlurmJob("PREEMPTED")})


def after(earlier, finished=False, **changes):
    """A job whose payload had already started in Slurm job 6."""
    return job(runs=[Run("6", finished), Run("7", True)], slurm_jobs={"6": earlier, "7": DONE}, **changes)


def held(reason, **changes):
    return job(report=Report(HELD, in_queue=True), hold_reasons=[reason], **changes)


FAIR = {
    "a success": GOOD,
    "an exit code": job(payload=Payload(1, value=3), report=Report(COMPLETED, "7", 3)),
    "a signal": job(payload=CRASHES, report=Report(COMPLETED, "7", exit_signal=11)),
    "a preemption with its reason": preempted(exit_signal=15, exit_reason="Preempted by an owner's job"),
    "a preemption as a plain failure": preempted(exit_code=143),
    "a hold for a refused submission": held(
        "Job violates QOS policy (size and/or time limits)", runs=[], slurm_jobs={}
    ),
    "a hold for a cancel": held("Cancelled by an admin", slurm_jobs={"7": SlurmJob("CANCELLED")}),
    "a rerun after a release": after(SlurmJob("CANCELLED"), releases=1),
    "a rerun after the soak's own hold": after(SlurmJob("CANCELLED", 15, True), releases=1, own_holds=1),
    "a requeue by Slurm": job(runs=[Run("7", False), Run("7", True, restart=1)]),
    "a second Slurm job that ran nothing": job(slurm_jobs={"6": SlurmJob("FAILED"), "7": DONE}),
    "a removal": job(report=Report(REMOVED), was_removed=True, slurm_jobs={"7": SlurmJob("CANCELLED", 0, True)}),
}
OFFENDERS = {
    "lost": {
        "no record": job(report=None),
        "stuck": job(report=Report(RUNNING, "7", in_queue=True)),
        "vanished": job(report=Report(REMOVED)),
        "held though it succeeded": held("Outcome unknown"),
        "cancelled for nothing": after(SlurmJob("CANCELLED", 15, True), releases=1),
    },
    "duplicated": {
        "in two Slurm jobs": after(DONE, finished=True),
        "in one": job(runs=[Run("7", True), Run("7", True)]),
    },
    "orphaned": {
        "removed": job(report=Report(REMOVED, "7"), was_removed=True, slurm_jobs={"7": SlurmJob("RUNNING")}),
        "a twin": job(slurm_jobs={"6": SlurmJob("PENDING"), "7": DONE}),
    },
    "misreported": {
        "preempted, as a success": preempted(exit_code=0),
        "preempted, for another reason": preempted(exit_signal=15, exit_reason="Killed by signal 15"),
        "a failure as a success": job(payload=Payload(1, value=3)),
        "a success as a failure": job(report=Report(COMPLETED, "7", 1)),
        "a signal as an exit code": job(payload=CRASHES, report=Report(COMPLETED, "7", 139)),
        "no output": job(outputs=("7", "")),
        "another run's output": job(outputs=("6", "6")),
        "too early": job(report=Report(COMPLETED, "8", 0), runs=[]),
        "an invented end": job(report=Report(COMPLETED, "7", 0, exit_reason="Lost to a node failure")),
        "an invented hold": job(hold_reasons=["Cancelled by an admin"], releases=1),
    },
}


@pytest.mark.parametrize("name", FAIR)
def test_what_is_no_offence(name):
    assert offences([FAIR[name]]) == []


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in KINDS for name in OFFENDERS[kind]])
def test_an_offender_counts_once(kind, name):
    assert counts(offences([GOOD, OFFENDERS[kind][name]])) == dict.fromkeys(KINDS, 0) | {kind: 1}


def test_a_seed_decides_the_plan():
    rounds = plan(1, 100, ["one", "other"], 3)
    assert rounds == plan(1, 100, ["one", "other"], 3) != plan(2, 100, ["one", "other"], 3)
    assert [payload.number for each in rounds for payload in each.payloads] == list(range(100))
    assert sorted(each.fault for each in rounds) == 3 * ["one"] + 3 * ["other"]
