"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers for a job, and -1 for an unknown one."""

import re
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from blahp_py.errors import BadRequest
from blahp_py.forecast.history import LATEST_TIME, MAX_CORES, History, Integers, counted
from blahp_py.text import excerpt

FIELDS = 18
_HEADER = re.compile(r"\s*;\s*(MaxProcs|MaxNodes|UnixStartTime)\s*:\s*([0-9]{1,10})(?![0-9.,])", re.IGNORECASE)
_NUMBERS = re.compile(r"\s*(-?[0-9.]+\s+){10,}-?[0-9.]+\s*")
# A job that was swapped out has a line for each of its runs, beside one that sums them up.
_STATUSES_OF_A_PART = (2, 3, 4)


class _Jobs(NamedTuple):
    number: Integers
    submit: Integers
    wait: Integers
    run: Integers
    cores: Integers
    requested_cores: Integers
    status: Integers


_COLUMNS = (0, 1, 2, 3, 4, 7, 10)


def is_swf(first_lines: list[str]) -> bool:
    """By a line of the header, or by a row of numbers before anything that could be a listing's headings."""
    for line in first_lines:
        if _HEADER.match(line) or _NUMBERS.fullmatch(line):
            return True
        if not line.lstrip().startswith(";") and "start" in line.lower():
            return False
    return False


def read(lines: Iterable[str]) -> History:
    header, jobs = _parse(lines)
    is_part = np.isin(jobs.status, _STATUSES_OF_A_PART)
    is_summary = ~is_part & np.isin(jobs.number, jobs.number[is_part])
    cores = np.where(jobs.cores > 0, jobs.cores, jobs.requested_cores)
    is_known = (jobs.submit >= 0) & (jobs.run >= 0) & (cores > 0)
    has_run = is_known & ~is_summary & (jobs.run > 0)
    start = header.get("unixstarttime", 0) + jobs.submit + np.maximum(jobs.wait, 0)
    if np.any(cores > MAX_CORES):
        raise BadRequest(f"Job {jobs.number[cores.argmax()]} has more than {MAX_CORES:,} cores.")
    doubts = {
        "Left out, for lack of a time or a size": ~is_known,
        "Taken to start when submitted, for lack of a wait time": has_run & (jobs.wait < 0),
        "Taken to have the cores that they asked for": has_run & (jobs.cores <= 0),
    }
    return History(
        start[has_run],
        (start + jobs.run)[has_run],
        cores[has_run],
        stated_cores=header.get("maxprocs") or header.get("maxnodes"),
        assumptions=[f"{what}: {counted(int(which.sum()), 'job')}." for what, which in doubts.items() if which.any()],
    )


def _parse(lines: Iterable[str]) -> tuple[dict[str, int], _Jobs]:
    header: dict[str, int] = {}
    values = array("d")
    for number, line in enumerate(lines, 1):
        fields = line.partition(";")[0].split()
        if fields:
            values.extend(_numbers(fields, number))
        elif stated := _HEADER.match(line):
            header[stated[1].lower()] = int(stated[2])
    table = np.array(values).reshape(-1, len(_COLUMNS))
    return header, _Jobs(*table.round().astype(np.int64).T)


def _numbers(fields: list[str], line_number: int) -> list[float]:
    if len(fields) != FIELDS:
        raise BadRequest(f"Line {line_number} has {counted(len(fields), 'field')}, and a job in SWF has {FIELDS}.")
    try:
        numbers = [float(fields[column]) for column in _COLUMNS]
        if sum(map(abs, numbers)) < LATEST_TIME:
            return numbers
    except ValueError:
        pass
    raise BadRequest(f"Line {line_number} has a field that is no number, or too large: {excerpt(' '.join(fields))}")
