"""Checks the rows of a ledger, where any value can be of any kind. A bad row raises ValueError or TypeError."""

import binascii
import operator
import time
from collections.abc import Callable
from typing import Any

from blahp_py.archive import schema
from blahp_py.archive.decisions import ArchivedDecision
from blahp_py.archive.records import Attempt
from blahp_py.job.attempt import End, State
from blahp_py.text import excerpt

MAX_CORES = 1_000_000
MAX_SECONDS = 366 * schema.DAY
_IN_LEDGER = {"cluster": "lower(coalesce(nullif(cluster, ''), cluster_name))"}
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


def attempt(gateway: str, username: str, row: list[Any]) -> tuple[Attempt, bytes]:
    """With its packed script."""
    found = Attempt._make([gateway, username, *map(operator.call, _CHECKS.values(), row)])
    if not (found.tag and found.created_at):
        raise ValueError(found)
    if found.outcome and not (found.ended_at and found.state == State.ENDED):
        found = found._replace(state=str(State.ENDED), ended_at=found.ended_at or found.created_at)
    elif not found.outcome and (found.state == State.ENDED or found.state not in _STATES or found.ended_at):
        found = found._replace(state=str(State.UNKNOWN), ended_at=None)
    return found, binascii.a2b_base64(row[-1])


def decision(gateway: str, username: str, row: list[Any]) -> ArchivedDecision:
    _, at, policy, action, subject, reason, until = row
    texts = _short_text(policy), _short_text(action), _long_text(subject), _long_text(reason)
    return ArchivedDecision(gateway, username, _time(at) or 0.0, *texts, f"user:{username}", "", _lapse(until) or 0.0)


def event(row: list[Any]) -> tuple[str, float, str, str]:
    _, at, tag, kind, detail = row
    return _short_text(tag), _time(at) or 0.0, _short_text(kind), _long_text(detail)


def calls(row: list[Any]) -> tuple[str, list[float]]:
    operation, calls, errors, seconds, last_success_at = row
    return _short_text(operation), [*(_amount(n) or 0 for n in (calls, errors, seconds)), _time(last_success_at) or 0]
