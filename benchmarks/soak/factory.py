"""The pilot factory: it submits, removes, holds and releases the jobs, and remembers what it did."""

import random
import threading

from benchmarks.soak import stage
from benchmarks.soak.counting import Job
from benchmarks.soak.plan import Ending, Payload
from tests.support import condor, site

MAX_RELEASES = 3
DESCRIPTION = f"""
universe = grid
grid_resource = batch slurm
executable = {stage.PAYLOAD}
arguments = {stage.TRACE} $(number) $(seconds) $(ending) $(value)
initialdir = $(iwd)
output = out
should_transfer_files = yes
transfer_output_files = result
request_memory = 100
batch_queue = $(partition)
batch_extra_submit_args = --comment=$(number)
queue number, seconds, ending, value, partition, iwd from (
"""


class Factory:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def submit(self, payloads: list[Payload]) -> None:
        rows = [f"{p.number} {p.seconds} {p.ending} {p.value} {p.partition} {stage.iwd(p)}" for p in payloads]
        text = DESCRIPTION + "\n".join([*rows, ")", ""])
        with self._lock:
            # With its file checks, condor_submit would wait for the hanging disk too.
            done = site.run("condor_submit", "-terse", "-disable", "-", input=text, user=stage.USER)
            ids = (f"{done.stdout.partition('.')[0]}.{proc}" for proc in range(len(payloads)))
            self.jobs |= {each: Job(payload, each) for each, payload in zip(ids, payloads, strict=True)}

    def remove_endless(self) -> None:
        """Also removes those that are held."""
        with self._lock:
            endless = [job for job in self.jobs.values() if job.payload.ending is Ending.NEVER and not job.was_removed]
            for job in _act("condor_rm", endless, "marked for removal"):
                job.was_removed = True

    def hold_some(self, chance: random.Random) -> None:
        with self._lock:
            live = [self.jobs[each] for each, _ in _queue(f"JobStatus <= {condor.RUNNING}")]
            for job in _act("condor_hold", chance.sample(live, min(len(live), 8)), "held"):
                job.own_holds += 1

    def release_held(self) -> None:
        with self._lock:
            reasons = dict(_queue(f'JobStatus == {condor.HELD} && Managed =!= "External"'))
            held = [self.jobs[each] for each in reasons if self.jobs[each].releases < MAX_RELEASES]
            for job in _act("condor_release", held, "released"):
                job.hold_reasons.append(reasons[job.condor_id])
                job.releases += 1

    def open_jobs(self) -> int:
        """How many jobs can still change."""
        with self._lock:
            given_up = sum(
                self.jobs[each].releases >= MAX_RELEASES for each, _ in _queue(f"JobStatus == {condor.HELD}")
            )
            return len(_queue("true")) - given_up


def _queue(constraint: str) -> list[list[str]]:
    """Each job's id and hold reason."""
    lines = site.run("condor_q", "-allusers", "-constraint", constraint, "-af:j", "HoldReason").stdout.splitlines()
    return [line.split(" ", 1) for line in lines]


def _act(command: str, jobs: list[Job], confirmation: str) -> list[Job]:
    """The jobs that the schedd did it to. The others have just ended."""
    said = site.run(command, *(job.condor_id for job in jobs), check=False).stdout if jobs else ""
    return [job for job in jobs if f"Job {job.condor_id} {confirmation}" in said]
