"""A CE with none of our routes. What holds here for the stand-in must hold for a real CE too."""

import time

import pytest

from tests.support import ce, condor, credentials, factory, routes, site, slurm

pytestmark = [pytest.mark.both_suites, pytest.mark.site("slurm", shared=True)]

CE = ce.SCHEDD


@pytest.fixture(scope="module", autouse=True)
def stock_ce():
    ce.install()
    timers = ["SCHEDD_INTERVAL", "PERIODIC_EXPR_INTERVAL", "JOB_ROUTER_POLLING_PERIOD"]
    timers += ["GRIDMANAGER_JOB_PROBE_INTERVAL", "GRIDMANAGER_CONTACT_SCHEDD_DELAY"]
    CE.configure(f"SLURM_GAHP = {site.GAHP}", *(f"{timer} = 2" for timer in timers))
    ce.start()
    factory.start()


def test_the_stock_route_reads_the_ces_own_attributes_and_has_defaults():
    sized = factory.send("sleep 600", "+xcount = 2", "+maxMemory = 300", "+maxWallTime = 9", '+queue = "backfill"')
    plain = factory.spool("sleep 600", "request_cpus = 4", "request_memory = 100")
    names = ["NodeNumber", "SMPGranularity", "RequestMemory", "BatchRuntime", "Queue"]
    for job, expected in [(factory.ce_job(sized), [2, 2, 300, 540, "backfill"]), (plain, [1, 1, 2000, 259200, None])]:
        copy = CE.routed_id(job)
        sent = routes.submit_ad(CE, copy)
        assert list(routes.pick(sent, names).values()) == expected
        assert "CondorCE == 1" in sent["cerequirements"]
        assert f"CONDORCE_COLLECTOR_HOST={ce.POOL}" in sent["environment"]
        routed = CE.ad(copy)
        assert (routed["Owner"], routed["orig_AuthTokenIssuer"]) == ("pilot", credentials.ISSUER)


def test_it_removes_a_job_at_its_time_limit_or_second_start_but_holds_none_for_want_of_a_route():
    unrouted = CE.submit("true", "hold = true", spool=False)
    CE.run("condor_qedit", unrouted, "Managed", '"ScheddDone"')
    CE.run("condor_release", unrouted)
    CE.run("condor_qedit", unrouted, "EnteredCurrentStatus", int(time.time()) - 3600)

    late, restarted = (CE.submit("sleep 600", "+maxWallTime = 60") for _ in range(2))
    for job in late, restarted:
        CE.await_status(job, condor.RUNNING)
    CE.run("condor_qedit", CE.routed_id(late), "JobCurrentStartDate", int(time.time()) - 3601)
    CE.run("condor_qedit", CE.routed_id(restarted), "NumJobStarts", 2)
    for job in late, restarted:
        assert CE.await_history(job)["JobStatus"] == condor.REMOVED
    assert CE.ad(unrouted)["JobStatus"] == condor.IDLE


def test_a_release_does_not_reach_a_held_copy():
    job = CE.submit("sleep 600")
    CE.await_status(job, condor.RUNNING)
    site.run("scancel", slurm.job_id(CE.gahp_id(CE.routed_id(job))))
    CE.await_status(job, condor.HELD)
    CE.run("condor_release", job)
    CE.await_ad(job, "JobStatus == 5 && NumSystemHolds == 2")
