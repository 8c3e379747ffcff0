"""Fills an archive with a month of jobs, in SQL alone. Job N is CE job 2N.0, grid job 2N+1.0 and Slurm job N."""

import contextlib

import sqlalchemy as sa

from blahp_py.archive import ads, bulk, first_schema, schema

DAYS = 30
# Ads and scripts of their real size would make five million jobs take 40 GB in each database.
STUB = ads.pack(b"A = 1")

_JOBS = """(SELECT n, {start} + n * CAST({gap} AS DOUBLE PRECISION) AS t,
    'user' || (n % 200) AS who, 'vo' || (n % 20) AS vo,
    (2 * n) || '.0' AS ce, (2 * n + 1) || '.0' AS grid, 'slurm/20260101/' || n AS gahp FROM {numbers}) AS jobs"""
_ATTEMPT = {
    "id": "n", "gateway": "'large'", "username": "who", "tag": "grid || '_bp1_0123456789abcdef_abcdef'",
    "gahp_id": "gahp", "slurm_id": "'' || n", "condor_id": "grid", "ce_job_id": "ce", "vo": "vo", "state": "'ended'",
    "cluster": "'cluster' || (n / 200 % 4)", "node": "'node' || (n % 4999)", "partition": "'backfill'",
    "outcome": "CASE n % 7 WHEN 0 THEN 'preempted' WHEN 1 THEN 'time_limit' WHEN 2 THEN 'removed' ELSE 'exited' END",
    "cores": "8", "exit_code": "0", "created_at": "t", "started_at": "t + 60", "ended_at": "t + 3660",
    "wall_seconds": "3600",
}  # fmt: skip
_CONDOR_JOB = {
    "id": "2 * n + copy", "gateway": "'large'", "condor_id": "(2 * n + copy) || '.0'", "place": "'history'",
    "username": "who", "vo": "vo", "status": "'completed'", "universe": "5 + 4 * copy", "queued_at": "t - 2 + copy",
    "routed_from": "CASE copy WHEN 1 THEN ce ELSE '' END", "routed_to": "CASE copy WHEN 0 THEN grid ELSE '' END",
    "gahp_id": "CASE copy WHEN 1 THEN gahp ELSE '' END", "slurm_id": "CASE copy WHEN 1 THEN '' || n ELSE '' END",
    "completed_at": "t + 3670", "ad": ":stub",
}  # fmt: skip
_COPIES = "(SELECT 0 AS copy UNION ALL SELECT 1) AS copies"
_STEPS = """(SELECT 0 AS delay, 'created' AS kind UNION ALL SELECT 1, 'submitted' UNION ALL SELECT 60, 'running'
    UNION ALL SELECT 3660, 'ended') AS steps"""
_DAILY_TOTALS = """INSERT INTO daily_totals SELECT CAST(ended_at AS BIGINT) / 86400, gateway, username, vo, cluster,
    outcome, count(*), sum(CASE outcome WHEN 'exited' THEN 1 ELSE 0 END), sum(cores * wall_seconds), count(*),
    sum(started_at - created_at), sum(CASE outcome WHEN 'exited' THEN cores * wall_seconds ELSE 0 END), 0
    FROM attempts WHERE outcome IS NOT NULL GROUP BY 1, 2, 3, 4, 5, 6"""
_LAST_DAY_IS_LIVE = """UPDATE attempts SET state = CASE id % 3 WHEN 0 THEN 'pending' ELSE 'running' END, outcome = NULL,
    exit_code = NULL, ended_at = NULL, wall_seconds = NULL WHERE id > {last_ended}"""
_ACTIVITY = """INSERT INTO activity SELECT CAST(ended_at AS BIGINT) / 60, gateway, 0, 0, count(*)
    FROM attempts WHERE outcome = 'preempted' GROUP BY 1, 2"""


