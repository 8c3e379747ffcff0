"""Pilots that wait behind the idle cap."""

import pytest

from tests.support import condor, routes, site, slurm

pytestmark = pytest.mark.both_suites

# The CE's own does not parse, so far.
MENDED_HOLD_POLICY = "SYSTEM_PERIODIC_HOLD = $(HOLD_CLAUSE_2)"


def test_the_idle_cap_keeps_slurms_queue_short_and_a_ce_lets_the_rest_wait():
    schedd = routes.start_schedd("ce", "BACKFILL_MAX_IDLE_JOBS = 2", MENDED_HOLD_POLICY)
    owner = slurm.claim_nodes()
    slurm.await_state(owner, "RUNNING")
    jobs = [schedd.submit("sleep 600", '+JobFlavour = "nextweek"', spool=False) for _ in range(4)]
    site.wait(lambda: len(slurm.jobs("pending")) == 2, "two pilots in Slurm's queue")

    patient, overdue = schedd.queue("JobUniverse == 5 && RoutedToJobId is undefined")[-2:]
    for ad, hours in [(patient, 1), (overdue, 25)]:
        schedd.run("condor_qedit", ad["ClusterId"], "EnteredCurrentStatus", ad["QDate"] - hours * 3600)
    schedd.await_status(f"{overdue['ClusterId']}.0", condor.HELD)
    assert schedd.ad(f"{patient['ClusterId']}.0")["JobStatus"] == condor.IDLE
    assert len(schedd.queue("JobUniverse == 9")) == 2

    site.run("scancel", owner)
    site.wait(lambda: len(slurm.jobs("running")) == len(jobs) - 1, "the waiting pilot to follow")


def test_a_job_that_slurm_refuses_stays_held_and_frees_its_place():
    schedd = routes.start_schedd("plain", "BACKFILL_MAX_IDLE_JOBS = 1")
    too_large = schedd.submit("sleep 600", "+maxMemory = 40000", "+Nonessential = true", spool=False)
    reason = schedd.await_status(too_large, condor.HELD)["HoldReason"]
    assert "Memory specification can not be satisfied" in reason

    schedd.await_status(schedd.submit("sleep 600"), condor.RUNNING)
    assert schedd.await_ad(too_large, 'JobStatus == 5 && Managed =!= "External"')["HoldReason"] == reason

    schedd.run("condor_qedit", too_large, "maxMemory", "100", user="pilot")
    schedd.run("condor_release", too_large, user="pilot")
    schedd.await_status(too_large, condor.RUNNING)
