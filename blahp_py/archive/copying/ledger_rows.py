"""Checks a page of a ledger, where any value can be of any kind, and stores it under the ledger's owner."""

import binascii
import operator
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import sqlalchemy as sa

from blahp_py.archive import bulk, schema
from blahp_py.archive.copying.orders import store_decisions
from blahp_py.archive.copying.rollups import roll_up
from blahp_py.archive.copying.source import Scope
from blahp_py.archive.decisions import ArchivedDecision
from blahp_py.archive.records import Attempt
from blahp_py.ledger.records import End, State
from blahp_py.text import excerpt

T = TypeVar("T")

MAX_CORES = 1_000_000
MAX_SECONDS = 366 * schema.DAY
LONGEST_LIFE = 365 * 86400
"""An attempt that has no end is taken to be alive, and kept, for so long."""
_IN_LEDGER = {"gahp_id": "job_id", "cluster": "lower(coalesce(nullif(cluster, ''), cluster_name))"}
LEDGER_COLUMNS = [_IN_LEDGER.get(name, name) for name in Attempt._fields[2:]]
_STATES, _OUTCOMES = frozenset(map(str, State)), frozenset(map(str, End))


def _text(limit: int) -> Callable[[Any], str]:
    """The limits keep a row within what PostgreSQL can put into an index."""

    def checked(value: Any) -> str:
        if value is None:
            return ""
        return value if str.isprintable(value) and len(value) <= limit else excerpt(value, limit)[: limit + 3]

    return checked


def _number(kind: type, limit: float, unknown: int | None = None) -> Callable[[Any], Any]:
    def checked(value: Any) -> Any:
        if value is None or value == unknown:
            return None
        if not 0 <= value <= limit:
            raise ValueError(value)
        return kind(value)

    return checked


def _time(value: Any) -> float | None:
    if value and not 0 < value < time.time() + schema.DAY:
        raise ValueError(value)
    return float(value) if value else None


_short_text, _long_text, _amount = _text(100), _text(1000), _number(float, 1e15)
_lapse = _number(float, 1e11)  # a date that can still be written
_CHECKS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(Attempt._fields[2:], _short_text),
    **dict.fromkeys(("slurm_reason", "subject", "job_directory", "run_folder", "reason"), _long_text),
    **dict.fromkeys(("requested_memory_mb", "requested_seconds", "requested_gpus", "restarts"), _number(int, 1e15)),
    **dict.fromkeys(("exit_code", "exit_signal"), _number(int, 1e15)),
    **dict.fromkeys(("created_at", "started_at", "ended_at"), _time),
    **dict.fromkeys(("user_cpu", "system_cpu"), _amount),
    "requested_cores": _number(int, 2**31),
    "cores": _number(int, MAX_CORES, unknown=0),
    "memory_mb": _number(int, 1e15, unknown=0),
    "wall_seconds": _number(float, MAX_SECONDS),
    "outcome": lambda value: (value and (value if value in _OUTCOMES else str(End.UNKNOWN))) or None,
    "cluster": lambda value: _short_text(value) or schema.LOCAL_CLUSTER,
}


