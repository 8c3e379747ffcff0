"""Jobs on a node whose Slurm tracks and confines them with cgroups, as at a real site."""

import signal
import time
from datetime import datetime, timedelta

import pytest

from tests.support import ads, guests, site, slurm
from tests.support.gridmanager import COMPLETED, HELD
from tests.support.guests import awaiting, raising

pytestmark = pytest.mark.site("slurm", guests=True, shared=True, timeout=600)

# It keeps what it reads until it meets the end of a line.
EXHAUST_MEMORY = "tail /dev/zero"
# The kernel kills again while its first victim is slow to go. The sleepers are then next, and not the payload.
LOSE_A_CHILD = f"for _ in 1 2 3 4; do choom -n 500 sleep 600 & done; choom -n 1000 {EXHAUST_MEMORY}"
GRACE = timedelta(minutes=10)


@pytest.fixture(autouse=True)
def idle_node():
    # No test waits this out, and no busy machine does.
    site.run("scontrol", "update", "PartitionName=backfill", f"GraceTime={GRACE.seconds}")
    yield
    site.sh("squeue -h -o %i | xargs -r scancel --signal=KILL")
    site.wait(lambda: not site.sh("squeue -h"), "the jobs to go")


def time_of(job, name):
    return datetime.fromisoformat(slurm.field(job, name))


def test_a_job_can_open_only_its_own_gpus(gahp):
    # The devices have no driver, so to open one that is allowed fails too, but for another reason.
    report = "for n in 0 1; do cat /dev/nvidia$n 2>&1 | grep -q 'not permitted' || echo $n; done"
    both = f"{report}; echo visible=$CUDA_VISIBLE_DEVICES; {raising('gpu')}$SLURM_JOB_ID; {awaiting('gpus-seen')}"
    first, second, without = ads.job_ad(both, GPUNumber=1), ads.job_ad(both, GPUNumber=1), ads.job_ad(both)
    jobs = [gahp.submit(ad) for ad in (first, second, without)]
    for job in jobs:
        guests.await_flag(f"gpu{slurm.job_id(job)}")
    guests.raise_flag("gpus-seen")

    assert [gahp.final_status(job)["ExitCode"] for job in jobs] == [0, 0, 0]
    # CUDA numbers the devices that a job can see from 0.
    assert sorted(map(ads.output, (first, second))) == ["0\nvisible=0\n", "1\nvisible=0\n"]
    assert ads.output(without) == "visible=\n"


def test_preemption_reaches_the_payload_as_the_grace_time_starts(gahp):
    on_term = f"trap 'echo TERM >>state; {raising('warned')}' TERM"
    ad = ads.job_ad(f"{on_term}; {raising('listening')}; {awaiting('leave')}", BatchRuntime=3600)
    job = gahp.submit(ad)
    guests.await_flag("listening")
    owner = slurm.claim_nodes(guests.NODE)
    guests.await_flag("warned")
    assert (slurm.field(job, "State"), slurm.field(owner, "State")) == ("RUNNING", "PENDING")
    assert time_of(job, "EndTime") - time_of(job, "PreemptTime") == GRACE

    guests.raise_flag("leave")
    assert "Preempted" in gahp.final_status(job)["ExitReason"]
    assert ads.output(ad, "state") == "TERM\n"
    slurm.await_state(owner, "RUNNING")


