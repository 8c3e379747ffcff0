"""Lists jobs a page at a time, newest first, in a time that does not grow with the archive.

No index fits every mix of filters. So a search goes back through ever longer stretches of time, and where it would
take too long, it gives what it has and says where to go on.
"""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import sqlalchemy as sa

from blahp_py.archive import schema
from blahp_py.archive.database import Archive
from blahp_py.archive.filters import JobFilter, of_attempts, of_condor_jobs
from blahp_py.archive.jobs import ATTEMPT_COLUMNS, CONDOR_JOB_COLUMNS
from blahp_py.archive.records import Attempt, CondorJob
from blahp_py.errors import BadRequest
from blahp_py.text import excerpt

SEARCH_SECONDS = 0.4
FIRST_STRETCH, LONGEST_STRETCH = 10_000, 200_000
"""In attempts, on average. For a longer one, PostgreSQL can choose to read the whole table."""
GROWTH = 1.5
"""The stretch in which the time runs out takes about half as long again as all before it."""

T = TypeVar("T")


class Place(NamedTuple):
    """In a list. The next page has what is older."""

    born: float
    row_id: int

    def __str__(self) -> str:
        return f"{self.born!r}_{self.row_id}"

    @classmethod
    def read(cls, text: str) -> "Place":
        if not text:
            return cls(math.inf, 0)
        if not (found := re.fullmatch(r"(-?[0-9]{1,17}(?:\.[0-9]{1,30})?(?:e-[0-9]{1,3})?)_([0-9]{1,18})", text)):
            raise BadRequest(f"'{excerpt(text)}' is no place in a list. Start again from the first page.")
        return cls(float(found[1]), int(found[2]))


@dataclass
class Page(Generic[T]):
    rows: list[T]
    next: Place | None = None
    """None on the last page."""
    is_cut_short: bool = False
    """The search ran out of time at `next`, and older jobs may match."""


def page_of_attempts(archive: Archive, wanted: JobFilter, start: Place, size: int) -> Page[Attempt]:
    a = schema.attempts.c
    query = sa.select(*ATTEMPT_COLUMNS).where(*of_attempts(wanted, a.created_at))
    rows: list[Sequence[Any]] = []
    deadline = time.monotonic() + SEARCH_SECONDS
    with archive.reading() as connection:
        oldest, newest, seconds_each = _extent(connection)
        oldest, newest = max(oldest, wanted.since or oldest), min(newest, wanted.until or newest)
        stretch = FIRST_STRETCH * seconds_each
        place = min(start, Place(newest + 1, 0))
        while place.born >= oldest:
            floor = place.born - stretch
            rows += _older(connection, query.where(a.created_at >= floor), a.created_at, place, size + 1 - len(rows))
            place, stretch = Place(floor, 0), min(stretch * GROWTH, LONGEST_STRETCH * seconds_each)
            if len(rows) > size:
                break
            if time.monotonic() > deadline and floor >= oldest:
                return Page([Attempt._make(row[:-2]) for row in rows], place, is_cut_short=True)
    return Page([Attempt._make(row[:-2]) for row in rows[:size]], _place_after(rows, size))


def page_before_slurm(archive: Archive, wanted: JobFilter, start: Place, size: int) -> Page[CondorJob]:
    """The jobs that wait in the schedd. They have an index of their own."""
    query = sa.select(*CONDOR_JOB_COLUMNS).where(sa.text(schema.IS_BEFORE_SLURM), *of_condor_jobs(wanted))
    with archive.reading() as connection:
        rows = _older(connection, query, schema.condor_jobs.c.queued_at, start, size + 1)
    return Page([CondorJob._make(row[:-2]) for row in rows[:size]], _place_after(rows, size))


def _extent(connection: sa.Connection) -> tuple[float, float, float]:
    """When the first and the last attempt were submitted, and the average time from one to the next."""
    a = schema.attempts.c
    ends = (sa.select(end(column)) for column in (a.created_at, a.id) for end in (sa.func.min, sa.func.max))
    oldest, newest, first_id, last_id = connection.execute(sa.select(*(each.scalar_subquery() for each in ends))).one()
    if oldest is None:
        return math.inf, 0, 0
    return oldest, newest, (newest + 1 - oldest) / (last_id + 1 - first_id)


def _older(
    connection: sa.Connection, query: sa.Select[Any], born: sa.Column[float], place: Place, count: int
) -> list[Sequence[Any]]:
    """Each row ends with its own place."""
    row_id = born.table.c.id
    query = query.add_columns(born.label("born"), row_id)
    query = query.where(born <= place.born, (born < place.born) | (row_id + 0 < place.row_id))
    return list(connection.execute(query.order_by(born.desc(), row_id.desc()).limit(count)))


def _place_after(rows: list[Sequence[Any]], size: int) -> Place | None:
    return Place(*rows[size - 1][-2:]) if len(rows) > size else None
