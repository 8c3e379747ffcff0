"""Replays the workload under one variant, inside a new site, and saves Slurm's accounting and log of it."""

import json
import math
import re
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.worth.diary import read_diary
from benchmarks.worth.variants import LEAVING_SECONDS, PILOT_CORES, VARIANTS, Variant
from benchmarks.worth.workload import COMPRESSION, CORES, NODE_CORES, NODES, WARM_UP, OwnerJob, Owners
from tests.support import condor, routes, site, slurm

# More than any variant gets through in a second, beside those that wait under the idle cap.
PILOTS_PER_SECOND, SPARE_PILOTS = 2, 150
PAYLOAD, DIARY = Path(__file__).with_name("payload.sh"), Path("/home/pilot/diary")
RESUMING = (
    "checkpoint_exit_code = 85",
    "transfer_checkpoint_files = state",
    "should_transfer_files = YES",
    "when_to_transfer_output = ON_EXIT_OR_EVICT",
    "kill_sig = SIGTERM",
)
COLUMNS = "JobID,JobName,User,State,AllocCPUS,Submit,Start,End"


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
    intervals += f",requeue_delay={120 // COMPRESSION}"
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
    times = r"(GraceTime=|PreemptExemptTime=0:)(\d+)"
    return re.sub(times, lambda found: f"{found[1]}{int(found[2]) // COMPRESSION}", text)


def queue_pilots(variant: Variant, seconds: int) -> None:
    """They wait in a closed partition, so that the replay does not measure how fast the daemons start."""
    site.run("scontrol", "update", "partition=backfill", "state=down")
    submit_pilots(variant, seconds)
    enough = min(variant.idle_cap, CORES // PILOT_CORES)
    site.wait(lambda: len(slurm.jobs("PENDING")) >= enough, "the first pilots to reach Slurm")


def start_condor(variant: Variant) -> None:
    quiet = ["GRIDMANAGER_DEBUG =", "PERIODIC_EXPR_INTERVAL = 60"]
    condor.configure(*quiet, f"BACKFILL_MAX_IDLE_JOBS = {variant.idle_cap}", *variant.condor)
    if variant.site_script:
        site.write("/etc/blahp/slurm_local_submit_attributes.sh", f"{variant.site_script}\n")
    site.start("condor")


def submit_pilots(variant: Variant, seconds: int) -> None:
    script = site.write("/home/pilot/pilot.sh", PAYLOAD.read_text(), "pilot", 0o755)
    site.write(DIARY, "", "pilot")
    times = (variant.payload_seconds.start, variant.payload_seconds.stop, LEAVING_SECONDS, COMPRESSION)
    arguments = f"{variant.manner} $(Process) {' '.join(map(str, times))} {DIARY}"
    lines = [f"executable = {script}", f"arguments = {arguments}", f"+xcount = {PILOT_CORES}", *variant.request]
    lines += RESUMING if variant.manner == "resumes" else ()
    count = SPARE_PILOTS + math.ceil(PILOTS_PER_SECOND * seconds)
    site.run("condor_submit", user="pilot", cwd=script.parent, input="\n".join([*lines, f"queue {count}\n"]))


def submit_on_time(variant: Variant, jobs: list[OwnerJob], began: float) -> None:
    for job in jobs:
        time.sleep(max(0, began + job.arrival - time.time()))
        shape = [f"--nodes={job.nodes}", f"--ntasks={job.nodes}", f"--cpus-per-task={job.cores // job.nodes}"]
        # Only a compressed limit lets a job start before the maintenance.
        minutes = math.ceil(job.limit_minutes / COMPRESSION) if variant.scenario == "maintenance" else job.limit_minutes
        slurm.sbatch(
            f"sleep {job.seconds}", f"--job-name={job.name}", f"--time={minutes}", *shape, *variant.owners_options
        )


def reserve_all_nodes(start: int) -> None:
    when = time.strftime("starttime=%Y-%m-%dT%H:%M:%S", time.localtime(start))
    reservation = ["reservationname=maintenance", when, "duration=60", "nodes=ALL", "flags=maint", "users=root"]
    site.run("scontrol", "create", "reservation", *reservation)


def skip_the_maintenance() -> None:
    """The owners that it has kept waiting start, and the pilots that overrun their limit meet their end."""
    site.run("scontrol", "delete", "reservationname=maintenance")
    site.wait(lambda: not slurm.jobs("RUNNING"), "the last pilots to end", 300)


def watch_suspensions(until: int) -> dict[str, list[int]]:
    """The seconds in which each pilot was suspended. Accounting has only their sum."""
    seconds = defaultdict(list)
    for second in range(math.ceil(time.time()), until):
        time.sleep(max(0, second + 0.5 - time.time()))
        for job in slurm.jobs("SUSPENDED"):
            seconds[job].append(second)
    return seconds


def try_the_checkpoints() -> None:
    """What a pilot saved counts only if a later run gets it back. So those that wait go first, and exit at once."""
    unproven = set(read_diary(DIARY.read_text()).unrestored)
    site.write(f"{DIARY}.over", "")
    site.run("scancel", "--user=hpc")
    give_up = time.monotonic() + 120
    while unproven and time.monotonic() < give_up:
        if waiting := {job for job, _ in unproven} & set(slurm.jobs("PENDING")):
            site.run("scontrol", "update", f"jobid={','.join(waiting)}", "priority=1000000", check=False)
        site.run("scontrol", "update", "partition=backfill", "state=up")
        time.sleep(1)
        unproven &= set(read_diary(DIARY.read_text()).unrestored)


def accounting() -> list[dict[str, str]]:
    command = f"sacct --allusers --allocations --duplicates -nP --starttime=now-1days --format={COLUMNS}"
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


def replay(variant: Variant, owners: Owners) -> dict:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda start: start(variant), [start_slurm, start_condor]))
    if variant.has_gateway:
        queue_pilots(variant, owners.seconds)
    began = math.ceil(time.time())
    end = began + WARM_UP + owners.seconds
    suspended = run_the_window(variant, owners.jobs, began, end)
    saved = {"window": [began + WARM_UP, end], "accounting": await_accounting(owners.jobs), "listing": listing()}
    if variant.has_gateway:
        check_supply()
    if variant.manner == "resumes":
        try_the_checkpoints()
    return saved | {"suspended": suspended, "diary": DIARY.read_text() if variant.has_gateway else ""}


