"""Deletes what is past its retention, a batch at a time."""

import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from blahp_py.archive import bulk, schema
from blahp_py.archive.copying.ledger_rows import LONGEST_LIFE, delete_attempts
from blahp_py.archive.copying.source import Scope

BATCH = 2000
_a, _d, _j, _s = schema.attempts.c, schema.decisions.c, schema.condor_jobs.c, schema.sources.c
_TIMES_OF_SUMS = [
    (schema.daily_totals.c.day, schema.DAY),
    (schema.activity.c.minute, schema.MINUTE),
    (schema.vo_activity.c.step, schema.STEP),
]


class _Expiry(NamedTuple):
    gateways: list[str]
    retired: list[str]
    """Those of them that have been silent for the whole retention. Their unfinished jobs go too."""
    horizon: float


def prune(connection: sa.Connection, scope: Scope) -> bool:
    """Whether more is left. A gateway prunes its own rows, and those of gateways that have been silent for as long."""
    silent = sa.select(_s.gateway).group_by(_s.gateway).having(sa.func.max(_s.checked_at) < scope.horizon)
    retired = [name for name in connection.scalars(silent) if name != scope.gateway]
    expiry = _Expiry([scope.gateway, *retired], retired, scope.horizon)
    if BATCH in [batch(connection, expiry) for batch in (_prune_attempts, _prune_condor_jobs, _prune_decisions)]:
        return True
    _prune_the_rest(connection, expiry)
    return False


def _prune_attempts(connection: sa.Connection, expiry: _Expiry) -> int:
    is_over = (_a.ended_at > 0) | (_a.created_at < expiry.horizon - LONGEST_LIFE) | _a.gateway.in_(expiry.retired)
    ids = _oldest(connection, expiry, _a.created_at, is_over, sa.func.coalesce(_a.ended_at, 0) < expiry.horizon)
    delete_attempts(connection, ids)
    return len(ids)


def _prune_condor_jobs(connection: sa.Connection, expiry: _Expiry) -> int:
    is_over = ~schema.IS_QUEUED | _j.gateway.in_(expiry.retired)
    ids = _oldest(connection, expiry, _j.queued_at, is_over, sa.func.coalesce(_j.completed_at, 0) < expiry.horizon)
    connection.execute(sa.delete(schema.condor_jobs).where(_j.id.in_(ids)))
    return len(ids)


def _prune_decisions(connection: sa.Connection, expiry: _Expiry) -> int:
    """An admin's order can be in force for years, and only the archive tells other hosts of it."""
    ids = _oldest(connection, expiry, _d.at, (_d.username != "") | _d.gateway.in_(expiry.retired))
    kinds = connection.execute(sa.select(_d.gateway, _d.policy, _d.action).where(_d.id.in_(ids)))
    bulk.add(connection, schema.pruned_decisions, [(*kind, 1) for kind in kinds])
    connection.execute(sa.delete(schema.decisions).where(_d.id.in_(ids)))
    return len(ids)


def _prune_the_rest(connection: sa.Connection, expiry: _Expiry) -> None:
    for column, unit in _TIMES_OF_SUMS:
        first_kept = int(expiry.horizon // unit)
        is_old = column.table.c.gateway.in_(expiry.gateways) & (column < first_kept)
        if "core_change" in column.table.c:
            _move_starts(connection, column.table, is_old, first_kept)
        connection.execute(sa.delete(column.table).where(is_old))
    for table in schema.queue_entries, schema.services, schema.slurm_calls, schema.sources:
        connection.execute(sa.delete(table).where(table.c.gateway.in_(expiry.retired)))


def _move_starts(connection: sa.Connection, table: sa.Table, is_old: sa.ColumnElement[bool], first_kept: int) -> None:
    """A run that reaches over the horizon now starts there. With its end alone, it would seem to have run for ever."""
    _, *keys = table.primary_key
    cores = sa.func.sum(table.c.core_change)
    rows = connection.execute(sa.select(*keys, cores).where(is_old).group_by(*keys).having(cores != 0)).all()
    bulk.add(connection, table, [(first_kept, *row, *[0] * (len(table.c) - len(row) - 1)) for row in rows])


def _oldest(connection: sa.Connection, expiry: _Expiry, born: sa.Column[float], *conditions: Any) -> list[int]:
    row = born.table.c
    query = sa.select(row.id).where(row.gateway.in_(expiry.gateways), born < expiry.horizon, *conditions)
    return list(connection.scalars(query.order_by(born).limit(BATCH)))


def horizon_of(retention_days: float) -> float:
    return max(time.time() - retention_days * schema.DAY, 0) if retention_days > 0 else 0
