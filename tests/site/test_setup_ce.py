"""The set-up page on a CE, and then a factory's pilots, with no timer of the CE or of Slurm but those that we ship."""

from pathlib import Path

import pytest

from tests.support import ce, condor, factory, setup_page, site, slurm

CE = ce.SCHEDD
SIGNS = Path("/home/pilot/signs")
PATIENCE = 400
# A second of CPU time, by the process's own clock, so that load changes nothing.
WORK = "python3 -c 'import time\nwhile time.process_time() < 1: sum(range(100_000))'\necho worked\n"
WAIT = "while :; do sleep 600 & wait; done"
# It needs longer than KillWait to save, so only the partition's grace time lets it.
SAVING = f"trap 'sleep 45; echo saved >checkpoint; exit 0' TERM\n{WORK}touch {SIGNS}/$SIGN\n{WAIT}"
PUNCTUAL = f"trap 'echo warned; exit 0' TERM\n{WORK}{WAIT}"
# Only SIGKILL ends it, KillWait after Slurm has noticed its time limit.
STUBBORN = f"trap 'echo warned' TERM\n{WORK}{WAIT}"
STOPS_ONCE = f"[[ -e {SIGNS}/once ]] || {{ touch {SIGNS}/once; sleep 600; }}\necho again"


def slurm_job(ce_job):
    return CE.gahp_id(CE.routed_id(ce_job))


def await_signs(*names):
    site.wait(lambda: all((SIGNS / name).exists() for name in names), f"the pilots {names} to run", 200)


def returned(pilot, name="out"):
    return (pilot.folder / name).read_text()


def assert_billed(ad, in_slurm):
    elapsed = int(slurm.accounting(in_slurm, "ElapsedRaw")["ElapsedRaw"])
    assert ad["RemoteWallClockTime"] == pytest.approx(elapsed, abs=10)
    assert ad["RemoteUserCpu"] + ad["RemoteSysCpu"] >= 0.9


@pytest.mark.both_suites
@pytest.mark.site(timeout=900, stock_timers=True)
def test_a_factorys_pilots_run_are_preempted_reach_their_time_limit_and_return_their_output():
    setup_page.take_away_our_files()
    ce.install()
    ce.start()
    setup_page.follow()
    factory.start()
    site.make_folder(SIGNS, "pilot")

    punctual = factory.send(PUNCTUAL, "+maxWallTime = 1")
    stubborn = factory.send(STUBBORN, "+maxWallTime = 1")
    preempted = factory.send(SAVING, "+WantWholeNode = true", "environment = SIGN=sent")
    finishing = factory.send("pwd >where; echo $BLAHP_CORES $BLAHP_MEMORY_MB", "+xcount = 2", "+maxMemory = 3000")
    cancelled = factory.send(STOPS_ONCE)
    spooled = factory.spool("echo $BLAHP_CORES $BLAHP_MEMORY_MB", "+WantWholeNode = true")
    spooled_preempted = factory.spool(SAVING, "+xcount = 8", "environment = SIGN=spooled")

    await_signs("sent", "spooled", "once")
    victims = {preempted: slurm_job(factory.ce_job(preempted)), spooled_preempted: slurm_job(spooled_preempted)}
    owner = slurm.claim_nodes(*(slurm.field(job, "NodeList") for job in victims.values()))
    CE.await_status(factory.ce_job(cancelled), condor.RUNNING)
    site.run("scancel", slurm.job_id(slurm_job(factory.ce_job(cancelled))))
    condor.await_ad(cancelled, 'JobStatus == 5 && Managed =!= "External"')
    CE.await_ad(factory.ce_job(cancelled), 'Managed =!= "External"')
    site.run("condor_release", cancelled, user=factory.USER)

    assert condor.await_history(finishing, PATIENCE)["ExitCode"] == 0
    assert returned(finishing) == "2 3000\n"
    assert not returned(finishing, "where").startswith(str(CE.spool))

    assert CE.await_status(spooled, condor.COMPLETED, seconds=PATIENCE)["ExitCode"] == 0
    factory.fetch(spooled)
    assert returned(spooled) == "8 32000\n"

    end = condor.await_history(preempted, PATIENCE)
    assert (end["JobStatus"], end["ExitBySignal"]) == (condor.COMPLETED, True)
    assert end["ExitReason"].startswith("Preempted")
    assert (returned(preempted), returned(preempted, "checkpoint")) == ("worked\n", "saved\n")
    assert_billed(CE.ad(factory.ce_job(preempted)), victims[preempted])

    held = CE.await_ad(spooled_preempted, 'JobStatus == 5 && Managed =!= "External"', PATIENCE)
    assert held["HoldReasonSubCode"] == 55
    factory.fetch(spooled_preempted)
    assert returned(spooled_preempted, "checkpoint") == "saved\n"
    assert_billed(held, victims[spooled_preempted])
    slurm.await_state(owner, "RUNNING")

    for pilot in punctual, stubborn:
        end = condor.await_history(pilot, PATIENCE)
        assert (end["JobStatus"], end["ExitBySignal"]) == (condor.COMPLETED, True)
        assert end["ExitReason"].startswith("Stopped at its time limit")
        assert returned(pilot).startswith("worked\nwarned\n")
    # Not the other: without cgroups, Slurm 24.11 itself loses the CPU time of what it kills.
    assert_billed(CE.ad(factory.ce_job(punctual)), slurm_job(factory.ce_job(punctual)))

    assert condor.await_history(cancelled, PATIENCE)["ExitCode"] == 0
    assert returned(cancelled) == "again\n"
