"""Sums up the core-seconds of the attempts that succeeded."""

import sqlalchemy as sa
from alembic import op

from blahp_py.archive import first_schema

revision = "0002"
down_revision = "0001"

COLUMN = "succeeded_core_seconds"


def upgrade() -> None:
    _add_column("daily_totals", sqlite_with_rowid=False)
    _add_column("totals")


def _add_column(table: str, **table_options: bool) -> None:
    connection, keys = op.get_bind(), first_schema.keys_of(table)
    rows = connection.execute(first_schema.with_succeeded_core_seconds(table, connection.dialect.name)).mappings().all()
    op.add_column(table, sa.Column(COLUMN, sa.Double(), nullable=False, server_default="0"))
    is_the_row = " AND ".join(f"{key} = :{key}" for key in keys)
    successes = [dict(row) for row in rows if row[COLUMN]]
    if successes:
        connection.execute(sa.text(f"UPDATE {table} SET {COLUMN} = :{COLUMN} WHERE {is_the_row}"), successes)
    # With a default, a service of the earlier release that still runs would go on, and count successes as failures.
    with op.batch_alter_table(table, table_kwargs=table_options) as altered:
        altered.alter_column(COLUMN, server_default=None)
