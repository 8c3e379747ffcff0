"""From Slurm's accounting to the figures. Pure. Times are seconds of the replay, from the start of the window."""

import itertools
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from benchmarks.worth.diary import Diary, read_diary
from benchmarks.worth.workload import COMPRESSION, CORES

Fate = Literal["finished", "saved", "lost", "running"]


@dataclass(frozen=True)
class Job:
    """One run of a job, or a part of a run that has one fate and no suspension."""

    name: str
    is_pilot: bool
    state: str
    cores: int
    submit: float
    start: float
    end: float
    """Infinite while the job runs."""
    fate: Fate = "running"
    """Of a pilot's work."""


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

        diary, jobs = read_diary(saved["diary"]), []
        for row in saved["accounting"]:
            if row["Start"].isdecimal():
                times = (int(row[key]) if row[key].isdecimal() else math.inf for key in ("Submit", "Start", "End"))
                job = Job(row["JobName"], row["User"] == "pilot", row["State"], int(row["AllocCPUS"]), *times)
                for part in _by_fate(job, row["JobID"], diary):
                    jobs += _unsuspended(part, saved["suspended"].get(row["JobID"], []))
        jobs = [replace(job, submit=job.submit - first, start=job.start - first, end=job.end - first) for job in jobs]
        return cls(jobs, last - first, first, saved["listing"])

    @property
    def owners(self) -> list[Job]:
        return [job for job in self.jobs if not job.is_pilot]

    def pilots(self, state: str) -> list[Job]:
        return [job for job in self.jobs if job.is_pilot and job.state == state]

    def work(self, fate: Fate) -> list[Job]:
        return [job for job in self.jobs if job.is_pilot and job.fate == fate]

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


def _by_fate(job: Job, slurm_id: str, diary: Diary) -> list[Job]:
    """The time that a payload takes to save is lost too."""
    if not job.is_pilot or job.end == math.inf:
        return [job]
    if any(job.start <= at <= job.end for at in diary.finished.get(slurm_id, [])):
        return [replace(job, fate="finished")]
    for warned in diary.restored_saves.get(slurm_id, []):
        if job.start <= warned <= job.end:
            return [replace(job, end=warned, fate="saved"), replace(job, start=warned, fate="lost")]
    return [replace(job, fate="lost")]


def _unsuspended(job: Job, suspended: list[int]) -> Iterator[Job]:
    pauses = [second for second in suspended if job.start <= second < job.end]
    for before, after in itertools.pairwise([job.start - 1, *pauses, job.end]):
        if after > before + 1 or not pauses:
            yield replace(job, start=before + 1, end=after)


@dataclass(frozen=True)
class Figures:
    busy: float
    added_waits: list[float]
    finished: float
    """Core-hours of the runs whose payload came to its end."""
    saved: float
    """Core-hours up to the signal, of the runs whose checkpoint a later run got back."""
    lost: float
    """The other core-hours of the runs that have ended."""
    put_off: float
    """Core-hours that the owners had in the window without the gateway, and now have after it."""

    @property
    def kept(self) -> float | None:
        ended = self.finished + self.saved + self.lost
        return (self.finished + self.saved) / ended if ended else None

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
        finished=run.core_hours(run.work("finished")),
        saved=run.core_hours(run.work("saved")),
        lost=run.core_hours(run.work("lost")),
        put_off=alone.core_hours(alone.owners) - run.core_hours(run.owners),
    )


def added_waits(run: Run, alone: Run) -> list[float]:
    """Each job against itself. `alone` says which came after the warm-up, so every variant counts the same ones."""
    waits = {job.name: job.start - job.submit for job in run.owners}
    return [waits[job.name] - (job.start - job.submit) for job in alone.owners if job.submit >= 0]
