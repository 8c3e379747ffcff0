"""Asks the schedd whether it knows of an attempt. It is asked only about what dead GAHPs have left.

A hosted CE's schedd cannot be asked. All that it shows of itself is the sandbox that it keeps here for each job.
"""

import contextlib
import os
import re
import subprocess
from dataclasses import dataclass
from enum import Enum, auto

from blahp_py.job.job_directory import job_directory, schedd_prefix
from blahp_py.ledger.location import ledger_folder

SECONDS = 20
HOSTED_MARK = "hosted"
_SANDBOX = re.compile(r"(/.*)/([0-9a-f]{4})/\2[0-9a-f]{4}/[^/]+")
_COLUMNS = ("GlobalJobId", "JobStatus", "GridJobId")
_IDLE_OR_RUNNING = ("1", "2")


class Knows(Enum):
    THE_ID = auto()
    THE_JOB = auto()
    """It is waiting to be submitted again."""
    NOTHING = auto()


@dataclass(frozen=True)
class Queue:
    prefix: str
    """How the JobDirectory of each of this schedd's jobs begins."""
    slurm_ids: set[str]
    """Each with its @cluster, if it has one."""
    submitted: set[str]
    unsubmitted: set[str]
    """The JobDirectory of each job that has an id, and of each that is waiting for one."""

    def knows(self, job_directory: str, gahp_id: str | None) -> Knows | None:
        """None for the job of another schedd: a host can have several, and a user one ledger."""
        if not re.fullmatch(rf"{re.escape(self.prefix)}[0-9]+\.[0-9]+(_[0-9]+)?", job_directory):
            return None
        if gahp_id and gahp_id.rpartition("/")[2] in self.slurm_ids:
            return Knows.THE_ID
        # A ledger that took no writes may lack an id that the schedd has.
        may_be_its_attempt = gahp_id is None and job_directory in self.submitted
        return Knows.THE_JOB if may_be_its_attempt or job_directory in self.unsubmitted else Knows.NOTHING


def is_at_hand() -> bool:
    """Whether a gridmanager on this host started this GAHP."""
    return "CONDOR_PARENT_ID" in os.environ


def serves_hosted_ce() -> bool:
    """Whether the ledger may have a hosted CE's jobs. It is marked, for a local CE's GAHP that shares it. Blocks."""
    is_hosted = "BLAHPD_LOCATION" in os.environ and not is_at_hand()  # remote_gahp sets it
    with contextlib.suppress(OSError):
        mark = ledger_folder() / HOSTED_MARK
        if is_hosted:
            mark.touch(0o600)
        return mark.exists()
    return is_hosted


def has_deleted_sandbox(workdir: str) -> bool:
    """A hosted CE does that when it is done with a job, also if it never learnt the job's id. Blocks."""
    sandbox = _SANDBOX.fullmatch(workdir)
    try:
        os.lstat(workdir)
    except OSError as error:
        # A file system that is not mounted lacks the folder of all sandboxes too.
        return isinstance(error, FileNotFoundError) and sandbox is not None and os.path.isdir(sandbox[1])
    return False


def read_queue() -> Queue | None:
    """Of the schedd whose gridmanager started this GAHP, if there is one and it answers. Blocks."""
    if not is_at_hand():
        return None
    try:
        collector = _ask("condor_config_val", "COLLECTOR_HOST")
        schedd = re.search(r"-- Schedd: (\S+)", _ask("condor_q", "-totals"))
        jobs = _ask("condor_q", "-allusers", "-constraint", "JobUniverse == 9", "-af:t", *_COLUMNS)
    except (OSError, subprocess.SubprocessError):
        return None
    return parse_queue(collector, schedd[1], jobs) if schedd else None


def parse_queue(collector_host: str, schedd: str, jobs: str) -> Queue:
    queue = Queue(schedd_prefix(collector_host, schedd), set(), set(), set())
    for global_id, status, grid_id in (line.split("\t") for line in jobs.splitlines() if line.count("\t") == 2):
        directory, gahp_id = job_directory(collector_host, global_id), grid_id.rpartition(" ")[2]
        if gahp_id.startswith("slurm/"):
            queue.slurm_ids.add(gahp_id.rpartition("/")[2])
            queue.submitted.add(directory)
        elif status in _IDLE_OR_RUNNING:
            queue.unsubmitted.add(directory)
    return queue


def _ask(*command: str) -> str:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=True, timeout=SECONDS
    ).stdout
