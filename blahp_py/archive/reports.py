"""Sums over many jobs, from the roll-ups and the live attempts, so that their cost does not grow with the archive."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from blahp_py.archive import schema
from blahp_py.archive.database import Archive
from blahp_py.archive.schema import MINUTE
from blahp_py.ledger.records import End, State

Grouping = Literal["day", "vo", "cluster", "username", "gateway"]
_EPOCH = date(1970, 1, 1)


@dataclass
class ReportRow:
    group: tuple[str, ...]
    """A value for each grouping. A day is written 2026-01-31."""
    outcomes: Counter[str] = field(default_factory=Counter)
    succeeded: int = 0
    """Those that exited with code 0."""
    core_hours_gained: float = 0
    core_hours_lost: float = 0
    """To preemption. All others count as gained."""
    queue_count: int = 0
    queue_seconds: float = 0

    @property
    def attempts(self) -> int:
        return self.outcomes.total()

    @property
    def average_queue_seconds(self) -> float | None:
        return self.queue_seconds / self.queue_count if self.queue_count else None


class LiveCount(NamedTuple):
    gateway: str
    vo: str
    cluster: str
    state: str
    """ "running", or one in which it waits: "submitting", "pending", "held" or "unknown"."""
    attempts: int
    cores: int


class Total(NamedTuple):
    gateway: str
    vo: str
    cluster: str
    outcome: str
    attempts: int
    succeeded: int
    core_seconds: float


class SlurmCalls(NamedTuple):
    gateway: str
    username: str
    operation: str
    """ "jobs" is the poll."""
    calls: float
    errors: float
    seconds: float
    last_success_at: float
    """0 if there was none."""


class SourceState(NamedTuple):
    gateway: str
    name: str
    fault: str
    checked_at: float


class Point(NamedTuple):
    at: float
    """The start of its step."""
    cores: float
    """In use, on average over the step."""
    preemptions: int


def report(
    archive: Archive, by: Sequence[Grouping], since: date, until: date | None = None, gateway: str = ""
) -> list[ReportRow]:
    """Of the attempts that ended on these days, in UTC, both included. With no grouping, one row for all."""
    d = schema.daily_totals.c
    groups = [d[name] for name in by]
    sums = map(sa.func.sum, (d.attempts, d.succeeded, d.core_seconds, d.queue_count, d.queue_seconds))
    days = d.day.between((since - _EPOCH).days, ((until or date.max) - _EPOCH).days)
    query = sa.select(*groups, d.outcome, *sums).where(days).group_by(*groups, d.outcome).order_by(*groups)
    rows: dict[tuple[str, ...], ReportRow] = {}
    found = _rows(archive, query, d, gateway)
    for *values, outcome, attempts, succeeded, core_seconds, queue_count, queue_seconds in found:
        group = tuple(value if isinstance(value, str) else str(_EPOCH + timedelta(value)) for value in values)
        row = rows.setdefault(group, ReportRow(group))
        row.outcomes[outcome] = int(attempts)
        row.succeeded += int(succeeded)
        row.core_hours_lost += core_seconds / 3600 if outcome == End.PREEMPTED else 0
        row.core_hours_gained += 0 if outcome == End.PREEMPTED else core_seconds / 3600
        row.queue_count += int(queue_count)
        row.queue_seconds += queue_seconds
    return list(rows.values())


def live_counts(archive: Archive, gateway: str = "") -> list[LiveCount]:
    """Of the attempts that have not ended. For one that waits, the cores are those that it asked for."""
    a = schema.attempts.c
    groups = (a.gateway, a.vo, a.cluster, a.state)
    cores = sa.cast(sa.func.sum(sa.func.coalesce(a.cores, a.requested_cores, 1)), sa.BigInteger)
    query = sa.select(*groups, sa.func.count(), cores).where(_is_live(*State)).group_by(*groups)
    return sorted(map(LiveCount._make, _rows(archive, query, a, gateway)))


def totals(archive: Archive, gateway: str = "") -> list[Total]:
    """Of all attempts that ever ended. Retention leaves them alone, so they only grow."""
    return sorted(map(Total._make, _rows(archive, sa.select(schema.totals), schema.totals.c, gateway)))


def slurm_calls(archive: Archive, gateway: str = "") -> list[SlurmCalls]:
    """They only grow, also when a ledger is started anew."""
    return sorted(map(SlurmCalls._make, _rows(archive, sa.select(schema.slurm_calls), schema.slurm_calls.c, gateway)))


def source_states(archive: Archive, gateway: str = "") -> list[SourceState]:
    s = schema.sources.c
    query = sa.select(s.gateway, s.name, s.fault, s.checked_at)
    return sorted(map(SourceState._make, _rows(archive, query, s, gateway)))


def time_series(archive: Archive, since: float, step_minutes: int, gateway: str = "") -> list[Point]:
    """Backfilled cores and preemptions, from the step that holds `since` until now."""
    now, step = time.time(), step_minutes * MINUTE
    first, last = int(since // step), int(now // step)
    change, moment, preemptions = ([0.0] * (last - first + 1) for _ in range(3))
    level = 0.0
    ended = _changes_of_ended(archive, first, step_minutes, gateway)
    for index, cores, core_moment, preempted in itertools.chain(ended, _changes_of_running(archive, step, gateway)):
        if first <= index <= last:
            change[index - first] += cores
            moment[index - first] += core_moment
            preemptions[index - first] += preempted
        elif index > last:
            level -= cores
    level += sum(count.cores for count in live_counts(archive, gateway) if count.state == State.RUNNING)
    points = []
    # Backwards from the cores that are in use now, so that nothing before `since` has to be read.
    for index in reversed(range(len(change))):
        start = (first + index) * step
        cores = level - moment[index] / max(min(step, now - start), 0.001)
        points.append(Point(start, max(cores, 0), int(preemptions[index])))
        level -= change[index]
    return points[::-1]


def _changes_of_ended(archive: Archive, first: int, step_minutes: int, gateway: str) -> Iterator[Sequence[Any]]:
    """For each step: its number, the change in cores, that times the seconds into the step, and the preemptions."""
    m, width = schema.activity.c, sa.literal_column(f"{step_minutes:d}", sa.Integer)
    moment = m.core_moment + m.core_change * (m.minute % width) * MINUTE
    query = sa.select(m.minute // width, *map(sa.func.sum, (m.core_change, moment, m.preemptions)))
    yield from _rows(archive, query.where(m.minute >= first * step_minutes).group_by(m.minute // width), m, gateway)


def _changes_of_running(archive: Archive, step: int, gateway: str) -> Iterator[Sequence[Any]]:
    a, width = schema.attempts.c, sa.literal_column(f"{step:d}", sa.Integer)
    second = sa.cast(sa.func.coalesce(a.started_at, a.created_at), sa.BigInteger)
    cores = sa.func.coalesce(a.cores, a.requested_cores, 1)
    query = sa.select(second // width, sa.func.sum(cores), sa.func.sum(cores * (second % width)))
    query = query.where(_is_live(State.RUNNING)).group_by(second // width)
    return ((index, float(change), float(moment), 0) for index, change, moment in _rows(archive, query, a, gateway))


def _is_live(*states: State) -> sa.ColumnElement[bool]:
    return schema.attempts.c.outcome.is_(None) & schema.attempts.c.state.in_([*map(str, states)])


def _rows(archive: Archive, query: Any, columns: Any, gateway: str) -> Sequence[Sequence[Any]]:
    with archive.reading() as connection:
        return list(connection.execute(query.where(columns.gateway == gateway) if gateway else query))
