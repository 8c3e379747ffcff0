"""The Machine/Job Features, held against what real Slurm says of the job."""

from datetime import datetime

import pytest

from tests.support import ads, site, slurm

# It shows the features at its start, and again at the signal.
PAYLOAD = """
    show() {{ grep -rH . "$JOBFEATURES" "$MACHINEFEATURES" >{seen}/next; mv {seen}/next {seen}/$1; }}
    trap 'show warned' TERM
    show started
    while :; do sleep 0.2; done
"""


def epoch(job, name):
    return int(datetime.fromisoformat(slurm.field(job, name)).timestamp())


def await_features(path):
    site.wait(path.exists, f"the payload to write {path}")
    pairs = (line.rpartition("/")[2].split(":") for line in path.read_text().splitlines())
    return {key: int(value) for key, value in pairs}


@pytest.mark.suites("bookworm", "trixie", "forky")
def test_the_features_are_slurms_own_before_and_after_a_preemption(gahp, suite):
    if suite == "bookworm":
        slurm.configure("SlurmctldParameters=preempt_send_user_signal")
    site.run("scontrol", "update", "partition=backfill", "GraceTime=280", "Hidden=YES")
    seen = site.make_folder("/home/pilot/seen", "pilot")
    request = {"Queue": "backfill", "NodeNumber": 3, "SMPGranularity": 3, "RequestMemory": 1500, "BatchRuntime": 3600}
    job = gahp.submit(ads.job_ad(PAYLOAD.format(seen=seen), **request))

    at_start, end = await_features(seen / "started"), epoch(job, "EndTime")
    # Slurm 22.05 does not tell a job when it started.
    start = at_start["jobstart_secs"] if suite == "bookworm" else epoch(job, "StartTime")
    assert epoch(job, "StartTime") <= start < end
    assert at_start == {
        "job_id": int(slurm.job_id(job)), "allocated_cpu": 3, "max_rss_bytes": 1500 * 2**20, "total_cpu": 8,
        "jobstart_secs": start, "wall_limit_secs": end - start, "shutdowntime_job": end, "shutdowntime": end,
        "grace_secs_job": 280, "grace_secs": 280,
    }  # fmt: skip

    slurm.claim_nodes()
    warned = await_features(seen / "warned")
    assert warned == at_start | dict.fromkeys(["shutdowntime_job", "shutdowntime"], warned["shutdowntime"])
    # If a busy Slurm does not answer, the script counts the grace time from the signal.
    assert epoch(job, "EndTime") <= warned["shutdowntime"] <= (seen / "warned").stat().st_mtime + 281
