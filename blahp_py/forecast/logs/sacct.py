"""The jobs in a listing of sacct, from whichever columns it has."""

import re
from array import array
from collections.abc import Iterable

import numpy as np

from blahp_py.errors import BadRequest
from blahp_py.forecast.history import MAX_CORES, History, Integers, NodeLists, counted
from blahp_py.forecast.logs import times
from blahp_py.forecast.logs.listing import HOW_TO_SAVE, Listing
from blahp_py.forecast.logs.times import UNKNOWN
from blahp_py.text import excerpt

_WIDEN = "Save the listing again with --parsable2."
_CPUS_IN_TRES = re.compile(r"(?:^|,)cpu=([^,]*)")
_COUNT = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)([KM]?)")
_UNITS = {"": 1, "K": 1024, "M": 1024**2}
_NO_NODES = {"", "none assigned", "none", "(null)"}


class _Columns:
    """Where each fact stands in a row. One that the listing lacks stands in an empty field that is added at the end."""

    def __init__(self, headings: list[str]) -> None:
        self._headings = headings
        self.absent = len(headings)
        self.job = self._first("jobidraw", "jobid")
        self.name = self._first("jobname")
        self.start = self._first("start")
        self.end = self._first("end")
        self.elapsed = self._first("elapsedraw", "elapsed")
        self.cores = self._first("alloccpus", "ncpus", "alloctres", "reqcpus")
        self.nodes = self._first("nodelist")
        self.user = self._first("user", "uid")
        self.cluster = self._first("cluster")
        self.empty_in_a_step = self._first("user", "partition")
        if self.cores == self.absent or [self.start, self.end, self.elapsed].count(self.absent) > 1:
            raise BadRequest(
                "The listing needs AllocCPUS, and two of Start, End and Elapsed, "
                f"but has {excerpt(', '.join(filter(None, headings)), 200)}. Save one with: {HOW_TO_SAVE}"
            )
        self.cores_heading = headings[self.cores]
        self.needs_elapsed = self.absent in (self.start, self.end)

    def _first(self, *names: str) -> int:
        return next((self._headings.index(name) for name in names if name in self._headings), self.absent)


class _Allocations:
    """The rows that are no steps, column by column, since a million objects would not fit into memory."""

    def __init__(self, columns: _Columns) -> None:
        self._columns = columns
        self.line_numbers, self.job_hashes, self.cores, self.elapsed, self.node_lists = (array("q") for _ in range(5))
        self.starts: list[str] = []
        self.ends: list[str] = []
        self.places_of_node_lists: dict[str, int] = {}
        self.users: set[str] = set()
        self.clusters: set[str] = set()

    def add(self, number: int, fields: list[str]) -> None:
        columns = self._columns
        job = fields[columns.job].strip()
        if self._is_step(job, fields) or not "".join(fields).strip():
            return
        if columns.job != columns.absent and not job[:1].isdecimal():
            raise BadRequest(f"'{excerpt(job)}' is no job id.")
        self.line_numbers.append(number)
        self.job_hashes.append(hash(job) if job and not job.endswith("+") else number)
        self.cores.append(_cores(fields[columns.cores].strip(), columns.cores_heading))
        self.elapsed.append(_elapsed(fields[columns.elapsed].strip(), columns.needs_elapsed))
        self.starts.append(fields[columns.start].strip())
        self.ends.append(fields[columns.end].strip())
        places = self.places_of_node_lists
        self.node_lists.append(places.setdefault(fields[columns.nodes].strip(), len(places)))
        self.users.add(fields[columns.user].strip())
        self.clusters.add(fields[columns.cluster].strip())

    def _is_step(self, job: str, fields: list[str]) -> bool:
        columns = self._columns
        if "." in job:
            return True
        if job and not job.endswith("+"):
            return False
        if columns.empty_in_a_step != columns.absent:
            return not fields[columns.empty_in_a_step].strip()
        if job:
            raise BadRequest(f"JobID '{excerpt(job)}' is truncated, so a job cannot be told from its steps. {_WIDEN}")
        if columns.job == columns.absent and fields[columns.name].strip() in ("batch", "extern"):
            raise BadRequest(f"The listing has steps, but no JobID to tell them by. Save one with: {HOW_TO_SAVE}")
        return False


def read(lines: Iterable[str]) -> History:
    listing = Listing(lines)
    columns = _Columns(listing.headings)
    rows = _Allocations(columns)
    for number, fields in listing.rows():
        try:
            rows.add(number, [*fields, ""])
        except BadRequest as error:
            raise BadRequest(f"Line {number}: {error}") from None
    if len(rows.clusters - {""}) > 1:
        names = excerpt(", ".join(sorted(rows.clusters)))
        raise BadRequest(f"The listing mixes the clusters {names}. Save one for each, with sacct --clusters.")
    assumptions = _doubts_about_the_listing(columns, rows)
    start, end = _spans(rows, assumptions)
    cores = np.array(rows.cores)
    without_cores = int(np.sum((start != UNKNOWN) & (end > start) & (cores == 0)))
    if without_cores:
        assumptions.append(f"Left out, for running on no cores: {counted(without_cores, 'job')}.")
    jobs = np.flatnonzero((start != UNKNOWN) & (cores > 0))
    jobs = _without_repeats(jobs, np.array(rows.job_hashes), start, end, assumptions)
    jobs = _with_ends(jobs, start, end, assumptions)
    node_lists = _node_lists(list(rows.places_of_node_lists), np.array(rows.node_lists)[jobs], assumptions)
    return History(start[jobs], end[jobs], cores[jobs], node_lists, assumptions=assumptions)


