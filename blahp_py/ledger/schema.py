"""The ledger's tables, and how records become rows. A change to them needs a new VERSION and a migration."""

import dataclasses
import functools
import operator
import os
import secrets
import sqlite3
import sys
import zlib
from typing import Any

from blahp_py.job.attempt import Attempt, End, Outcome, State
from blahp_py.ledger.records import Decision, Event, Submission
from blahp_py.text import printable

VERSION = 1

_TABLES = (
    "CREATE TABLE ledger (id TEXT NOT NULL)",
    """CREATE TABLE attempts (
        tag TEXT PRIMARY KEY, created_at REAL NOT NULL, job_key TEXT NOT NULL, workdir BLOB NOT NULL,
        session INTEGER NOT NULL, cluster TEXT NOT NULL, slurm_id TEXT, gahp_id TEXT,
        delivered_at REAL, named_at REAL, reported_running_at REAL, cancel_at REAL, cancel_cause TEXT, closed_at REAL,
        state TEXT NOT NULL, slurm_reason TEXT NOT NULL, node TEXT NOT NULL, cores INTEGER NOT NULL,
        memory_mb INTEGER NOT NULL, started_at REAL NOT NULL, restarts INTEGER NOT NULL,
        outcome TEXT, reason TEXT, exit_code INTEGER, exit_signal INTEGER, ended_at REAL, wall_seconds REAL,
        user_cpu REAL, system_cpu REAL)""",
    "CREATE INDEX attempts_by_gahp_id ON attempts (gahp_id)",
    "CREATE INDEX attempts_by_job_key ON attempts (job_key)",
    "CREATE INDEX attempts_by_closing ON attempts (closed_at, tag)",
    "CREATE INDEX withdrawn_attempts ON attempts (ended_at) WHERE slurm_id IS NULL",
    "CREATE INDEX unnamed_attempts ON attempts (session) WHERE named_at IS NULL AND outcome IS NULL",
    """CREATE TABLE submissions (
        tag TEXT PRIMARY KEY, job_directory TEXT, condor_id TEXT, ce_job_id TEXT, owner TEXT, vo TEXT,
        accounting_group TEXT, subject TEXT, partition TEXT, account TEXT, requested_cores INTEGER,
        requested_memory_mb INTEGER, requested_seconds INTEGER, requested_gpus INTEGER, run_folder TEXT,
        script BLOB, cluster_name TEXT)""",
    """CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT, tag TEXT NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL,
        detail TEXT NOT NULL)""",
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, policy TEXT NOT NULL, action TEXT NOT NULL,
        subject TEXT NOT NULL, reason TEXT NOT NULL, scope TEXT NOT NULL, by TEXT NOT NULL, until REAL NOT NULL)""",
    """CREATE TABLE slurm_calls (
        operation TEXT PRIMARY KEY, calls INTEGER NOT NULL, errors INTEGER NOT NULL, seconds REAL NOT NULL,
        last_success_at REAL)""",
)

_PLAIN = [field.name for field in dataclasses.fields(Attempt) if field.init and field.name != "outcome"]
_OUTCOME = [field.name for field in dataclasses.fields(Outcome)]
_OUTCOME_COLUMNS = ["outcome", *_OUTCOME[1:]]
_SUBMISSION = [field.name for field in dataclasses.fields(Submission)]
_DECISION = [field.name for field in dataclasses.fields(Decision)]
_plain_values, _outcome_values = operator.attrgetter(*_PLAIN), operator.attrgetter(*_OUTCOME)
_WORKDIR = _PLAIN.index("workdir")

# Two GAHPs can hold copies of one attempt. Neither may undo a fact that the other has written, or change an outcome.
WRITTEN_ONCE = ("gahp_id", "delivered_at", "named_at", "reported_running_at", "cancel_at", "cancel_cause", "closed_at")
OBSERVED = ("state", "slurm_reason", "node", "cores", "memory_mb", "started_at", "restarts")
_MERGE = [
    "session = max(session, excluded.session)",
    "cluster = CASE WHEN slurm_id IS NULL THEN excluded.cluster ELSE cluster END",
    "slurm_id = coalesce(excluded.slurm_id, slurm_id)",
    *(f"{name} = coalesce({name}, excluded.{name})" for name in WRITTEN_ONCE),
    *(
        f"{name} = CASE WHEN outcome IS NULL THEN excluded.{name} ELSE {name} END"
        for name in (*OBSERVED, *_OUTCOME_COLUMNS)
    ),
]


def _insert(table: str, columns: list[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


SELECT_ATTEMPTS = f"SELECT {', '.join(_PLAIN + _OUTCOME_COLUMNS)} FROM attempts"
SAVE_ATTEMPT = _insert("attempts", _PLAIN + _OUTCOME_COLUMNS) + f" ON CONFLICT (tag) DO UPDATE SET {', '.join(_MERGE)}"
SAVE_SUBMISSION = _insert("submissions", _SUBMISSION) + " ON CONFLICT (tag) DO NOTHING"
SAVE_EVENT = _insert("events", ["tag", "at", "kind", "detail"])
SAVE_DECISION = _insert("decisions", _DECISION)
SELECT_DECISIONS = f"SELECT {', '.join(_DECISION)} FROM decisions WHERE policy = ? ORDER BY id DESC LIMIT 10000"
COUNT_CALLS = """INSERT INTO slurm_calls VALUES (?, ?, ?, ?, ?) ON CONFLICT (operation) DO UPDATE SET
    calls = calls + excluded.calls, errors = errors + excluded.errors, seconds = seconds + excluded.seconds,
    last_success_at = coalesce(excluded.last_success_at, last_success_at)"""

# A few at a time, so that pruning never holds up a request.
_EXPIRED = "SELECT tag FROM attempts WHERE closed_at < ? ORDER BY closed_at, tag LIMIT 1000"
PRUNE = (
    f"DELETE FROM submissions WHERE tag IN ({_EXPIRED})",
    f"DELETE FROM attempts WHERE tag IN ({_EXPIRED})",
    "DELETE FROM events WHERE id IN (SELECT id FROM events ORDER BY id LIMIT 10000) AND at < ?",
    "DELETE FROM decisions WHERE id IN (SELECT id FROM decisions ORDER BY id LIMIT 10000) AND at < ?",
)


def prepare(connection: sqlite3.Connection) -> None:
    """Makes the tables in a new file, and refuses the file of a later release."""
    if _version(connection) == 0:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if _version(connection) == 0:
                _create(connection)
    if (found := _version(connection)) != VERSION:
        raise sqlite3.NotSupportedError(f"it has format {found}, and this release knows only {VERSION}")


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _create(connection: sqlite3.Connection) -> None:
    for statement in _TABLES:
        connection.execute(statement)
    connection.execute("INSERT INTO ledger VALUES (?)", [secrets.token_hex(16)])
    connection.execute(f"PRAGMA user_version = {VERSION}")


def attempt_row(attempt: Attempt) -> list[Any]:
    row = [*_plain_values(attempt), *(_outcome_values(attempt.outcome) if attempt.outcome else [None] * len(_OUTCOME))]
    row[_WORKDIR] = os.fsencode(attempt.workdir)
    return row


@functools.lru_cache(maxsize=64)
def _shared(session: int) -> int:
    """One object for all of a session's attempts."""
    return session


def attempt_from(row: tuple[Any, ...]) -> Attempt:
    attempt, (end, *details) = Attempt(*row[: len(_PLAIN)]), row[len(_PLAIN) :]
    attempt.workdir, attempt.state = sys.intern(os.fsdecode(attempt.workdir)), State(attempt.state)
    attempt.session, attempt.started_at = _shared(attempt.session), attempt.started_at or 0
    attempt.cancel_cause = End(attempt.cancel_cause) if attempt.cancel_cause else None
    attempt.outcome = Outcome(End(end), *details) if end else None
    return attempt


def submission_row(submission: Submission) -> list[Any]:
    values = {name: getattr(submission, name) for name in _SUBMISSION}
    values["script"] = zlib.compress(os.fsencode(submission.script), 1)
    return [printable(value) if isinstance(value, str) else value for value in values.values()]


def script_from(packed: bytes) -> str:
    return os.fsdecode(zlib.decompress(packed))


def decision_row(decision: Decision) -> list[Any]:
    return [printable(value) if isinstance(value, str) else value for value in dataclasses.astuple(decision)]


def event_row(event: Event) -> list[Any]:
    return [event.tag, event.at, event.kind, printable(event.detail)]
