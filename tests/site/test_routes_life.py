"""A pilot's holds, releases and time limit on a CE, whose own policies and JobRouter have views on all three."""

import time
from pathlib import Path

import pytest

from tests.support import ce, condor, factory, routes, site, slurm

pytestmark = [pytest.mark.both_suites, pytest.mark.site("slurm", shared=True, timeout=600)]

CE = ce.SCHEDD
HOUR = 3600
RUNS = Path("/home/pilot/runs")
AT_REST = 'JobStatus == 5 && Managed =!= "External"'


@pytest.fixture(scope="module", autouse=True)
def ce_and_factory():
    routes.start_schedd("ce", "BACKFILL_MAX_IDLE_JOBS = 3")
    factory.start()
    site.make_folder(RUNS, "pilot")


def payload(name, first_run):
    """Counts its runs. The second lasts long enough for the CE to see it, and succeeds."""
    return f"echo >>{RUNS / name}\nif (($(wc -l <{RUNS / name}) == 1)); then {first_run}; fi\nsleep 10; echo again"


def runs(name):
    return len((RUNS / name).read_text())


def slurm_id(job):
    return slurm.job_id(CE.gahp_id(CE.routed_id(job)))


def edit_copy(job, name, value):
    """The router passes the change on to the job."""
    CE.run("condor_qedit", CE.routed_id(job), name, value)


def test_a_released_pilot_runs_again_whoever_held_and_released_it():
    cancelled = factory.send(payload("cancelled", "sleep 600"))
    paused = factory.send(payload("paused", "sleep 600"))
    failed = factory.spool(payload("failed", "sleep 10; exit 1"))
    local = CE.submit(payload("local", "sleep 600"))
    on_the_ce = [factory.ce_job(cancelled), factory.ce_job(paused), failed, local]
    for job in on_the_ce:
        CE.await_ad(job, "NumJobStarts == 1")
    site.wait(lambda: len(list(RUNS.iterdir())) == len(on_the_ce), "the payloads to start")

    edit_copy(on_the_ce[1], "ShadowBday", int(time.time()) - HOUR)
    CE.await_ad(on_the_ce[1], f"time() - ShadowBday >= {HOUR}")
    site.run("condor_hold", paused, user=factory.USER)
    site.run("scancel", slurm_id(on_the_ce[0]), slurm_id(local))
    assert "Release the job" in condor.await_ad(cancelled, AT_REST)["HoldReason"]
    condor.await_ad(paused, AT_REST)
    for job in on_the_ce:
        CE.await_ad(job, AT_REST)
    site.wait(lambda: not CE.queue("JobUniverse == 9"), "the held pilots' copies to go")
    assert [runs(path.name) for path in RUNS.iterdir()] == [1] * len(on_the_ce)

    site.run("condor_release", cancelled, paused, user=factory.USER)
    factory.ask_ce("condor_release", failed)
    CE.run("condor_release", local)
    ends = [condor.await_history(cancelled, 240), condor.await_history(paused), CE.collect(local)]
    ends.append(CE.await_status(failed, condor.COMPLETED))
    factory.fetch(failed)
    assert [(ad["JobStatus"], ad["ExitCode"], ad["NumJobStarts"]) for ad in ends] == [(condor.COMPLETED, 0, 2)] * 4
    assert all(ad["RemoteWallClockTime"] < HOUR for ad in ends)
    assert [(pilot.folder / "out").read_text() for pilot in (cancelled, paused, failed, local)] == ["again\n"] * 4
    assert [runs(path.name) for path in RUNS.iterdir()] == [2] * len(on_the_ce)


def test_pilots_that_their_own_policy_holds_leave_the_idle_cap_to_others():
    preempted = factory.spool(payload("preempted", "echo begun; sleep 600"), "+WantWholeNode = true")
    site.wait((RUNS / "preempted").exists, "the payload to start", 120)
    slurm.claim_nodes(slurm.field(slurm_id(preempted), "NodeList"), seconds=1)
    failing = {name: factory.spool(payload(name, "echo begun; exit 1")) for name in "abcd"}
    CE.await_status(factory.spool("true"), condor.COMPLETED, seconds=240)

    for name, pilot in {"preempted": preempted, **failing}.items():
        held = CE.await_ad(pilot, AT_REST)
        assert (held["HoldReasonCode"], held["HoldReasonSubCode"], runs(name)) == (3, 55, 1)
        factory.fetch(pilot)
        assert (pilot.folder / "out").read_text() == "begun\n"
    assert CE.ad(preempted)["ExitReason"].startswith("Preempted")


def test_the_ce_removes_only_a_pilot_that_restarts_unasked_or_is_a_day_past_its_limit():
    hours_run = {"+maxWallTime = 60": 24, "+BatchRuntime = 60": 23, '+JobFlavour = "nextweek"': 7 * 24 + 23}
    late = {CE.submit("sleep 600", limit): hours for limit, hours in hours_run.items()}
    lost, requeued = (CE.submit("sleep 600", "+maxWallTime = 60") for _ in range(2))
    for job, hours in {**late, lost: 26}.items():
        CE.await_status(job, condor.RUNNING)
        edit_copy(job, "JobCurrentStartDate", int(time.time()) - hours * HOUR)
    CE.await_status(requeued, condor.RUNNING)
    slurm.update(slurm_id(requeued), "Requeue=1")
    site.run("scontrol", "requeue", slurm_id(requeued))

    assert [CE.await_history(job)["JobStatus"] for job in (lost, requeued)] == [condor.REMOVED] * 2
    assert [CE.ad(job)["JobStatus"] for job in late] == [condor.RUNNING] * len(late)
