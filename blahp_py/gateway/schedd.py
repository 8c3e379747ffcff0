"""Asks the schedd whether it knows of an attempt. Only after a crash, and only where HTCondor's tools are at hand."""

import os
import re
import subprocess
from dataclasses import dataclass
from enum import Enum, auto

from blahp_py.account import user_name

SECONDS = 20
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
    job_ids: set[str]
    unsubmitted: set[str]
    """The JobDirectory of each job that the gridmanager has yet to get an id for."""

    def knows(self, job_directory: str, job_id: str | None) -> Knows | None:
        """None for the job of another schedd: a host can have several, and a user one ledger."""
        if not re.fullmatch(rf"{re.escape(self.prefix)}[0-9]+\.[0-9]+(_[0-9]+)?", job_directory):
            return None
        if job_id in self.job_ids:
            return Knows.THE_ID
        return Knows.THE_JOB if job_directory in self.unsubmitted else Knows.NOTHING


def read_queue() -> Queue | None:
    """Of the schedd whose gridmanager started this GAHP, if there is one and it answers. Blocks."""
    if "CONDOR_PARENT_ID" not in os.environ:
        return None
    try:
        collector = re.split(r"[?,\s]", _ask("condor_config_val", "COLLECTOR_HOST"))[0].replace(":", "_")
        schedd = re.search(r"-- Schedd: (\S+)", _ask("condor_q", "-totals"))
        jobs = _ask("condor_q", user_name(), "-af:t", "GlobalJobId", "JobStatus", "GridJobId")
    except (OSError, subprocess.SubprocessError):
        return None
    return _queue(f"home_bl_{collector}_", schedd[1], jobs) if schedd else None


def _queue(pool_prefix: str, schedd: str, jobs: str) -> Queue:
    queue = Queue(pool_prefix + _as_folder_name(f"{schedd}#"), set(), set())
    for global_id, status, grid_id in (line.split("\t") for line in jobs.splitlines() if line.count("\t") == 2):
        job_id = grid_id.rpartition(" ")[2]
        if job_id.startswith("slurm/"):
            queue.job_ids.add(job_id)
        elif status in _IDLE_OR_RUNNING:
            queue.unsubmitted.add(pool_prefix + _as_folder_name(global_id))
    return queue


def _as_folder_name(global_id: str) -> str:
    return re.sub("[@#]", "_", global_id)


def _ask(*command: str) -> str:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=True, timeout=SECONDS
    ).stdout
