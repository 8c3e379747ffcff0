"""The real schedd, as a pilot factory and a CE's admin use it. Ads are dicts, and a `job` is an id such as "12.0"."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path

from tests.support import ads, site

OVERRIDES = Path("/etc/condor/config.d/99-test.conf")
IDLE, RUNNING, REMOVED, COMPLETED, HELD = 1, 2, 3, 4, 5

_folders = itertools.count(1)


@dataclass(frozen=True)
class Submission:
    """One submitted job. It stands for its id wherever a `job` is asked for."""

    id: str
    folder: Path
    user: str

    def __str__(self):
        return self.id


def configure(*lines):
    """Adds to HTCondor's configuration, after all other files, and tells the daemons if they are running."""
    with OVERRIDES.open("a") as overrides:
        print(*lines, sep="\n", file=overrides)
    if is_running():
        site.run("condor_reconfig")


def is_running(daemon="master"):
    return bool(site.pgrep("-f", f"^condor_{daemon}"))


def gridmanager_and_gahp(user="pilot"):
    """Their process ids. The oldest is taken, because a child looks like its parent until it has started a program."""
    [gridmanager] = site.wait(lambda: site.pgrep("-o", "-f", f"^condor_gridmanager .* -o {user} "), "a gridmanager")
    [gahp] = site.wait(lambda: site.pgrep("-o", "-P", gridmanager, "-f", "gahp"), "its GAHP")
    return gridmanager, gahp


def submit(script="true", *commands, user="pilot", files=None, spool=True):
    """Submits a bash script as a vanilla job, from a new folder. `commands` are more lines of the submit file."""
    folder = Path("/home", user, f"submit{next(_folders)}")
    ads.write_job(folder, script, files, user)
    defaults = ["executable = job.sh", "output = out", "error = err"]
    transfer = ["should_transfer_files = yes", "when_to_transfer_output = on_exit"]
    site.write(folder / "job.sub", "\n".join([*defaults, *transfer, *commands, "queue", ""]), user)
    done = site.run("condor_submit", "-terse", *(["-spool"] if spool else []), "job.sub", user=user, cwd=folder)
    return Submission(done.stdout.split()[0], folder, user)


def submit_to_grid(script="true", *commands, **options):
    """Submits straight to the gridmanager, without the JobRouter."""
    grid = ["universe = grid", "grid_resource = batch slurm", "batch_queue = backfill", "request_memory = 100"]
    return submit(script, *grid, *commands, **{"spool": False, **options})


def _ads(*command):
    return json.loads(site.run(*command, "-json").stdout.strip() or "[]")


def queue(constraint="true"):
    return _ads("condor_q", "-allusers", "-constraint", constraint)


def history(constraint="true"):
    return _ads("condor_history", "-constraint", constraint)


def _is(job):
    cluster, proc = str(job).split(".")
    return f"ClusterId == {cluster} && ProcId == {proc}"


def ad(job):
    """The job's ad from the queue, or else from the history."""
    return site.wait(lambda: queue(_is(job)) or history(_is(job)), f"an ad of job {job}")[0]


def await_ad(job, constraint, seconds=120):
    """Waits until the job's ad in the queue meets a ClassAd constraint, and returns it."""
    try:
        return site.wait(lambda: queue(f"{_is(job)} && ({constraint})"), f"job {job} with {constraint}", seconds)[0]
    except AssertionError as error:
        error.add_note(site.sh("condor_q -allusers -af:jh JobStatus RoutedToJobId GridJobId HoldReason"))
        raise


def await_status(job, *statuses, seconds=120):
    return await_ad(job, " || ".join(f"JobStatus == {status}" for status in statuses), seconds)


def await_history(job, seconds=120):
    """Waits until the job has left the queue, and returns its ad from `condor_history`."""
    return site.wait(lambda: history(_is(job)), f"job {job} in the history", seconds)[0]


def routed_id(job):
    """Waits until the JobRouter has made the grid copy of a job, and returns the copy's id."""
    copies = f'RoutedFromJobId == "{job}"'
    copy = site.wait(lambda: queue(copies) or history(copies), f"job {job} to be routed")[0]
    return f"{copy['ClusterId']}.{copy['ProcId']}"


def gahp_id(grid_job):
    """Waits until a grid job is in Slurm, and returns the GAHP's id for it, which `tests.support.slurm` takes."""

    def submitted():
        found = ad(grid_job)
        last_word = (found.get("GridJobId") or found.get("LastGridJobId") or "").rpartition(" ")[2]
        return last_word.startswith("slurm/") and last_word

    return site.wait(submitted, f"job {grid_job} to reach Slurm")


def collect(submission, seconds=120):
    """Waits for a spooled job's end, fetches its output into its folder, and returns its ad from the history."""
    await_ad(submission, f'JobStatus == {COMPLETED} && Managed =!= "External"', seconds)
    site.run("condor_transfer_data", submission, user=submission.user, cwd=submission.folder)
    # A spooled job stays for ten days, unless its submitter says that it has all that it wants.
    site.run("condor_qedit", submission, "LeaveJobInQueue", "false", user=submission.user, check=False)
    return await_history(submission)