def fill(archive, count, end):
    """Whole or not at all. Indexes are built after the load, and neither database writes the rows to its log."""
    jobs = _JOBS.format(start=end - DAYS * schema.DAY, gap=DAYS * schema.DAY / count, numbers=_numbers(archive, count))
    _outside_a_transaction(archive, sqlite=["PRAGMA journal_mode = TRUNCATE", "PRAGMA cache_size = -500000"])
    with archive.writing() as connection, _without_indexes(connection):
        for statement in (
            _insert(schema.attempts, _ATTEMPT, jobs),
            _insert(schema.condor_jobs, _CONDOR_JOB, f"{jobs} CROSS JOIN {_COPIES}"),
            f"INSERT INTO events SELECT n, t + delay, kind, '' FROM {jobs} CROSS JOIN {_STEPS}",
            f"INSERT INTO scripts SELECT n, :stub FROM {jobs}",
            _LAST_DAY_IS_LIVE.format(last_ended=count - count // DAYS),
            _DAILY_TOTALS,
            _ACTIVITY,
            f"INSERT INTO vo_activity {first_schema.vo_activity(0, connection.dialect.name)}",
        ):
            connection.execute(sa.text(statement), {"stub": STUB})
    # Or else autovacuum would work through the new rows while we measure.
    _outside_a_transaction(archive, sqlite=["PRAGMA journal_mode = WAL"], postgresql=["VACUUM ANALYZE"])


@contextlib.contextmanager
def _without_indexes(connection):
    indexes = [*schema.attempts.indexes, *schema.condor_jobs.indexes]
    tables = [schema.attempts, schema.condor_jobs, schema.events, schema.scripts]
    of_postgresql = tables if connection.dialect.name == "postgresql" else []
    for index in indexes:
        index.drop(connection)
    for table in of_postgresql:
        connection.exec_driver_sql(f"TRUNCATE {table}; ALTER TABLE {table} DROP CONSTRAINT {table}_pkey")
    yield
    for table in of_postgresql:
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD PRIMARY KEY ({', '.join(table.primary_key.c.keys())})")
        if "id" in table.c:
            connection.exec_driver_sql(f"SELECT setval('{table}_id_seq', max(id)) FROM {table}")
    for index in indexes:
        index.create(connection)


def _outside_a_transaction(archive, **statements):
    with archive.reading() as connection:
        if not archive.is_sqlite:
            connection.execution_options(isolation_level="AUTOCOMMIT")
        for statement in statements.get(connection.dialect.name, []):
            connection.exec_driver_sql(statement).close()


def multiply_queue(archive, pilots):
    """From the rows of one pilot, which are the jobs 1.0 and 2.0."""
    job = {name: name for name in bulk.columns_of(schema.condor_jobs)}
    job["condor_id"] = "(2 * n + CASE condor_id WHEN '1.0' THEN 1 ELSE 2 END) || '.0'"
    job["routed_from"] = "CASE condor_id WHEN '2.0' THEN (2 * n + 1) || '.0' ELSE '' END"
    entry = {name: name for name in bulk.columns_of(schema.queue_entries)} | {"cluster_id": "2 * n + cluster_id"}
    with archive.writing() as connection:
        if connection.scalar(sa.select(sa.func.count()).select_from(schema.condor_jobs)) == 2:
            for table, values in (schema.condor_jobs, job), (schema.queue_entries, entry):
                source = f"{_numbers(archive, pilots - 1)} CROSS JOIN {table}"
                connection.exec_driver_sql(
                    f"INSERT INTO {table} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM {source}"
                )
    _outside_a_transaction(archive, postgresql=["VACUUM ANALYZE"])


def _numbers(archive, count):
    counted = f"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {count}) SELECT n FROM c"
    return f"({counted if archive.is_sqlite else f'SELECT generate_series(1, {count}) AS n'}) AS numbers"


def is_filled(archive):
    with archive.reading() as connection:
        return bool(connection.scalar(sa.select(schema.attempts.c.id).limit(1)))


def _insert(table, values, source):
    values = {column.name: "''" for column in table.c if not column.nullable} | values
    return f"INSERT INTO {table.name} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM {source}"
