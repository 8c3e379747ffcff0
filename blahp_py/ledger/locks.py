"""Keeps one user's GAHPs out of each other's way. Each lock is one byte of an empty file, and dies with its holder."""

import asyncio
import contextlib
import fcntl
import hashlib
import logging
import os
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

log = logging.getLogger(__name__)


class Locks:
    def __init__(self, find_folder: Callable[[], Path]) -> None:
        self.session = time.time_ns()
        self._find_folder = find_folder
        self._held = {self.session}
        self._file: int | None = None
        self._open()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None

    def follow_file(self) -> None:
        """If the file has been deleted, the next GAHP makes a new one, and the locks must be on that."""
        if self._file is not None and os.fstat(self._file).st_nlink == 0:
            self.close()
            self._open()

    def is_alive(self, session: int) -> bool:
        if not self._try(session):
            return True
        self._release(session)
        return False

    @contextlib.asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        byte = int.from_bytes(hashlib.blake2s(name.encode(), digest_size=7, usedforsecurity=False).digest())
        self.follow_file()
        while not self._try(byte):
            await asyncio.sleep(0.05)
        try:
            yield
        finally:
            self._release(byte)

    def _open(self) -> None:
        try:
            self._file = os.open(self._find_folder() / "locks", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            log.error("no lock file, so a second GAHP of this user would go unnoticed: %s", error)
        for byte in self._held:
            self._lockf(fcntl.LOCK_EX | fcntl.LOCK_NB, byte)

    def _try(self, byte: int) -> bool:
        # The kernel grants a process its own locks again, so those are counted here.
        if byte in self._held or not self._lockf(fcntl.LOCK_EX | fcntl.LOCK_NB, byte):
            return False
        self._held.add(byte)
        return True

    def _release(self, byte: int) -> None:
        self._held.remove(byte)
        self._lockf(fcntl.LOCK_UN, byte)

    def _lockf(self, operation: int, byte: int) -> bool:
        try:
            if self._file is not None:
                fcntl.lockf(self._file, operation, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True
