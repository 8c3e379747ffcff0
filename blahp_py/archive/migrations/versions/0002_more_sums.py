"""Sums up the core-seconds of successes, the CPU time and each VO's activity, and indexes what the portal lists."""

import time

import sqlalchemy as sa
from alembic import op

from blahp_py.archive import first_schema

revision = "0002"
down_revision = "0001"

LONGEST_SPAN = 31 * 86400
"""The portal looks no further back."""


def upgrade() -> None:
    _add_columns("daily_totals", ["succeeded_core_seconds", "cpu_seconds"], sqlite_with_rowid=False)
    _add_columns("totals", ["succeeded_core_seconds"])
    _add_vo_activity()
    _add_indexes()


def _add_vo_activity() -> None:
    sums = ("core_change", "core_moment", "attempts", "preemptions", "queue_count", "queue_seconds")
    op.create_table(
        "vo_activity",
        sa.Column("step", sa.BigInteger(), primary_key=True),
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("gateway", "vo", "fate")),
        *(sa.Column(name, sa.Double(), nullable=False) for name in sums),
        sqlite_with_rowid=False,
    )
    rows = first_schema.vo_activity(time.time() - LONGEST_SPAN, op.get_bind().dialect.name)
    op.execute(f"INSERT INTO vo_activity {rows}")


def _add_indexes() -> None:
    op.execute("CREATE INDEX attempts_by_vo ON attempts (lower(vo), created_at)")
    op.execute(
        "CREATE INDEX unsuccessful_attempts ON attempts (outcome, created_at)"
        " WHERE (outcome <> 'exited' OR coalesce(exit_code, -1) <> 0)"
    )
    op.execute(
        "CREATE INDEX waiting_condor_jobs ON condor_jobs (queued_at, gateway, vo)"
        " WHERE place = 'queue' AND status = 'idle' AND routed_to || slurm_id = ''"
    )


def _add_columns(table: str, columns: list[str], **table_options: bool) -> None:
    connection, keys = op.get_bind(), first_schema.keys_of(table)
    rows = connection.execute(first_schema.with_new_sums(table, connection.dialect.name)).mappings().all()
    is_the_row = " AND ".join(f"{key} = :{key}" for key in keys)
    for column in columns:
        op.add_column(table, sa.Column(column, sa.Double(), nullable=False, server_default="0"))
        if changed := [dict(row) for row in rows if row[column]]:
            connection.execute(sa.text(f"UPDATE {table} SET {column} = :{column} WHERE {is_the_row}"), changed)
    # With a default, a service of the earlier release that still runs would go on, and count successes as failures.
    with op.batch_alter_table(table, table_kwargs=table_options) as altered:
        for column in columns:
            altered.alter_column(column, server_default=None)
