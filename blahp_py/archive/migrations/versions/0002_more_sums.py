"""Sums up the core-seconds of the attempts that succeeded, and the CPU time."""

import sqlalchemy as sa
from alembic import op

from blahp_py.archive import first_schema

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_columns("daily_totals", ["succeeded_core_seconds", "cpu_seconds"], sqlite_with_rowid=False)
    _add_columns("totals", ["succeeded_core_seconds"])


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
