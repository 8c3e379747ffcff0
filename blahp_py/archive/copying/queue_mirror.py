"""Stores the queue's jobs. `queue_entries` keeps the log's entries as they stand, for later changes to start from."""

import zlib

import sqlalchemy as sa

from blahp_py.archive import ads, bulk, schema
from blahp_py.archive.copying.queue_log import SHARED, Change, Key, Lines

_DESTROYED = b""
_q, _j = schema.queue_entries.c, schema.condor_jobs.c


class Mirror:
    """The entries of earlier logs have another `generation`, and count as not there."""

    def __init__(self, connection: sa.Connection, gateway: str, generation: int) -> None:
        self._connection = connection
        self._gateway = gateway
        self._generation = generation

    def apply(self, originals: dict[Key, Lines], changes: dict[Key, Change], remember_destroyed: bool) -> None:
        """An original, from the log's snapshot, counts only if nothing later is known of its entry."""
        stored = self._stored(originals, changes)
        fresh = {key: lines for key, lines in originals.items() if key not in stored}
        entries = {key: _lines_in(ad) for key, ad in stored.items() if ad != _DESTROYED} | fresh
        for key, change in changes.items():
            lines = ({} if change.is_new else entries.get(key, {})) | change.lines
            entries[key] = {name: line for name, line in lines.items() if line} if b"" in lines.values() else lines
        self._store_jobs(entries)
        destroyed = [key for key, change in changes.items() if change.is_destroyed]
        packed = {
            key: ads.pack(ads.without_secrets(_text_of(entries[key]))) for key in {*fresh, *changes} - {*destroyed}
        }
        packed |= dict.fromkeys(destroyed if remember_destroyed else [], _DESTROYED)
        rows = [(self._gateway, *key, self._generation, packed[key]) for key in sorted(packed)]
        bulk.upsert(self._connection, schema.queue_entries, rows)
        self._delete([] if remember_destroyed else destroyed)
        self._note_gone([f"{cluster}.{proc}" for cluster, proc in destroyed if proc != SHARED])

    def drop_what_has_gone(self) -> None:
        """Once a whole snapshot has been copied. Jobs may have left while a log that we never saw was current."""
        is_stale = (_q.generation != self._generation) | (sa.func.length(_q.ad) == 0)
        self._connection.execute(sa.delete(schema.queue_entries).where(_q.gateway == self._gateway, is_stale))
        cluster, proc = (sa.cast(column, sa.Text) for column in (_q.cluster_id, _q.proc_id))
        present = sa.select(cluster + "." + proc).where(_q.gateway == self._gateway)
        queued = sa.select(_j.condor_id).where(_j.gateway == self._gateway, schema.IS_QUEUED)
        self._note_gone(list(self._connection.scalars(sa.except_(queued, present))))

    def _stored(self, originals: dict[Key, Lines], changes: dict[Key, Change]) -> dict[Key, bytes]:
        """These entries, what they share, and those that share what changes."""
        keys, stored = {*originals, *changes}, {}
        for clusters in bulk.batches(sorted({cluster for cluster, _ in keys})):
            query = sa.select(_q.cluster_id, _q.proc_id, _q.generation, _q.ad)
            query = query.where(_q.gateway == self._gateway, _q.cluster_id.in_(clusters))
            for cluster, proc, generation, ad in self._connection.execute(query):
                is_needed = proc == SHARED or (cluster, proc) in keys or (cluster, SHARED) in changes
                if is_needed and generation == self._generation:
                    stored[cluster, proc] = ad
        return stored

    def _store_jobs(self, entries: dict[Key, Lines]) -> None:
        jobs = []
        for (cluster, proc), lines in entries.items():
            if proc != SHARED and (cluster, SHARED) in entries:
                ids = {b"clusterid": b"ClusterId = %d" % cluster, b"procid": b"ProcId = %d" % proc}
                jobs.append(ads.condor_job(self._gateway, "queue", _text_of(entries[cluster, SHARED] | lines | ids)))
        is_open = _j.place != sa.literal_column("'history'")
        bulk.upsert(self._connection, schema.condor_jobs, list(filter(None, jobs)), where=is_open)

    def _delete(self, keys: list[Key]) -> None:
        if keys:
            is_it = (_q.cluster_id == sa.bindparam("cluster")) & (_q.proc_id == sa.bindparam("proc"))
            statement = sa.delete(schema.queue_entries).where(_q.gateway == self._gateway, is_it)
            self._connection.execute(statement, [{"cluster": cluster, "proc": proc} for cluster, proc in keys])

    def _note_gone(self, condor_ids: list[str]) -> None:
        for batch in bulk.batches(condor_ids):
            are_they = (_j.gateway == self._gateway) & _j.condor_id.in_(batch) & schema.IS_QUEUED
            self._connection.execute(sa.update(schema.condor_jobs).where(are_they).values(place="gone"))


def _lines_in(packed: bytes) -> Lines:
    return {line.partition(b" ")[0].lower(): line for line in zlib.decompress(packed).split(b"\n") if line}


def _text_of(lines: Lines) -> bytes:
    return b"\n".join(lines.values())
