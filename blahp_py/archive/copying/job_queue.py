"""Mirrors the schedd's queue by following its transaction log, which costs the schedd nothing.

The log holds changes to entries: one for each job, and one for what the jobs of a cluster share. `queue_entries` keeps
them as they stand, so that a later run can go on from there. Now and then the schedd writes the log anew.
"""

import os
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import sqlalchemy as sa

from blahp_py.archive import ads, bulk, schema
from blahp_py.archive.copying.source import Page, Position, Scope

PAGE_BYTES = 4 << 20
SHARED = -1
_NEW, _DESTROY, _SET, _DELETE, _BEGIN, _END = b"101", b"102", b"103", b"104", b"105", b"106"
_KEY = re.compile(rb"0*([1-9][0-9]{0,9})\.(-1|[0-9]{1,10})")
_q, _j = schema.queue_entries.c, schema.condor_jobs.c

Key = tuple[int, int]
Lines = dict[bytes, bytes]
"""An entry's `Name = value` lines, by name in lower case."""


@dataclass
class _Change:
    is_new: bool = False
    is_destroyed: bool = False
    lines: Lines = field(default_factory=dict)
    """An empty line deletes its attribute."""


@dataclass(frozen=True)
class QueueSource:
    path: Path
    name = "schedd's queue"

    def read(self, position: Position, scope: Scope) -> Page | None:
        try:
            file = self.path.open("rb")
        except FileNotFoundError:
            return None
        with file:
            found = os.fstat(file.fileno())
            mark = f"{found.st_ino} {file.readline(100).hex()}"
            is_new_log = mark != position.get("log") or found.st_size < position["offset"]
            start = file.seek(0 if is_new_log else position["offset"])
            lines = _whole_transactions(file)
        size = sum(map(len, lines))
        is_replaying, has_more = is_new_log or position["is_replaying"], size >= PAGE_BYTES
        if not (lines or is_replaying):
            return None
        changes = _changes_in(lines)

        def store(connection: sa.Connection) -> None:
            mirror = _Mirror(connection, scope.gateway)
            if is_new_log:
                mirror.forget_entries()
            mirror.apply(changes)
            if is_replaying and not has_more:
                mirror.note_missing_jobs()

        reached = {"log": mark, "offset": start + size, "is_replaying": is_replaying and has_more}
        return Page(reached, store, (start + size) / (max(found.st_size, start + size) + 1) if has_more else 1)


def _whole_transactions(file: BinaryIO) -> list[bytes]:
    lines: list[bytes] = []
    whole, size, is_open = 0, 0, False
    for line in file:
        if not line.endswith(b"\n"):
            break
        lines.append(line)
        size += len(line)
        if line.startswith((_BEGIN, _END)):
            is_open = line.startswith(_BEGIN)
        if not is_open:
            whole = len(lines)
            if size >= PAGE_BYTES:
                break
    return lines[:whole]


def _changes_in(lines: list[bytes]) -> dict[Key, _Change]:
    changes: dict[bytes, _Change] = defaultdict(_Change)
    for line in lines:
        operation, key, name, value, *_ = *line.rstrip().split(b" ", 3), b"", b"", b"", b""
        if operation in (_SET, _DELETE):
            changes[key].lines[name.lower()] = b"%s = %s" % (name, value) if operation == _SET else b""
        elif operation == _NEW:
            changes[key] = _Change(is_new=True)
        elif operation == _DESTROY:
            changes[key].is_destroyed = True
    # The log also holds the queue's header, its users and its job sets.
    return {(int(match[1]), int(match[2])): changes[key] for key in changes if (match := _KEY.fullmatch(key))}


class _Mirror:
    def __init__(self, connection: sa.Connection, gateway: str) -> None:
        self._connection = connection
        self._gateway = gateway

    def forget_entries(self) -> None:
        self._connection.execute(sa.delete(schema.queue_entries).where(_q.gateway == self._gateway))

    def apply(self, changes: dict[Key, _Change]) -> None:
        entries = self._entries_for(changes)
        for key, change in changes.items():
            lines = ({} if change.is_new else entries.get(key, {})) | change.lines
            entries[key] = {name: line for name, line in lines.items() if line}
        self._store_jobs(entries)
        kept = [key for key, change in changes.items() if not change.is_destroyed]
        rows = [(self._gateway, *key, ads.pack(ads.without_secrets(_text_of(entries[key])))) for key in kept]
        bulk.upsert(self._connection, schema.queue_entries, rows)
        self._destroy([key for key, change in changes.items() if change.is_destroyed])

    def note_missing_jobs(self) -> None:
        """Those that left while a log that we never saw was current."""
        cluster, proc = (sa.cast(column, sa.Text) for column in (_q.cluster_id, _q.proc_id))
        present = sa.select(cluster + "." + proc).where(_q.gateway == self._gateway)
        queued = sa.select(_j.job_id).where(_j.gateway == self._gateway, schema.IS_QUEUED)
        self._note_gone(list(self._connection.scalars(sa.except_(queued, present))))

    def _entries_for(self, changes: dict[Key, _Change]) -> dict[Key, Lines]:
        """Those that change, what they share, and those that share what changes."""
        entries = {}
        for clusters in bulk.batches(sorted({cluster for cluster, _ in changes})):
            query = sa.select(_q.cluster_id, _q.proc_id, _q.ad)
            query = query.where(_q.gateway == self._gateway, _q.cluster_id.in_(clusters))
            for cluster, proc, ad in self._connection.execute(query):
                if proc == SHARED or (cluster, proc) in changes or (cluster, SHARED) in changes:
                    lines = zlib.decompress(ad).split(b"\n")
                    entries[cluster, proc] = {line.partition(b" ")[0].lower(): line for line in lines if line}
        return entries

    def _store_jobs(self, entries: dict[Key, Lines]) -> None:
        jobs = []
        for (cluster, proc), lines in entries.items():
            if proc != SHARED and (cluster, SHARED) in entries:
                ids = {b"clusterid": b"ClusterId = %d" % cluster, b"procid": b"ProcId = %d" % proc}
                jobs.append(ads.condor_job(self._gateway, "queue", _text_of(entries[cluster, SHARED] | lines | ids)))
        is_open = _j.place != sa.literal_column("'history'")
        bulk.upsert(self._connection, schema.condor_jobs, list(filter(None, jobs)), where=is_open)

    def _destroy(self, keys: list[Key]) -> None:
        if keys:
            is_it = (_q.cluster_id == sa.bindparam("cluster")) & (_q.proc_id == sa.bindparam("proc"))
            statement = sa.delete(schema.queue_entries).where(_q.gateway == self._gateway, is_it)
            self._connection.execute(statement, [{"cluster": cluster, "proc": proc} for cluster, proc in keys])
            self._note_gone([f"{cluster}.{proc}" for cluster, proc in keys if proc != SHARED])

    def _note_gone(self, job_ids: list[str]) -> None:
        for batch in bulk.batches(job_ids):
            are_they = (_j.gateway == self._gateway) & _j.job_id.in_(batch) & schema.IS_QUEUED
            self._connection.execute(sa.update(schema.condor_jobs).where(are_they).values(place="gone"))


def _text_of(lines: Lines) -> bytes:
    return b"\n".join(lines.values())
