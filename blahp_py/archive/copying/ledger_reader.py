"""A program that prints one page of a ledger as JSON: `ledger_reader.py REQUEST`.

SQLite is not to be trusted with a stranger's file, and makes -wal and -shm files beside it. So this runs as the
ledger's owner, within limits. It imports only the standard library, and does so before it gives up root.
"""

import binascii
import functools
import json
import os
import resource
import sqlite3
import sys
from typing import Any

FORMAT = 1
EVENTS = 6000
PAGE_SCRIPT_BYTES = 16 << 20
MAX_SCRIPT_BYTES = 1 << 20
MAX_OUTPUT_BYTES = 64 << 20
MAX_MEMORY_BYTES = 512 << 20
TEXT = 1000
TABLES = {"ledger", "attempts", "submissions", "events"}


def main() -> None:
    request = json.loads(sys.argv[1])
    _confine(request["uid"], request["gid"], request["seconds"])
    try:
        sys.stdout.write(json.dumps(_page(_open(request["uri"]), request), default=lambda _: None))
    except (sqlite3.Error, ValueError, TypeError, OSError, MemoryError) as error:
        sys.exit(str(error)[:TEXT] or "it needs too much memory")


def _confine(uid: int, gid: int, seconds: int) -> None:
    limits = {resource.RLIMIT_AS: MAX_MEMORY_BYTES, resource.RLIMIT_FSIZE: MAX_OUTPUT_BYTES, resource.RLIMIT_CORE: 0}
    for kind, limit in {**limits, resource.RLIMIT_CPU: seconds}.items():
        resource.setrlimit(kind, (limit, limit))
    if os.geteuid() != uid:
        os.setgroups([])
        os.setgid(gid)
        os.setuid(uid)


def _open(uri: str) -> sqlite3.Connection:
    ledger = sqlite3.connect(f"{uri}?mode=ro", uri=True, timeout=2, isolation_level=None)
    ledger.text_factory = functools.partial(str, encoding="utf-8", errors="replace")
    ledger.execute("PRAGMA trusted_schema = OFF")
    ledger.execute("BEGIN")
    return ledger


def _page(ledger: sqlite3.Connection, request: dict[str, Any]) -> dict[str, Any] | None:
    tables = {name for (name,) in ledger.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if (found := ledger.execute("PRAGMA user_version").fetchone()[0]) == 0 and not tables:
        return None  # a GAHP is just making it
    if found != FORMAT or not tables >= TABLES:
        raise ValueError(f"it is no ledger of format {FORMAT}")
    identity = str(ledger.execute("SELECT max(id) FROM ledger").fetchone()[0])[:TEXT]
    first, last = (ledger.execute(f"SELECT {end}(id) FROM events").fetchone()[0] or 0 for end in ("min", "max"))
    cursor = request["cursor"] if identity == request["identity"] and _holds(ledger, request["cursor"]) else [0, 0]
    events, attempts = _changes(ledger, cursor[0], request["columns"])
    cursor = [int(events[-1][0]), str(events[-1][2])[:TEXT]] if events else cursor
    calls = "SELECT operation, calls, errors, seconds, last_success_at FROM slurm_calls LIMIT 50"
    return {
        "identity": identity,
        "cursor": cursor,
        "done": (cursor[0] - first) / (last - first) if events and cursor[0] < last else 1,
        "events": events,
        "attempts": attempts,
        "calls": ledger.execute(calls).fetchall() if "slurm_calls" in tables else [],
    }


def _holds(ledger: sqlite3.Connection, cursor: list[Any]) -> bool:
    """After a power cut or a restore, a ledger gives its last ids to other events. Then it is read anew."""
    found = ledger.execute("SELECT id, at FROM events WHERE id >= ? ORDER BY id LIMIT 1", cursor[:1]).fetchone()
    return bool(found) and (found[0] > cursor[0] or str(found[1])[:TEXT] == cursor[1])


def _changes(ledger: sqlite3.Connection, after: int, columns: list[str]) -> tuple[list[Any], list[Any]]:
    """The next events, and the attempts that they are about, each with its script last."""
    query = f"""SELECT {", ".join(columns)}, CASE WHEN length(script) <= {MAX_SCRIPT_BYTES} THEN script END
        FROM attempts LEFT JOIN submissions USING (tag) WHERE tag = ?"""
    events, attempts, size = [], {}, 0
    for event in ledger.execute(f"SELECT id, tag, at, kind, detail FROM events WHERE id > {after:d} ORDER BY id"):
        events.append(event)
        if event[1] not in attempts and (found := ledger.execute(query, event[1:2]).fetchone()):
            *row, script = found
            script = binascii.b2a_base64(script, newline=False).decode() if isinstance(script, bytes) else ""
            attempts[event[1]] = [*row, script]
            size += len(script)
        if len(events) >= EVENTS or size > PAGE_SCRIPT_BYTES:
            break
    return events, list(attempts.values())


if __name__ == "__main__":
    main()