def run_the_window(variant: Variant, jobs: list[OwnerJob], began: int, end: int) -> dict[str, list[int]]:
    """Returns when the pilots were suspended."""
    if variant.scenario == "maintenance":
        reserve_all_nodes(end)
    suspends = "SUSPEND" in partition_text(variant)
    with ThreadPoolExecutor() as pool:
        watch = pool.submit(watch_suspensions, end if suspends else 0)
        submit_on_time(variant, [job for job in jobs if not job.arrival], began)
        site.run("scontrol", "update", "partition=backfill", "state=up")
        submit_on_time(variant, [job for job in jobs if job.arrival], began)
        time.sleep(max(0, end - time.time()))
    if suspends or variant.scenario == "maintenance":
        # Under suspension, new pilots can keep an owner from a node's memory for as long as they come.
        site.run("scontrol", "update", "partition=backfill", "state=down")
    if variant.scenario == "maintenance":
        skip_the_maintenance()
    return watch.result()


if __name__ == "__main__":
    name, results = sys.argv[1:]
    owners = Owners.of(Path(results, f"{VARIANTS[name].scenario}.owners").read_text())
    try:
        Path(results, f"{name}.json").write_text(json.dumps(replay(VARIANTS[name], owners)))
    finally:
        Path(results, f"{name}.log").write_bytes(Path("/var/log/slurm/slurmctld.log").read_bytes())
