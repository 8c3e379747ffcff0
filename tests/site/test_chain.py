"""Pilots through the real schedd, JobRouter, gridmanager, gateway and Slurm, as their submitter and a biller see it."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.support import condor, site, slurm

pytestmark = [pytest.mark.both_suites, pytest.mark.site("syslog", "dbd", "slurm", "condor")]

RELEASE = Path("/tmp/release")
AWAIT_RELEASE = f"until [[ -e {RELEASE} ]]; do sleep 0.5 & wait; done"
# A second of CPU time, by the process's own clock, so that load changes nothing.
BURN = """python3 -c '
import time
while time.process_time() < 1:
    sum(range(100_000))'"""
# Far enough above the tolerance that a doubled or a lost wall time shows.
LONG_SECONDS, TOLERANCE_SECONDS = 8, 2


def slurm_job(pilot):
    return condor.gahp_id(condor.routed_id(pilot))


def await_long_run(*pilots):
    for pilot in pilots:
        condor.await_ad(pilot, f"JobStatus == 2 && time() - JobCurrentStartDate >= {LONG_SECONDS}")


def assert_billed_as_in_slurm(pilot, cores):
    """Holds the history of the CE job, and of its routed copy, against `sacct`. Returns the first."""
    bill = condor.collect(pilot)
    used = slurm.accounting(slurm_job(pilot), "ElapsedRaw", "UserCPU", "SystemCPU", "AllocCPUS")
    for ad in bill, condor.await_history(condor.routed_id(pilot)):
        assert ad["RemoteWallClockTime"] == pytest.approx(int(used["ElapsedRaw"]), abs=TOLERANCE_SECONDS)
        assert ad["RemoteUserCpu"] == pytest.approx(slurm.seconds(used["UserCPU"]), abs=0.6)
        assert ad["RemoteSysCpu"] == pytest.approx(slurm.seconds(used["SystemCPU"]), abs=0.6)
        assert ad["CpusProvisioned"] == int(used["AllocCPUS"]) == cores
    assert bill["RemoteWallClockTime"] >= LONG_SECONDS - TOLERANCE_SECONDS
    assert bill["RemoteUserCpu"] + bill["RemoteSysCpu"] >= 0.9
    return bill


def test_output_and_exit_status_reach_the_submitter_and_syslog_maps_the_job():
    failing = condor.submit(
        'cat in.txt; echo "$1" >&2; echo "$GREETING" >result.txt; exit 3',
        "transfer_input_files = in.txt",
        """arguments = "'two  words'" """,
        """environment = "GREETING='a b'" """,
        files={"in.txt": "input\n"},
    )
    passing, crashing = condor.submit("true", user="pilot2"), condor.submit("kill -SEGV $$")

    ends = [condor.collect(pilot) for pilot in (failing, passing, crashing)]
    assert [(ad["ExitBySignal"], ad["ExitCode"]) for ad in ends[:2]] == [(False, 3), (False, 0)]
    assert (ends[2]["ExitBySignal"], ends[2]["ExitSignal"]) == (True, signal.SIGSEGV)
    returned = [(failing.folder / name).read_text() for name in ("out", "err", "result.txt")]
    assert returned == ["input\n", "two  words\n", "a b\n"]

    for pilot in failing, passing:
        routed, job = condor.routed_id(pilot), slurm_job(pilot)
        assert routed in slurm.accounting(job, "JobName")["JobName"]
        [line] = site.syslog(f" slurm_id={slurm.job_id(job)} ")
        mapping = dict(re.findall(r"(\w+)=(\S+)", line))
        assert (mapping["condor_id"], mapping["cluster"], mapping["user"]) == (routed, "alpha", pilot.user)
        assert mapping["ce_job_id"] == pilot.id
        assert mapping["run_folder"].startswith("/var/spool/condor/")


def test_pilots_that_were_seen_running_are_billed_as_in_slurm_whether_they_finish_or_are_preempted():
    finishing = condor.submit(f"{BURN}\n{AWAIT_RELEASE}", "+xcount = 4")
    leaving = f"trap 'echo saved >checkpoint; exit 0' TERM\n{BURN}\ntouch /tmp/ready\n{AWAIT_RELEASE}"
    preempted = condor.submit(leaving, "+xcount = 8")
    await_long_run(finishing, preempted)
    site.wait(Path("/tmp/ready").exists, "the pilot's work")
    slurm.claim_nodes(slurm.field(slurm_job(preempted), "NodeList"))
    slurm.await_end(slurm_job(preempted))
    RELEASE.touch()

    assert assert_billed_as_in_slurm(finishing, cores=4)["ExitCode"] == 0
    bill = assert_billed_as_in_slurm(preempted, cores=8)
    assert bill["ExitBySignal"]
    assert "preempt" in bill["ExitReason"].lower()
    assert (preempted.folder / "checkpoint").read_text() == "saved\n"


def test_a_crash_of_the_gridmanager_changes_no_bill_even_of_a_pilot_that_it_never_saw_running():
    survivor = condor.submit(f"{BURN}\n{AWAIT_RELEASE}")
    condor.await_status(survivor, condor.RUNNING)
    site.sh("scontrol update PartitionName=backfill State=DOWN")
    unseen = condor.submit(f"{BURN}\nsleep {LONG_SECONDS}", "+xcount = 2")
    unseen_job = slurm_job(unseen)

    # Frozen first, or the schedd would replace it before the second pilot's run is over.
    gridmanager, _ = condor.gridmanager_and_gahp()
    os.kill(gridmanager, signal.SIGSTOP)
    site.sh("scontrol update PartitionName=backfill State=UP")
    slurm.await_end(unseen_job)
    os.kill(gridmanager, signal.SIGKILL)

    assert not assert_billed_as_in_slurm(unseen, cores=2).get("NumJobStarts")
    RELEASE.touch()
    assert assert_billed_as_in_slurm(survivor, cores=1)["NumJobStarts"] == 1
    assert len(slurm.jobs()) == 2
