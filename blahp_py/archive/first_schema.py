"""Works out what schema 0001 did not sum up: the core-seconds of successes, the CPU time, and each VO's activity.

Migration 0002 stores the result, and a reader that may not migrate the archive uses it in place of the tables.
"""

import sqlalchemy as sa

REVISION = "0001"

_KEYS = {
    "daily_totals": ("day", "gateway", "username", "vo", "cluster", "outcome"),
    "totals": ("gateway", "vo", "cluster", "outcome"),
}
_DAY = {"sqlite": "CAST(ended_at / 86400 AS INTEGER)", "postgresql": "CAST(floor(ended_at / 86400) AS INTEGER)"}
# The runs before the last were preempted, and are summed under that outcome.
_EXITS = """
    SELECT {day} AS day, gateway, username, vo, cluster, outcome, CASE exit_code WHEN 0 THEN 1 ELSE 0 END AS is_success,
        coalesce(nullif(cores, 0), nullif(requested_cores, 0), 1) * CASE
            WHEN restarts > 0 AND ended_at - started_at BETWEEN 0 AND wall_seconds THEN ended_at - started_at
            ELSE coalesce(wall_seconds, 0) END AS seconds
    FROM attempts WHERE outcome = 'exited'
"""
_KEPT = """
    SELECT {keys}, count(*) AS kept, sum(is_success) AS kept_successes,
        sum(seconds) AS kept_seconds, sum(is_success * seconds) AS kept_success_seconds
    FROM ({exits}) AS exits GROUP BY {keys}
"""
# Attempts that retention has deleted are taken to have been equally large, whether they succeeded or not.
_SUMS = """
    SELECT sums.*, CASE
        WHEN succeeded = 0 THEN 0
        WHEN succeeded = sums.attempts THEN core_seconds
        WHEN kept IS NULL OR kept_seconds = 0 THEN core_seconds * succeeded / sums.attempts
        WHEN kept >= sums.attempts OR kept_seconds >= core_seconds
            THEN core_seconds * (kept_success_seconds / kept_seconds)
        ELSE kept_success_seconds
            + (core_seconds - kept_seconds) * (succeeded - kept_successes) / (sums.attempts - kept)
    END AS succeeded_core_seconds
    FROM {table} AS sums LEFT JOIN ({kept}) AS kept_attempts USING ({keys})
"""
_WITH_CPU = """
    SELECT split.*, coalesce(cpu, 0) AS cpu_seconds FROM ({sums}) AS split LEFT JOIN (
        SELECT {keys}, sum(cpu) AS cpu FROM (
            SELECT {day} AS day, gateway, username, vo, cluster, outcome,
                coalesce(user_cpu, 0) + coalesce(system_cpu, 0) AS cpu
            FROM attempts WHERE outcome IS NOT NULL
        ) AS ended GROUP BY {keys}
    ) AS used USING ({keys})
"""
# As `copying/rollups.py` sums them. The runs before an attempt's last count as one that was preempted, just before it.
_VO_ACTIVITY = """
    WITH ended AS (
        SELECT gateway, vo, ended_at, coalesce(restarts, 0) AS restarts, coalesce(wall_seconds, 0) AS wall_seconds,
            coalesce(nullif(cores, 0), nullif(requested_cores, 0), 1) AS cores,
            CASE WHEN outcome = 'preempted' THEN 'lost' WHEN outcome = 'exited' AND exit_code = 0 THEN 'finished'
                ELSE 'failed' END AS fate,
            CASE WHEN restarts > 0 AND ended_at - started_at BETWEEN 0 AND wall_seconds THEN ended_at - started_at
                ELSE coalesce(wall_seconds, 0) END AS seconds,
            CASE WHEN started_at >= created_at AND coalesce(restarts, 0) = 0 AND tag <> gahp_id
                THEN started_at - created_at END AS wait
        FROM attempts WHERE outcome IS NOT NULL AND ended_at >= {since:d}
    ), changes AS (
        SELECT gateway, vo, fate, ended_at AS at, -cores AS change, 1 AS attempts,
            CASE fate WHEN 'lost' THEN 1 ELSE 0 END AS preemptions, wait FROM ended
        UNION ALL SELECT gateway, vo, fate, ended_at - seconds, cores, 0, 0, NULL FROM ended
        UNION ALL SELECT gateway, vo, 'lost', ended_at - seconds, -cores, 0, restarts, NULL
            FROM ended WHERE restarts > 0
        UNION ALL SELECT gateway, vo, 'lost', ended_at - wall_seconds, cores, 0, 0, NULL FROM ended WHERE restarts > 0
    )
    SELECT {step} AS step, gateway, vo, fate, sum(change) AS core_change,
        sum(change * (at - 600 * {step})) AS core_moment, sum(attempts) AS attempts, sum(preemptions) AS preemptions,
        count(wait) AS queue_count, coalesce(sum(wait), 0) AS queue_seconds
    FROM changes GROUP BY 1, 2, 3, 4
"""
_STEP = {"sqlite": "CAST(at / 600 AS INTEGER)", "postgresql": "CAST(floor(at / 600) AS BIGINT)"}


def vo_activity(since: float, dialect: str) -> sa.TextClause:
    """Selects the rows of that table, for the attempts that have ended since then."""
    return sa.text(_VO_ACTIVITY.format(since=int(since), step=_STEP[dialect]))


def keys_of(table: str) -> tuple[str, ...]:
    return _KEYS[table]


def with_new_sums(table: str, dialect: str) -> sa.TextClause:
    """Selects the rows of `daily_totals` or `totals`, with the columns that 0002 adds."""
    keys = ", ".join(_KEYS[table])
    kept = _KEPT.format(keys=keys, exits=_EXITS.format(day=_DAY[dialect]))
    sums = _SUMS.format(table=table, kept=kept, keys=keys)
    return sa.text(_WITH_CPU.format(sums=sums, keys=keys, day=_DAY[dialect]) if table == "daily_totals" else sums)
