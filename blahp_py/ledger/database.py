"""The ledger's file: opened on demand, and started anew if it is deleted or damaged. Every call blocks."""

import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from blahp_py.host.account import private_folder
from blahp_py.ledger import schema
from blahp_py.ledger.location import FILE_NAME, fallback_folder

log = logging.getLogger(__name__)
T = TypeVar("T")

BUSY_SECONDS = 1.0
CACHE_KIB = 256
"""The kernel caches the file too, and a site can have 200 GAHPs."""
_HEADER = b"SQLite format 3\0"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    def __init__(self, find_folder: Callable[[], Path]) -> None:
        self._find_folder = find_folder
        self._connection: sqlite3.Connection | None = None
        self._path = Path()
        self._inode: int | None = None
        self._header_reader: int | None = None
        self.generation = 0
        """Grows whenever the file in use is no longer the one that was written before."""

    def use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return work(self._connect())
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
                raise
            self._set_aside(error)
            return work(self._connect())

    def _connect(self) -> sqlite3.Connection:
        if self._connection and _inode_of(self._path) != self._inode:
            log.warning("the ledger %s was deleted or replaced", self._path)
            self._disconnect()
        if self._connection and not self._has_header():
            self._set_aside(sqlite3.DatabaseError("it was overwritten"))
        self._connection = self._connection or self._open()
        return self._connection

    def _has_header(self) -> bool:
        """SQLite works from its cache and its log, and would go on committing to a file that nobody can open."""
        if self._header_reader is None:
            # It stays open, because closing any descriptor of the file would drop SQLite's locks on it.
            self._header_reader = os.open(self._path, os.O_RDONLY)
        return os.pread(self._header_reader, len(_HEADER), 0) == _HEADER

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        if self._header_reader is not None:
            os.close(self._header_reader)
        self._connection = self._header_reader = None
        self.generation += 1

    def _open(self) -> sqlite3.Connection:
        self._path = self._find_folder() / FILE_NAME
        is_new = not self._path.exists()
        connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None)
        self._inode = _inode_of(self._path)
        try:
            if is_new and self._path.parent != fallback_folder():
                _carry_over(connection)
            # A commit then survives the GAHP's death without waiting for the disk. After a power cut, the
            # attempts' folders and tags stand in for the last commits.
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
            schema.prepare(connection)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _set_aside(self, error: sqlite3.Error) -> None:
        aside = f"{self._path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        # Another GAHP may have replaced the file already.
        if _inode_of(self._path) == self._inode:
            for suffix in "-wal", "-shm", "":
                with contextlib.suppress(FileNotFoundError):
                    os.rename(f"{self._path}{suffix}", f"{aside}{suffix}")
            log.error("the ledger is damaged (%s); it is kept as %s, and a new one is started", error, aside)
        self._disconnect()


def _inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _carry_over(connection: sqlite3.Connection) -> None:
    """A site can make its folder for ledgers while jobs are in flight."""
    earlier = fallback_folder() / FILE_NAME
    with contextlib.suppress(OSError, sqlite3.Error):
        if earlier.exists() and private_folder(earlier.parent):
            with contextlib.closing(sqlite3.connect(earlier, timeout=BUSY_SECONDS)) as source:
                source.execute("SELECT id FROM ledger")  # fails if it is locked, where backup() would wait for ever
                source.backup(connection)
