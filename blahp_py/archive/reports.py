"""Sums over many jobs, from the roll-ups and the live attempts, so that their cost does not grow with the archive."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from blahp_py.archive import schema
from blahp_py.archive.database import Archive
from blahp_py.job.attempt import End, State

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
    found = rows_of(archive, query, d, gateway)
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
    query = sa.select(*groups, sa.func.count(), cores).where(is_live(*State)).group_by(*groups)
    return sorted(map(LiveCount._make, rows_of(archive, query, a, gateway)))


def totals(archive: Archive, gateway: str = "") -> list[Total]:
    """Of all attempts that ever ended. Retention leaves them alone, so they only grow."""
    return sorted(map(Total._make, rows_of(archive, sa.select(schema.totals), schema.totals.c, gateway)))


def slurm_calls(archive: Archive, gateway: str = "") -> list[SlurmCalls]:
    """They only grow, also when a ledger is started anew."""
    return sorted(map(SlurmCalls._make, rows_of(archive, sa.select(schema.slurm_calls), schema.slurm_calls.c, gateway)))


def source_states(archive: Archive, gateway: str = "") -> list[SourceState]:
    s = schema.sources.c
    query = sa.select(s.gateway, s.name, s.fault, s.checked_at)
    return sorted(map(SourceState._make, rows_of(archive, query, s, gateway)))


def oldest_live_attempts(archive: Archive, gateway: str = "") -> Sequence[Sequence[Any]]:
    """The gateway, the user and the time of submission, for each user whose jobs a GAHP has to poll."""
    a = schema.attempts.c
    query = sa.select(a.gateway, a.username, sa.func.min(a.created_at)).group_by(a.gateway, a.username)
    return rows_of(archive, query.where(is_live(State.RUNNING, State.PENDING, State.UNKNOWN)), a, gateway)


def is_live(*states: State) -> sa.ColumnElement[bool]:
    """The states are named so that the index of live attempts serves."""
    return schema.attempts.c.outcome.is_(None) & schema.attempts.c.state.in_([*map(str, states)])


def rows_of(archive: Archive, query: Any, columns: Any, gateway: str) -> Sequence[Sequence[Any]]:
    with archive.reading() as connection:
        return list(connection.execute(query.where(columns.gateway == gateway) if gateway else query))