def _cores(text: str, heading: str) -> int:
    count = text
    if heading == "alloctres":
        in_tres = _CPUS_IN_TRES.search(text)
        count = in_tres[1] if in_tres else text
    found = _COUNT.fullmatch(count or "0")
    if count.endswith("+"):
        raise BadRequest(f"the number of cores '{excerpt(text)}' is truncated. {_WIDEN}")
    cores = float(found[1]) * _UNITS[found[2]] if found else -1
    # sacct can write a large count as 1.50K, but nothing else has a fraction.
    if not found or cores > MAX_CORES or (cores % 1 and not found[2]):
        raise BadRequest(f"'{excerpt(text)}' is no number of cores.")
    return round(cores)


def _elapsed(text: str, is_needed: bool) -> int:
    if not text.endswith("+"):
        return times.seconds(text)
    if is_needed:
        raise BadRequest(f"Elapsed '{excerpt(text)}' is truncated. {_WIDEN}")
    return UNKNOWN


def _doubts_about_the_listing(columns: _Columns, rows: _Allocations) -> list[str]:
    doubts = []
    if columns.job == columns.empty_in_a_step == columns.absent:
        doubts.append("Without a JobID column, every row counts as a job. That is right only for sacct --allocations.")
    if columns.cores_heading == "reqcpus":
        doubts.append("Without an AllocCPUS column, jobs are taken to have the cores that they asked for.")
    if columns.user != columns.absent and len(rows.users) == 1:
        doubts.append(
            "All jobs are one user's. If there are others, sacct lacked --allusers or PrivateData hid them, "
            "and far fewer cores were idle."
        )
    return doubts


def _spans(rows: _Allocations, assumptions: list[str]) -> tuple[Integers, Integers]:
    """Elapsed fills in what Start and End lack."""
    start, end = _moments(rows)
    elapsed = np.array(rows.elapsed)
    has_elapsed = elapsed != UNKNOWN
    if any(rows.ends) and not any(rows.starts):
        start = np.where((end != UNKNOWN) & has_elapsed, end - elapsed, UNKNOWN)
        assumptions.append("Without a Start column, jobs that were still running are left out.")
    # A running job has no end yet, and an end lies before its start if the clocks were put back in between.
    return start, np.where((end < start) & has_elapsed, start + elapsed, end)


def _with_ends(jobs: Integers, start: Integers, end: Integers, assumptions: list[str]) -> Integers:
    """Gives the running jobs an end, and returns those that have run for some time."""
    running = jobs[end[jobs] == UNKNOWN]
    if len(running):
        end[running] = max(start[jobs].max(), end[jobs].max())
        assumptions.append(f"Taken to run until the log ends, for lack of an end: {counted(len(running), 'job')}.")
    backwards = jobs[end[jobs] < start[jobs]]
    if len(backwards):
        assumptions.append(f"Left out, for an end before the start: {counted(len(backwards), 'job')}.")
    return jobs[end[jobs] > start[jobs]]


def _moments(rows: _Allocations) -> tuple[Integers, Integers]:
    texts = rows.starts + rows.ends
    try:
        start, end = np.split(times.moments(texts), 2)
    except times.BadTime as error:
        raise BadRequest(f"Line {rows.line_numbers[texts.index(error.text) % len(rows.starts)]}: {error}") from None
    return start, end


def _without_repeats(jobs: Integers, ids: Integers, start: Integers, end: Integers, assumptions: list[str]) -> Integers:
    """Listings that were joined overlap. A requeued job has another start for each run, and keeps them all."""
    ordered = jobs[np.lexsort((end[jobs], start[jobs], ids[jobs]))]
    is_last = np.ones(len(ordered), bool)
    is_last[:-1] = (ids[ordered[1:]] != ids[ordered[:-1]]) | (np.diff(start[ordered]) != 0)
    if not is_last.all():
        assumptions.append(f"Left out, as repeats of another row: {counted(int(np.sum(~is_last)), 'row')}.")
    return np.sort(ordered[is_last])


def _node_lists(texts: list[str], of_job: Integers, assumptions: list[str]) -> NodeLists | None:
    used, of_job = np.unique(of_job, return_inverse=True)
    texts = [texts[place] for place in used]
    if truncated := [text for text in texts if text.endswith("+")]:
        assumptions.append(f"NodeList is truncated, as in '{excerpt(truncated[0])}', so it is not used. {_WIDEN}")
        return None
    if any(text.strip(", \t").lower() in _NO_NODES for text in texts):
        if len(texts) > 1:
            assumptions.append("Some jobs that ran have no NodeList, so it is not used.")
        return None
    return NodeLists(texts, of_job)
