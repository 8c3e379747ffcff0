"""Replays the workload under one variant, inside a new site, and saves Slurm's accounting and log of it."""

import json
import math
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.worth.variants import LEAVING_SECONDS, PAYLOAD_SECONDS, PILOT_CORES, VARIANTS, Variant
from benchmarks.worth.workload import COMPRESSION, CORES, NODE_CORES, NODES, WARM_UP, OwnerJob, workload
from tests.support import condor, routes, site, slurm

# More than any variant gets through in a second, beside those that wait under the idle cap.
PILOTS_PER_SECOND, SPARE_PILOTS = 2, 150
# It works for a random time, or until its time is up.
PAYLOAD = f"""
    RANDOM=$1
    work=$(({PAYLOAD_SECONDS.start} + RANDOM % {len(PAYLOAD_SECONDS)})) left=$((BLAHP_DEADLINE - EPOCHSECONDS))
    sleep $(((work < left ? work : left) / {COMPRESSION})) &
    wait
"""
COLUMNS = "JobName,User,State,AllocCPUS,Submit,Start,End"


def start_slurm(variant: Variant) -> None:
    site.write("/etc/slurm/backfill.conf", partition_text(variant))
    site.start("dbd")
    config = _slurm_conf(variant)
    # An owner's job preempts again only after KillWait plus MessageTimeout. Only the controller gets the short one.
    slurm.CONFIG.write_text(f"{config}MessageTimeout=2\n")
    site.start("slurmctld")
    slurm.CONFIG.write_text(config)
    site.start(*(f"slurmd-n{number}" for number in range(1, NODES + 1)), "slurm")


def _slurm_conf(variant: Variant) -> str:
    """The site's, with a larger cluster, and with Slurm's default timers compressed."""
    nodes = f"NodeName=n[1-{NODES}] NodeHostname=gateway NodeAddr=127.0.0.1 Port=[17001-{17000 + NODES}]"
    intervals = f"sched_interval={60 // COMPRESSION},bf_interval={variant.bf_interval // COMPRESSION}"
    changes = {
        "NodeName": f"{nodes} CPUs={NODE_CORES} Sockets=1 CoresPerSocket={NODE_CORES} RealMemory=128000",
        "PartitionName=hpc": "PartitionName=hpc Nodes=ALL Default=YES PreemptMode=OFF",
        "SchedulerParameters": f"SchedulerParameters=batch_sched_delay=0,{intervals}",
        "KillWait": f"KillWait={30 // COMPRESSION}",
        "JobAcctGatherType": "",
    }
    config = slurm.CONFIG.read_text()
    for start, line in changes.items():
        config = re.sub(f"(?m)^{start}.*", line, config)
    return f"{config}DebugFlags=NO_CONF_HASH\n"


