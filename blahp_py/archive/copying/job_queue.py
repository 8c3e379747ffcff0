"""Mirrors the schedd's queue by following its transaction log, which costs the schedd nothing.

A long queue's snapshot takes a minute to copy, so it never holds up the tail: an entry that the tail changes is fetched
from the snapshot out of turn, and the others follow while the tail is quiet.
"""

import contextlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from blahp_py.archive.copying.queue_log import SHARED, Change, Key, Lines, Log, Snapshot
from blahp_py.archive.copying.queue_mirror import Mirror
from blahp_py.archive.copying.source import Page, Position, Scope

PAGE_BYTES = 4 << 20
SNAPSHOT_SHARE = 2
"""A page takes less of the snapshot than of the tail, since a change that comes meanwhile has to wait for it."""
MAX_PAGES_OF_OLD_LOG = 16
"""If more of it is unread, the new log's snapshot is the shorter way."""


@dataclass(frozen=True)
class _Reached:
    log: str = ""
    number: int = 0
    generation: int = 0
    """Counts the logs that we have started on."""
    offset: int = 0
    """In the tail."""
    next_key: Key | None = None
    """In the snapshot, until that has been copied."""
    is_whole: bool = False
    """No change has been missed, so the snapshot's only news is what the schedd changed without logging it."""


class QueueSource:
    name = "schedd's queue"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._snapshot: Snapshot | None = None

    def read(self, position: Position, scope: Scope) -> Page | None:
        reached = _Reached(**position)
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            log = Log(file)
            if log.mark == reached.log and log.size >= reached.offset:
                return self._page(log, reached, scope)
            return self._page_after_rewrite(log, reached, scope)
        return None

    def _page_after_rewrite(self, log: Log, reached: _Reached, scope: Scope) -> Page | None:
        is_whole = False
        with contextlib.suppress(FileNotFoundError), open(f"{self._path}.{reached.number}", "rb") as file:
            old = Log(file)
            if old.mark == reached.log and old.size - reached.offset < MAX_PAGES_OF_OLD_LOG * PAGE_BYTES:
                if old.changes_from(reached.offset, 1)[1] and (page := self._page(old, reached, scope)):
                    return replace(page, done=0, can_wait=False)
                is_whole = reached.is_whole and log.number == old.number + 1
        self._snapshot = snapshot = Snapshot(log)
        start = _Reached(log.mark, log.number, reached.generation + 1, snapshot.end, (0, SHARED), is_whole)
        return self._page(log, start, scope)

    def _page(self, log: Log, start: _Reached, scope: Scope) -> Page | None:
        changes, size = log.changes_from(start.offset, PAGE_BYTES)
        reached, has_more = replace(start, offset=start.offset + size), size >= PAGE_BYTES
        if not start.next_key:
            self._snapshot = None
            if not size:
                return None
        originals, next_key, bytes_left = self._from_snapshot(log, start.next_key, changes, has_more)
        reached = replace(reached, next_key=next_key, is_whole=start.is_whole or not next_key)

        def store(connection: sa.Connection) -> None:
            mirror = Mirror(connection, scope.gateway, start.generation)
            mirror.apply(originals, changes, remember_destroyed=bool(next_key))
            if start.next_key and not next_key:
                mirror.drop_what_has_gone()

        bytes_left += max(log.size - reached.offset, 1) if has_more or next_key else 0
        return Page(asdict(reached), store, 1 - bytes_left / (log.size + 1), can_wait=start.is_whole and not has_more)

    def _from_snapshot(
        self, log: Log, next_key: Key | None, changes: dict[Key, Change], tail_has_more: bool
    ) -> tuple[dict[Key, Lines], Key | None, float]:
        """The entries that the changes need and those whose turn it is, the next key, and about how much is left."""
        if not next_key:
            return {}, None, 0
        snapshot = self._snapshot
        if not snapshot or snapshot.mark != log.mark:
            self._snapshot = snapshot = Snapshot(log)
        indexes = {index for key in changes for index in snapshot.indexes_for(key, with_cluster=key[1] == SHARED)}
        turn, count, size = snapshot.index_of(next_key), len(snapshot.places), 0
        while turn < count and size < PAGE_BYTES / SNAPSHOT_SHARE and not tail_has_more:
            cluster, proc, _, length = snapshot.places[turn]
            indexes.update(snapshot.indexes_for((cluster, proc), with_cluster=False))
            next_key, turn, size = (cluster, proc + 1), turn + 1, size + length
        is_copied = turn == count and not tail_has_more
        return (
            snapshot.entries(log, indexes),
            None if is_copied else next_key,
            snapshot.end * (count - turn) / (count + 1),
        )
