"""A job that saves a checkpoint goes on from it: under each way that Slurm stops a job, and through a CE."""

from pathlib import Path

import pytest

from tests.support import ads, ce, condor, factory, faults, routes, site, slurm
from tests.support.gridmanager import COMPLETED, HELD, IDLE

BY_CODE = {"SuccessCheckpointExitCode": 85, "TransferCheckpoint": "state"}
BURN_CPU = "for ((i = 0; i < 300000; i++)); do :; done"


def payload(name="TERM", code=85, first="", ready="/dev/null"):
    """Works until it is told to stop, and finishes in its next run."""
    return f"""
        if [[ -e state ]]; then echo "from $(<state)"; sleep 8; echo done >result; exit; fi
        {first}
        trap 'echo "$SLURMD_NODENAME" >state; exit {code}' {name}
        echo ready | tee {ready}; while :; do sleep 1 & wait; done"""


def start(gahp, ad):
    job = gahp.submit(ad)
    site.wait(lambda: "ready" in ads.output(ad), "the payload to start")
    return job


def see_requeued(gahp, job):
    assert gahp.await_status(job, IDLE, COMPLETED, HELD, seconds=200)["JobStatus"] == IDLE
    slurm.hurry_requeued(job)


@pytest.mark.suites("bookworm", "trixie", "forky")
@pytest.mark.site("slurm", "dbd")
@pytest.mark.parametrize("mode", ["CANCEL", "REQUEUE"])
def test_it_goes_on_after_preemption_on_another_node(mode, gahp):
    site.sh(f"sed -i s/PreemptMode=CANCEL/PreemptMode={mode}/ /etc/slurm/*.conf")
    slurm.configure()
    ad = ads.job_ad(payload(first=BURN_CPU), TransferOutput="result", **BY_CODE)
    job = start(gahp, ad)
    node = slurm.field(job, "NodeList")
    slurm.claim_nodes(node)
    slurm.await_state(job, "PREEMPTED", "PENDING")
    see_requeued(gahp, job)
    status = gahp.final_status(job, seconds=200)
    assert (status["ExitCode"], status["NumRestarts"], status["WorkerNode"] != node) == (0, 1, True)
    assert status["RemoteUserCpu"] > 0.1
    assert (ads.output(ad), ads.output(ad, "result")) == (f"ready\nfrom {node}\n", "done\n")
    assert faults.leftovers(ad) == []


@pytest.mark.both_suites
@pytest.mark.site("slurm", timeout=600)
def test_it_goes_on_after_a_gap_with_its_full_time(gahp):
    reservation = ["starttime=now+170", "duration=600", "nodes=ALL", "flags=maint", "users=hpc"]
    site.run("scontrol", "create", "reservation", "reservationname=works", *reservation)
    ad = ads.job_ad(payload(), BatchRuntime=3600, BatchRuntimeMin=60, **BY_CODE)
    job = start(gahp, ad)
    assert slurm.seconds(slurm.field(job, "TimeLimit")) <= 180
    site.wait(lambda: slurm.field(job, "State") == "FAILED", "the job to stop itself", 200)
    site.run("scontrol", "delete", "reservationname=works")
    assert gahp.await_status(job, IDLE, COMPLETED, HELD, seconds=200)["JobStatus"] == IDLE
    # Only a pending job can get more time, and hurrying it takes away the two minutes that the GAHP has for that.
    site.wait(lambda: slurm.seconds(slurm.field(job, "TimeLimit")) == 3600, "the job to get its full time back")
    slurm.hurry_requeued(job)
    assert gahp.final_status(job, seconds=200)["ExitCode"] == 0


@pytest.mark.site("slurm")
def test_a_full_disk_costs_a_run_and_not_the_checkpoint(gahp):
    scratch = Path("/tmp/scratch")
    faults.small_disk(scratch)
    faults.configure(f'blah_wn_temporary_home_dir = "{scratch}"')
    script = """
        [[ -e state ]] || { echo whole >state; exit 85; }
        [[ -e ~/filled ]] && { cat state; exit; }
        touch ~/filled; trap 'head -c 9M /dev/zero >state; exit 85' TERM
        echo ready; while :; do sleep 1 & wait; done"""
    ad = ads.job_ad(script, TransferOutput="", **BY_CODE)
    job = start(gahp, ad)
    slurm.claim_nodes(slurm.field(job, "NodeList"))
    slurm.await_state(job, "PREEMPTED")
    see_requeued(gahp, job)
    assert (gahp.final_status(job, seconds=200)["ExitCode"], ads.output(ad)) == (0, "ready\nwhole\n")