class LedgerRows:
    def __init__(self, printed: Any, username: str, scope: Scope, earlier_calls: dict[str, list[float]]) -> None:
        self._owner = (scope.gateway, username)
        self.has_rejects = False
        self._attempts = {
            attempt.tag: (attempt, script)
            for attempt, script in self._sound(self._attempt, printed["attempts"])
            if (attempt.ended_at or attempt.created_at + LONGEST_LIFE) >= scope.horizon
        }
        self._events = list(self._sound(_event, printed["events"]))
        self._decisions = [row for row in self._sound(self._decision, printed["decisions"]) if row.at >= scope.horizon]
        self.call_totals = dict(self._sound(_calls, printed["calls"]))
        self._earlier_calls = earlier_calls

    def _sound(self, check: Callable[[Any], T], rows: Iterable[Any]) -> Iterator[T]:
        for row in rows:
            try:
                yield check(row)
            except (ValueError, TypeError):
                self.has_rejects = True

    def _attempt(self, row: list[Any]) -> tuple[Attempt, bytes]:
        attempt = Attempt._make([*self._owner, *map(operator.call, _CHECKS.values(), row)])
        if not (attempt.tag and attempt.created_at):
            raise ValueError(attempt)
        if attempt.outcome and not (attempt.ended_at and attempt.state == State.ENDED):
            attempt = attempt._replace(state=str(State.ENDED), ended_at=attempt.ended_at or attempt.created_at)
        elif not attempt.outcome and (attempt.state == State.ENDED or attempt.state not in _STATES or attempt.ended_at):
            attempt = attempt._replace(state=str(State.UNKNOWN), ended_at=None)
        return attempt, binascii.a2b_base64(row[-1])

    def _decision(self, row: list[Any]) -> ArchivedDecision:
        _, at, policy, action, subject, reason, until = row
        texts = _short_text(policy), _short_text(action), _long_text(subject), _long_text(reason)
        scope = f"user:{self._owner[1]}"
        return ArchivedDecision(*self._owner, _time(at) or 0.0, *texts, scope, "", _lapse(until) or 0.0)

    def store(self, connection: sa.Connection) -> None:
        if self._attempts:
            ended = self._store_attempts(connection)
            ids = {tag: row.id for tag, row in self._known(connection, [*self._attempts], schema.attempts.c.id).items()}
            self._store_details(connection, ids)
            roll_up(connection, {ids[attempt.tag]: attempt for attempt in ended})
        store_decisions(connection, self._decisions)
        self._store_calls(connection)

    def _store_attempts(self, connection: sa.Connection) -> list[Attempt]:
        """Returns those that have newly ended. An outcome is final, so each is rolled up only once."""
        offered = [attempt for attempt, _ in self._attempts.values()]
        # A GAHP that has lost its ledger knows a job by its id alone, until Slurm tells it the tag.
        stand_ins = {row.gahp_id for row in offered} - self._attempts.keys()
        known = self._known(connection, [*self._attempts, *stand_ins])
        if replaced := [known[tag].id for tag in stand_ins & known.keys() if not known[tag].outcome]:
            delete_attempts(connection, replaced)
        changed = [row for row in offered if row.tag not in known or not known[row.tag].outcome]
        changed = [_with_what_is_known(row, known[row.tag]) if row.tag in known else row for row in changed]
        bulk.upsert(connection, schema.attempts, changed)
        return [row for row in changed if row.outcome]

    def _known(self, connection: sa.Connection, tags: list[str], *columns: Any) -> dict[str, Any]:
        a = schema.attempts.c
        # The owner is tested here, or the planners might prefer to walk all of that user's attempts.
        selected = sa.select(a.gateway, a.username, a.tag, *columns) if columns else sa.select(schema.attempts)
        rows = connection.execute(selected.where(a.tag.in_(tags)))
        return {row.tag: row for row in rows if (row.gateway, row.username) == self._owner}

    def _store_details(self, connection: sa.Connection, ids: dict[str, int]) -> None:
        bulk.insert_new(connection, schema.events, [(ids[tag], *rest) for tag, *rest in self._events if tag in ids])
        scripts = [(ids[tag], script) for tag, (_, script) in self._attempts.items() if script]
        bulk.insert_new(connection, schema.scripts, scripts)

    def _store_calls(self, connection: sa.Connection) -> None:
        rows = []
        for operation, (*totals, last_success_at) in self.call_totals.items():
            earlier = self._earlier_calls.get(operation, [0, 0, 0, 0])
            if [*totals, last_success_at] != earlier:
                growth = (max(now - before, 0) for now, before in zip(totals, earlier, strict=False))
                rows.append((*self._owner, operation, *growth, last_success_at))
        bulk.upsert(connection, schema.slurm_calls, rows, _added_calls)


def delete_attempts(connection: sa.Connection, ids: list[int]) -> None:
    for column in schema.events.c.attempt_id, schema.scripts.c.attempt_id, schema.attempts.c.id:
        connection.execute(sa.delete(column.table).where(column.in_(ids)))


def _with_what_is_known(attempt: Attempt, known: Any) -> Attempt:
    """A ledger that was started anew knows less of an attempt than the archive does."""
    if attempt.condor_id or not known.condor_id:
        return attempt
    kept = {name: getattr(known, name) for name, value in attempt._asdict().items() if value in ("", None)}
    return attempt._replace(
        **{**kept, "cluster": known.cluster, "created_at": known.created_at, "slurm_reason": attempt.slurm_reason}
    )


def _event(row: list[Any]) -> tuple[str, float, str, str]:
    _, at, tag, kind, detail = row
    return _short_text(tag), _time(at) or 0.0, _short_text(kind), _long_text(detail)


def _calls(row: list[Any]) -> tuple[str, list[float]]:
    operation, calls, errors, seconds, last_success_at = row
    return _short_text(operation), [*(_amount(n) or 0 for n in (calls, errors, seconds)), _time(last_success_at) or 0]


def _added_calls(new: Any) -> dict[str, Any]:
    c = schema.slurm_calls.c
    latest = sa.case((new.last_success_at > c.last_success_at, new.last_success_at), else_=c.last_success_at)
    return {name: c[name] + new[name] for name in ("calls", "errors", "seconds")} | {"last_success_at": latest}