def partition_text(variant: Variant) -> str:
    text = (routes.KIT / "slurm" / variant.partition_file).read_text()
    for old, new in variant.edits:
        assert old in text, f"{variant.partition_file} no longer says {old}"
        text = text.replace(old, new)
    return re.sub(r"(?<=GraceTime=)\d+", lambda seconds: str(int(seconds[0]) // COMPRESSION), text)


def queue_pilots(variant: Variant, seconds: int) -> None:
    """They wait in a closed partition, so that the replay does not measure how fast the daemons start."""
    site.run("scontrol", "update", "partition=backfill", "state=down")
    submit_pilots(variant, seconds)
    enough = min(variant.idle_cap, CORES // PILOT_CORES)
    site.wait(lambda: len(slurm.jobs("PENDING")) >= enough, "the first pilots to reach Slurm")


def start_condor(variant: Variant) -> None:
    quiet = ["GRIDMANAGER_DEBUG =", "PERIODIC_EXPR_INTERVAL = 60"]
    condor.configure(*quiet, f"BACKFILL_MAX_IDLE_JOBS = {variant.idle_cap}", *variant.condor)
    site.start("condor")


def submit_pilots(variant: Variant, seconds: int) -> None:
    on_signal = f"sleep {LEAVING_SECONDS / COMPRESSION}; exit" if variant.pilots_leave else ""
    script = site.write("/home/pilot/pilot.sh", f"#!/bin/bash\ntrap '{on_signal}' TERM{PAYLOAD}", "pilot", 0o755)
    lines = [f"executable = {script}", "arguments = $(Process)", f"+xcount = {PILOT_CORES}", *variant.request]
    count = SPARE_PILOTS + math.ceil(PILOTS_PER_SECOND * seconds)
    site.run("condor_submit", user="pilot", cwd=script.parent, input="\n".join([*lines, f"queue {count}\n"]))


def submit_on_time(jobs: list[OwnerJob], began: float) -> None:
    for job in jobs:
        time.sleep(max(0, began + job.arrival - time.time()))
        shape = [f"--nodes={job.nodes}", f"--ntasks={job.nodes}", f"--cpus-per-task={job.cores // job.nodes}"]
        slurm.sbatch(f"sleep {job.seconds}", f"--job-name={job.name}", f"--time={job.limit_minutes}", *shape)


def accounting() -> list[dict[str, str]]:
    command = f"sacct --allusers --allocations --noheader --parsable2 --starttime=now-1days --format={COLUMNS}"
    lines = site.sh(command, env={"SLURM_TIME_FORMAT": "%s"}).splitlines()
    return [dict(zip(COLUMNS.split(","), line.split("|"), strict=True)) for line in lines]


def listing() -> str:
    """For `blahp-py forecast`."""
    columns = "JobID,Partition,State,AllocCPUS,Submit,Start,End,Elapsed,NodeList"
    return site.sh(
        f"sacct --allusers --parsable2 --starttime=now-1days --format={columns}", env={"SLURM_TIME_FORMAT": "%s"}
    )


def await_accounting(jobs: list[OwnerJob]) -> list[dict[str, str]]:
    """Once it has every owner's start, and has caught up with the controller."""
    site.wait(lambda: not slurm.jobs("PENDING", "hpc"), "the owners' last job to start", 300)
    # slurmdbd takes the controller's news in order, so it has all that happened before this job's end.
    slurm.accounting(_cancelled_job(), "State")
    rows = accounting()
    assert {row["JobName"] for row in rows if row["Start"].isdecimal()} >= {job.name for job in jobs}
    return rows


def _cancelled_job() -> str:
    job = slurm.sbatch("true", "--partition=parked")
    site.run("scancel", job)
    return job


def check_supply() -> None:
    """Idle cores must be the set-up's doing."""
    statuses = site.sh("condor_q -allusers -constraint 'JobUniverse == 5' -af JobStatus").split()
    assert str(condor.HELD) not in statuses, site.sh("condor_q -allusers -held")
    assert str(condor.IDLE) in statuses, "the pilots ran out"


def replay(variant: Variant, seed: int, seconds: int) -> dict:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda start: start(variant), [start_slurm, start_condor]))
    if variant.has_gateway:
        queue_pilots(variant, seconds)
    jobs, began = workload(seed, seconds), math.ceil(time.time())
    submit_on_time([job for job in jobs if not job.arrival], began)
    site.run("scontrol", "update", "partition=backfill", "state=up")
    submit_on_time([job for job in jobs if job.arrival], began)
    time.sleep(max(0, began + WARM_UP + seconds - time.time()))
    rows = await_accounting(jobs)
    if variant.has_gateway:
        check_supply()
    return {"window": [began + WARM_UP, began + WARM_UP + seconds], "accounting": rows, "listing": listing()}


if __name__ == "__main__":
    name, seed, seconds, results = sys.argv[1:]
    try:
        Path(results, f"{name}.json").write_text(json.dumps(replay(VARIANTS[name], int(seed), int(seconds))))
    finally:
        Path(results, f"{name}.log").write_bytes(Path("/var/log/slurm/slurmctld.log").read_bytes())