@pytest.mark.site("slurm")
def test_what_is_not_resumed(gahp):
    stuck = gahp.submit(ads.job_ad("echo same >state; exit 85", BatchExtraSubmitArgs="-w n2", **BY_CODE))
    cancelled = start(gahp, ads.job_ad(payload(), BatchExtraSubmitArgs="-w n2", **BY_CODE))
    site.run("scancel", slurm.job_id(cancelled))
    wishes = {}, {"WhenToTransferOutput": "ON_EXIT_OR_EVICT", "TransferOutput": ""}
    pilots = [start(gahp, ads.job_ad(payload(), BatchExtraSubmitArgs="-w n1", **wish)) for wish in wishes]
    slurm.claim_nodes("n1")
    site.wait(lambda: gahp.status(stuck) and slurm.field(stuck, "RestartCnt") == "1", "the requeue after a first save")
    slurm.hurry_requeued(stuck)
    assert "making no progress" in gahp.final_status(stuck)["HoldReason"]
    assert "Cancelled in Slurm" in gahp.final_status(cancelled)["HoldReason"]
    assert [gahp.final_status(job)["ExitReason"][:9] for job in pilots] == ["Preempted"] * 2
    assert slurm.jobs("pending,running") == []


@pytest.mark.both_suites
@pytest.mark.site("slurm", timeout=600)
def test_through_a_ce_it_is_one_job_that_ends_once():
    schedd = routes.start_schedd("ce")
    factory.start()
    marks = site.make_folder("/home/pilot/marks", "pilot")
    by_code = ["checkpoint_exit_code = 85", "transfer_checkpoint_files = state", "transfer_output_files = result"]
    on_eviction = ["when_to_transfer_output = ON_EXIT_OR_EVICT", "kill_sig = SIGUSR1"]
    by_condor_c = ["+SuccessCheckpointExitCode = 85", '+TransferCheckpoint = "state"']
    sent = factory.send(payload(ready=marks / "sent"), *by_condor_c)
    spooled = schedd.submit(payload(ready=marks / "spooled"), *by_code)
    evicted = schedd.submit(payload("USR1", 0, ready=marks / "evicted"), *on_eviction)
    held = schedd.submit(payload(ready=marks / "held"), *by_code)
    on_the_ce = [factory.ce_job(sent), spooled, evicted, held]
    for job in on_the_ce:
        schedd.await_status(job, condor.RUNNING)
    site.wait(lambda: len(list(marks.iterdir())) == len(on_the_ce), "the payloads to start")

    in_slurm = [schedd.gahp_id(schedd.routed_id(job)) for job in on_the_ce]
    schedd.run("condor_hold", held)
    slurm.await_end(in_slurm.pop())
    owner = slurm.claim_nodes()
    for job in on_the_ce[:-1]:
        schedd.await_status(job, condor.IDLE)
    schedd.await_ad(held, 'Managed =!= "External"')
    site.run("scancel", owner)
    schedd.run("condor_release", held)
    for job in in_slurm:
        slurm.hurry_requeued(job)

    ends = [condor.await_history(sent, 240), *map(schedd.collect, on_the_ce[1:])]
    assert [(ad["JobStatus"], ad["ExitCode"]) for ad in ends] == [(condor.COMPLETED, 0)] * 4
    for job in sent, *on_the_ce[1:]:
        assert (job.folder / "out").read_text().startswith("ready\nfrom n")
        assert (job.folder / "result").read_text() == "done\n"
    runs = site.sh(f"blahp-py trace {slurm.job_id(in_slurm[1])}")
    assert "kept by a checkpoint" in runs
    assert not list(Path(ce.SCHEDD.spool).rglob(".blahp-checkpoint-*"))
