"""Deletes what is past its retention, a batch at a time."""

import time

import sqlalchemy as sa

from blahp_py.archive import bulk, schema
from blahp_py.archive.copying.ledger_rows import LONGEST_LIFE, delete_attempts
from blahp_py.archive.copying.source import Scope

BATCH = 2000
_a, _d, _j, _s = schema.attempts.c, schema.decisions.c, schema.condor_jobs.c, schema.sources.c


def prune(connection: sa.Connection, scope: Scope) -> bool:
    """Whether more is left. A gateway prunes its own rows, and those of gateways that have been silent for as long."""
    silent = sa.select(_s.gateway).group_by(_s.gateway).having(sa.func.max(_s.checked_at) < scope.horizon)
    retired = [name for name in connection.scalars(silent) if name != scope.gateway]
    gateways, horizon = [scope.gateway, *retired], scope.horizon

    old = _a.gateway.in_(gateways) & (_a.created_at < horizon) & (sa.func.coalesce(_a.ended_at, 0) < horizon)
    old &= (_a.ended_at > 0) | (_a.created_at < horizon - LONGEST_LIFE) | _a.gateway.in_(retired)
    attempt_ids = list(connection.scalars(sa.select(_a.id).where(old).order_by(_a.created_at).limit(BATCH)))
    delete_attempts(connection, attempt_ids)

    old = _j.gateway.in_(gateways) & (_j.queued_at < horizon) & (sa.func.coalesce(_j.completed_at, 0) < horizon)
    old &= ~schema.IS_QUEUED | _j.gateway.in_(retired)
    job_ids = list(connection.scalars(sa.select(_j.id).where(old).order_by(_j.queued_at).limit(BATCH)))
    connection.execute(sa.delete(schema.condor_jobs).where(_j.id.in_(job_ids)))

    old = _d.gateway.in_(gateways) & (_d.at < horizon)
    decision_ids = list(connection.scalars(sa.select(_d.id).where(old).order_by(_d.at).limit(BATCH)))
    kinds = connection.execute(sa.select(_d.gateway, _d.policy, _d.action).where(_d.id.in_(decision_ids)))
    bulk.add(connection, schema.pruned_decisions, [(*kind, 1) for kind in kinds])
    connection.execute(sa.delete(schema.decisions).where(_d.id.in_(decision_ids)))

    if BATCH in (len(attempt_ids), len(job_ids), len(decision_ids)):
        return True
    for column, unit in (schema.daily_totals.c.day, schema.DAY), (schema.activity.c.minute, schema.MINUTE):
        table = column.table
        connection.execute(sa.delete(table).where(table.c.gateway.in_(gateways), column < int(horizon // unit)))
    for table in schema.queue_entries, schema.services, schema.slurm_calls, schema.sources:
        connection.execute(sa.delete(table).where(table.c.gateway.in_(retired)))
    return False


def horizon_of(retention_days: float) -> float:
    return max(time.time() - retention_days * schema.DAY, 0) if retention_days > 0 else 0
