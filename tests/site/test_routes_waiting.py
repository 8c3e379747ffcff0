"""Pilots that wait behind the idle cap."""

import pytest

from tests.support import condor, routes, site, slurm

pytestmark = pytest.mark.both_suites


def test_the_idle_cap_keeps_slurms_queue_short_and_a_ce_lets_the_rest_wait():
    routes.start_schedd("ce", "BACKFILL_MAX_IDLE_JOBS = 2")
    owner = slurm.claim_nodes()
    slurm.await_state(owner, "RUNNING")
    jobs = [condor.submit("sleep 600", '+JobFlavour = "nextweek"', spool=False) for _ in range(4)]
    site.wait(lambda: len(slurm.jobs("pending")) == 2, "two pilots in Slurm's queue")

    patient, overdue = condor.queue("JobUniverse == 5 && RoutedToJobId is undefined")[-2:]
    for ad, hours in [(patient, 1), (overdue, 25)]:
        site.run("condor_qedit", ad["ClusterId"], "EnteredCurrentStatus", ad["QDate"] - hours * 3600)
    condor.await_status(f"{overdue['ClusterId']}.0", condor.HELD)
    assert condor.ad(f"{patient['ClusterId']}.0")["JobStatus"] == condor.IDLE
    assert len(condor.queue("JobUniverse == 9")) == 2

    site.run("scancel", owner)
    site.wait(lambda: len(slurm.jobs("running")) == len(jobs) - 1, "the waiting pilot to follow")
    assert site.sh("condor_config_val ROUTED_JOB_MAX_TIME") == "10080"


def test_a_job_that_slurm_refuses_stays_held_and_frees_its_place():
    routes.start_schedd("plain", "BACKFILL_MAX_IDLE_JOBS = 1", "BACKFILL_HELD_COPY_SECONDS = 8")
    too_large = condor.submit("sleep 600", "+maxMemory = 40000", spool=False)
    reason = condor.await_status(too_large, condor.HELD)["HoldReason"]
    assert "Memory specification can not be satisfied" in reason

    condor.await_status(condor.submit("sleep 600"), condor.RUNNING)
    assert condor.await_ad(too_large, 'JobStatus == 5 && Managed =!= "External"')["HoldReason"] == reason

    site.run("condor_qedit", too_large, "maxMemory", "100", user="pilot")
    site.run("condor_release", too_large, user="pilot")
    condor.await_status(too_large, condor.RUNNING)
