"""Adds attempts that have just ended to the sums that reports, metrics and plots read."""

from collections.abc import Iterator

import sqlalchemy as sa

from blahp_py.archive import bulk, schema
from blahp_py.archive.records import Attempt
from blahp_py.ledger.records import End


def roll_up(connection: sa.Connection, ended: list[Attempt]) -> None:
    bulk.add(connection, schema.daily_totals, map(_daily_row, ended))
    bulk.add(connection, schema.totals, ((a.gateway, a.vo, a.cluster, a.outcome, *_sums(a)) for a in ended))
    bulk.add(connection, schema.activity, (row for attempt in ended for row in _activity_rows(attempt)))


def _sums(attempt: Attempt) -> tuple[int, int, float]:
    succeeded = attempt.outcome == End.EXITED and attempt.exit_code == 0
    return 1, int(succeeded), _cores(attempt) * (attempt.wall_seconds or 0)


def _daily_row(attempt: Attempt) -> bulk.Row:
    # The start of a requeued attempt is that of its last run, and of blahpd's jobs the submission was not seen.
    has_waited = bool(attempt.started_at) and not attempt.restarts and attempt.tag != attempt.gahp_id
    wait = max((attempt.started_at or 0) - attempt.created_at, 0) if has_waited else 0
    key = (attempt.gateway, attempt.username, attempt.vo, attempt.cluster, attempt.outcome)
    return int((attempt.ended_at or 0) // schema.DAY), *key, *_sums(attempt), int(has_waited), wait


def _activity_rows(attempt: Attempt) -> Iterator[bulk.Row]:
    """A run takes its cores in one minute and gives them back in another: two rows, however long it was."""
    end, cores = attempt.ended_at or 0, _cores(attempt)
    start = max(end - (attempt.wall_seconds or 0), 0)
    for at, change, preempted in (start, cores, False), (end, -cores, attempt.outcome == End.PREEMPTED):
        minute, seconds = divmod(at, schema.MINUTE)
        yield int(minute), attempt.gateway, change, change * seconds, int(preempted)


def _cores(attempt: Attempt) -> int:
    return attempt.cores or attempt.requested_cores or 1