@pytest.mark.parametrize("start", ["bash", "setsid bash"], ids=["same_group", "own_session"])
def test_a_child_has_the_grace_time_when_its_wrapper_dies(gahp, start):
    ready, warned, saved = (f"{start[0]}-{event}" for event in ("ready", "warned", "saved"))
    child = f"""
        save() {{ {raising(warned)}; {awaiting(saved)}; echo saved >state; exit; }}
        trap save TERM
        {raising(ready)}; {awaiting("never")}"""
    ad = ads.job_ad(f"{start} child.sh; echo not reached", files={"child.sh": child}, TransferInput="child.sh")
    job = gahp.submit(ad)
    guests.await_flag(ready)
    owner = slurm.claim_nodes(guests.NODE)
    guests.await_flag(warned)
    time.sleep(5)  # the time that the child takes to save
    assert slurm.field(job, "State") == "RUNNING"

    guests.raise_flag(saved)
    assert "Preempted" in gahp.final_status(job)["ExitReason"]
    assert (ads.output(ad, "state"), ads.output(ad)) == ("saved\n", "")
    slurm.await_state(owner, "RUNNING")


def test_a_child_can_save_when_the_time_limit_ends_its_wrapper(gahp):
    child = f"trap 'sleep 1; echo saved >state; exit' TERM; {raising('timed')}; {awaiting('never')}"
    ad = ads.job_ad("bash child.sh; true", files={"child.sh": child}, TransferInput="child.sh", BatchRuntime=3600)
    job = gahp.submit(ad)
    guests.await_flag("timed")
    slurm.update(job, "EndTime=now+1")
    assert "time limit" in gahp.final_status(job)["ExitReason"]
    assert ads.output(ad, "state") == "saved\n"


def test_a_daemon_that_the_payload_leaves_behind_does_not_keep_the_node(gahp):
    assert gahp.run(ads.job_ad("setsid --fork sleep 7654; exit 3"))["ExitCode"] == 3
    site.wait(lambda: not guests.on_node("pgrep -u pilot", check=False), "the daemon to be killed")


def test_a_batch_script_that_is_killed_for_memory_is_no_success(gahp):
    """A full tmpfs brings this about too, but then the kernel can go on to kill slurmstepd, and Slurm sees no end."""
    ad = ads.job_ad(f"choom -n 1000 -p $PPID; {EXHAUST_MEMORY}; exit 0")
    status = gahp.final_status(gahp.submit(ad), seconds=400)
    assert (status["JobStatus"], status["ExitBySignal"]) == (COMPLETED, True), status
    assert "out of memory" in status["ExitReason"]


def test_a_payload_that_is_killed_for_memory_is_told_so(gahp):
    status = gahp.run(ads.job_ad(f"exec {EXHAUST_MEMORY}"))
    assert (status["JobStatus"], status["ExitSignal"]) == (COMPLETED, signal.SIGKILL), status
    assert "out of memory" in status["ExitReason"]


@pytest.mark.parametrize("code", [0, 3])
def test_a_payload_that_outlives_a_kill_for_memory_keeps_its_own_end(gahp, code):
    ad = ads.job_ad(f"{LOSE_A_CHILD}; echo $?; exit {code}")
    job = gahp.submit(ad)
    status = gahp.final_status(job)
    slurm.await_state(job, "OUT_OF_MEMORY")
    assert (status["JobStatus"], status["ExitBySignal"], status.get("ExitCode")) == (COMPLETED, False, code), status
    assert "killed for lack of memory" in status["ExitReason"]
    assert ads.output(ad) == "137\n"


def test_what_stops_a_job_later_is_not_called_out_of_memory(gahp):
    def survivor(name, **attributes):
        job = gahp.submit(ads.job_ad(f"{LOSE_A_CHILD}; {raising(name)}; {awaiting('never')}", **attributes))
        guests.await_flag(name)
        return job

    cancelled, preempted = survivor("to-cancel"), survivor("to-preempt")
    site.run("scancel", slurm.job_id(cancelled))
    slurm.await_end(cancelled)
    slurm.claim_nodes(guests.NODE)

    status = gahp.final_status(preempted)
    assert (status["JobStatus"], status["ExitReason"].startswith("Preempted")) == (COMPLETED, True), status
    status = gahp.final_status(cancelled)
    assert status["JobStatus"] == HELD, status
    assert status["HoldReason"].startswith("Cancelled in Slurm")
