"""Adds attempts that have just ended to the sums that reports, metrics and plots read."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from blahp_py.archive import bulk, schema
from blahp_py.archive.records import Attempt
from blahp_py.archive.reports import Fate, fate_without_success
from blahp_py.job.attempt import End
from blahp_py.job.history import STOPS

_RUN_SECONDS = re.compile(r"after ([0-9]{1,9}) s(?:.*, ([0-9]{1,9}) s of them kept)?")


class _Stop(NamedTuple):
    """The end of a run that another has followed."""

    at: float
    outcome: str
    seconds: int
    kept_seconds: int


class _Run(NamedTuple):
    """An attempt has several if it was requeued. Only the last counts as the attempt."""

    attempt: Attempt
    outcome: str | None
    ended_at: float
    seconds: float
    is_last: bool

    @property
    def cores(self) -> int:
        return self.attempt.cores or self.attempt.requested_cores or 1

    @property
    def has_succeeded(self) -> bool:
        return self.outcome == End.EXITED and self.attempt.exit_code == 0

    @property
    def succeeded_core_seconds(self) -> float:
        return self.cores * self.seconds if self.has_succeeded else 0

    @property
    def started_at(self) -> float:
        return max(self.ended_at - self.seconds, 0)

    @property
    def queue_time(self) -> tuple[int, float]:
        """Whether it is known, and its seconds."""
        attempt = self.attempt
        # The start of a requeued attempt is that of its last run, and of blahpd's jobs the submission was not seen.
        if not attempt.started_at or attempt.restarts or attempt.tag == attempt.gahp_id:
            return 0, 0
        return 1, max(attempt.started_at - attempt.created_at, 0)


def roll_up(connection: sa.Connection, ended: dict[int, Attempt]) -> None:
    """The attempts are by id, and their events are stored."""
    stops = _stops(connection, [key for key, attempt in ended.items() if attempt.restarts])
    runs = [run for key, attempt in ended.items() for run in _runs(attempt, stops.get(key, []))]
    bulk.add(connection, schema.daily_totals, map(_daily_row, runs))
    bulk.add(connection, schema.totals, map(_total_row, runs))
    bulk.add(connection, schema.activity, (row for run in runs for row in _activity_rows(run)))
    bulk.add(connection, schema.vo_activity, (row for run in runs for row in _vo_activity_rows(run)))


def _stops(connection: sa.Connection, attempt_ids: list[int]) -> dict[int, list[_Stop]]:
    e, found = schema.events.c, defaultdict(list)
    for batch in bulk.batches(attempt_ids):
        query = sa.select(e.attempt_id, e.at, e.kind, e.detail).where(e.attempt_id.in_(batch), e.kind.in_(STOPS))
        for key, at, kind, detail in connection.execute(query.order_by(e.attempt_id, e.at)):
            if seconds := _RUN_SECONDS.match(detail):
                found[key].append(_Stop(at, kind, int(seconds[1]), int(seconds[2] or 0)))
    return found


def _runs(attempt: Attempt, stops: list[_Stop]) -> Iterator[_Run]:
    """What a run has saved counts as a run of its own. It was kept for nothing if the payload failed in the end."""
    has_failed = attempt.outcome == End.SIGNALLED or (attempt.outcome == End.EXITED and attempt.exit_code != 0)
    left = attempt.wall_seconds or 0
    for stop in stops[: attempt.restarts]:
        seconds = min(stop.seconds, left)
        unsaved = max(seconds - stop.kept_seconds, 0)
        if seconds > unsaved:
            outcome = attempt.outcome if has_failed else schema.CHECKPOINTED
            yield _Run(attempt, outcome, stop.at - unsaved, seconds - unsaved, is_last=False)
        yield _Run(attempt, stop.outcome, stop.at, unsaved, is_last=False)
        left -= seconds
    yield _Run(attempt, attempt.outcome, attempt.ended_at or 0, left, is_last=True)


def _sums(run: _Run) -> tuple[int, int, float]:
    return int(run.is_last), int(run.has_succeeded), run.cores * run.seconds


def _total_row(run: _Run) -> bulk.Row:
    return (
        run.attempt.gateway,
        run.attempt.vo,
        run.attempt.cluster,
        run.outcome,
        *_sums(run),
        run.succeeded_core_seconds,
    )


def _daily_row(run: _Run) -> bulk.Row:
    attempt = run.attempt
    key = (attempt.gateway, attempt.username, attempt.vo, attempt.cluster, run.outcome)
    cpu_seconds = (attempt.user_cpu or 0) + (attempt.system_cpu or 0) if run.is_last else 0
    day = int(run.ended_at // schema.DAY)
    return day, *key, *_sums(run), *run.queue_time, run.succeeded_core_seconds, cpu_seconds


def _activity_rows(run: _Run) -> Iterator[bulk.Row]:
    """A run takes its cores in one minute and gives them back in another: two rows, however long it was."""
    is_preempted = run.outcome == End.PREEMPTED
    for at, change, preempted in (run.started_at, run.cores, False), (run.ended_at, -run.cores, is_preempted):
        minute, seconds = divmod(at, schema.MINUTE)
        yield int(minute), run.attempt.gateway, change, change * seconds, int(preempted)


def _vo_activity_rows(run: _Run) -> Iterator[bulk.Row]:
    """Likewise in longer steps, and with what is counted at a run's end."""
    fate = Fate.FINISHED if run.has_succeeded else fate_without_success(run.outcome or "")
    at_the_end = (int(run.is_last), int(run.outcome == End.PREEMPTED), *run.queue_time)
    for at, change, counts in (run.started_at, run.cores, (0, 0, 0, 0)), (run.ended_at, -run.cores, at_the_end):
        step, seconds = divmod(at, schema.STEP)
        yield int(step), run.attempt.gateway, run.attempt.vo, str(fate), change, change * seconds, *counts
