"""Holds `blahp-py forecast`, given only the sacct of the replay without a gateway, against the replay with one."""

import statistics
from typing import NamedTuple

from benchmarks.worth.figures import Job, Run
from benchmarks.worth.variants import PAYLOAD_SECONDS, PILOT_CORES
from benchmarks.worth.workload import COMPRESSION, CORES, WARM_UP
from blahp_py.forecast.cluster import reconstruct
from blahp_py.forecast.logs.reading import read_lines
from blahp_py.forecast.pilots import START_SECONDS, yields

TOLERANCE = 0.05


class Shares(NamedTuple):
    """From the start of the warm-up, when the first pilots start, to the end of the window."""

    busy: float
    finished: float
    kept: float


LABELS = ("cores busy", "idle time that becomes finished work", "finished, of the pilots' work that has ended")


def predicted(alone: Run) -> Shares:
    history = read_lines(alone.listing.splitlines())
    cluster = reconstruct(history, CORES, since=alone.began - WARM_UP, until=alone.began + alone.seconds)
    payloads = {seconds // COMPRESSION for seconds in PAYLOAD_SECONDS}
    found = list(yields(cluster.gaps, PILOT_CORES, payloads, start=START_SECONDS / COMPRESSION))
    finished = statistics.fmean(each.finished for each in found)
    lost = statistics.fmean(each.lost for each in found)
    unfinished = statistics.fmean(each.unfinished for each in found)
    idle = cluster.idle_core_seconds / (CORES * cluster.seconds)
    return Shares(1 - idle * (1 - finished - unfinished), finished, finished / (finished + lost))


def measured(shared: Run, alone: Run) -> Shares:
    def core_seconds(jobs: list[Job]) -> float:
        return sum(job.cores * max(0, min(job.end, alone.seconds) - max(job.start, -WARM_UP)) for job in jobs)

    def of_pilots(state: str) -> float:
        return core_seconds([job for job in shared.pilots(state) if job.end <= alone.seconds])

    capacity = CORES * (WARM_UP + alone.seconds)
    finished, lost = of_pilots("COMPLETED"), of_pilots("PREEMPTED")
    idle = capacity - core_seconds(alone.owners)
    return Shares(core_seconds(shared.jobs) / capacity, finished / idle, finished / (finished + lost))


def mean(runs: list[Shares]) -> Shares:
    return Shares(*map(statistics.fmean, zip(*runs, strict=True)))


def largest_miss(forecast: Shares, replay: Shares) -> float:
    return max(abs(one - other) for one, other in zip(forecast, replay, strict=True))


def table(forecast: Shares, replay: Shares) -> str:
    rows = [
        f"| {label} | {one:.1%} | {other:.1%} |" for label, one, other in zip(LABELS, forecast, replay, strict=True)
    ]
    return "\n".join(["| share | forecast | replay |", "| --- | --: | --: |", *rows])
