"""The owners' jobs from a stretch of a real cluster's log, scaled to the replay's cluster and clock."""

import time
from pathlib import Path

import numpy as np

from benchmarks.worth.workload import COMPRESSION, CORES, WARM_UP, OwnerJob, Owners
from blahp_py.errors import BadRequest
from blahp_py.forecast.history import History
from blahp_py.forecast.logs.reading import read_file

HOUR = 3600
# Fewer say nothing about waits, and more than one a second would measure sbatch.
LEAST_ARRIVALS = 20


def owners(path: Path, seed: int, seconds: int) -> Owners:
    with path.open("rb") as file:
        history = read_file(file, str(path))
    stretches = typical_stretches(history, WARM_UP + seconds)
    if not 1 <= seed <= len(stretches):
        raise BadRequest(f"{path} has {len(stretches)} stretches with enough jobs, and --seed picks one of them.")
    first = stretches[seed - 1]
    source = f"The owners are those of `{path.name}` from {time.strftime('%Y-%m-%d %H:%M', time.gmtime(first))} UTC. "
    return Owners(jobs_from(history, first, WARM_UP + seconds), seconds, source)


def typical_stretches(history: History, seconds: int) -> list[int]:
    """The full hours from which enough jobs start. Those whose load is nearest to the whole log's come first."""
    length, begin, end = seconds * COMPRESSION, int(history.start.min()), int(history.end.max())

    def load(first: int, last: int) -> float:
        held = np.clip(history.end, first, last) - np.clip(history.start, first, last)
        return float(held @ history.cores) / (last - first)

    def arrivals(first: int) -> int:
        return np.count_nonzero((history.start >= first + WARM_UP * COMPRESSION) & (history.start < first + length))

    usual, hours = load(begin, end), range(begin + -begin % HOUR, end - length, HOUR)
    lively = [first for first in hours if LEAST_ARRIVALS <= arrivals(first) <= seconds]
    return sorted(lively, key=lambda first: abs(load(first, first + length) - usual))


def jobs_from(history: History, first: int, seconds: int) -> list[OwnerJob]:
    """A job arrives when the log has it start, takes the same share of the cores, and runs for a second or more."""
    last, scale = first + seconds * COMPRESSION, CORES / (history.stated_cores or _most_cores_in_use(history))
    inside, shapes = (history.start < last) & (history.end > first), []
    for start, end, cores in zip(history.start[inside], history.end[inside], history.cores[inside], strict=True):
        since, until = (int(each - first) / COMPRESSION for each in (max(start, first), min(end, last)))
        shapes.append((since, min(max(1, round(cores * scale)), CORES), max(1, round(until - since))))
    return [OwnerJob(f"owner{number}", *shape) for number, shape in enumerate(sorted(shapes))]


def _most_cores_in_use(history: History) -> int:
    times, changes = np.concatenate([history.end, history.start]), np.concatenate([-history.cores, history.cores])
    return int(changes[np.argsort(times, kind="stable")].cumsum().max())
