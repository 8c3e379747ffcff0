"""From Slurm's accounting to the figures. Pure. Times are seconds of the replay, from the start of the window."""

import math
import statistics
from dataclasses import dataclass

from benchmarks.worth.workload import COMPRESSION, CORES


@dataclass(frozen=True)
class Job:
    name: str
    is_pilot: bool
    state: str
    cores: int
    submit: float
    start: float
    end: float
    """Infinite while the job runs."""


@dataclass(frozen=True)
class Run:
    jobs: list[Job]
    seconds: int
    began: int
    """The start of the window, in seconds since the epoch."""
    listing: str
    """All that sacct printed."""

    @classmethod
    def of(cls, saved: dict) -> "Run":
        """Keeps the jobs that have started."""
        first, last = saved["window"]

        def job(row):
            times = (int(row[key]) - first if row[key].isdecimal() else math.inf for key in ("Submit", "Start", "End"))
            return Job(row["JobName"], row["User"] == "pilot", row["State"], int(row["AllocCPUS"]), *times)

        jobs = [job(row) for row in saved["accounting"] if row["Start"].isdecimal()]
        return cls(jobs, last - first, first, saved["listing"])

    @property
    def owners(self) -> list[Job]:
        return [job for job in self.jobs if not job.is_pilot]

    def pilots(self, state: str) -> list[Job]:
        return [job for job in self.jobs if job.is_pilot and job.state == state]

    def core_seconds(self, jobs: list[Job]) -> float:
        return sum(job.cores * max(0, min(job.end, self.seconds) - max(job.start, 0)) for job in jobs)

    def core_hours(self, jobs: list[Job]) -> float:
        """At a real site's scale."""
        return self.core_seconds(jobs) * COMPRESSION / 3600

    def share(self, jobs: list[Job]) -> float:
        return self.core_seconds(jobs) / (CORES * self.seconds)

    def timeline(self, jobs: list[Job]) -> list[int]:
        """The cores that they hold in each second."""
        return [sum(job.cores for job in jobs if job.start <= now < job.end) for now in range(self.seconds)]


@dataclass(frozen=True)
class Figures:
    busy: float
    added_waits: list[float]
    gained: float
    """Core-hours of the pilots that ran to their end."""
    lost: float
    """Core-hours of the pilots that were preempted."""
    put_off: float
    """Core-hours that the owners had in the window without the gateway, and now have after it."""

    @property
    def mean_wait(self) -> float:
        return statistics.fmean(self.added_waits)

    def wait_within(self, percent: int) -> float:
        """The added wait that so many percent of the jobs did not exceed."""
        return sorted(self.added_waits)[math.ceil(len(self.added_waits) * percent / 100) - 1]


def figures(run: Run, alone: Run) -> Figures:
    return Figures(
        busy=run.share(run.jobs),
        added_waits=added_waits(run, alone),
        gained=run.core_hours(run.pilots("COMPLETED")),
        lost=run.core_hours(run.pilots("PREEMPTED")),
        put_off=alone.core_hours(alone.owners) - run.core_hours(run.owners),
    )


def added_waits(run: Run, alone: Run) -> list[float]:
    """Each job against itself. `alone` says which came after the warm-up, so every variant counts the same ones."""
    waits = {job.name: job.start - job.submit for job in run.owners}
    return [waits[job.name] - (job.start - job.submit) for job in alone.owners if job.submit >= 0]
