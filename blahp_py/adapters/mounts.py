"""Gives each mount its own threads, so that one which hangs stalls only the jobs that live on it."""

import os
import re
import select
from pathlib import Path

from blahp_py.concurrency.threads import Threads

THREADS_PER_MOUNT = 100


class Mounts:
    """It goes by the text of a path, because asking the file system could hang."""

    def __init__(self) -> None:
        self._table = os.open("/proc/self/mountinfo", os.O_RDONLY)
        self._changes = select.poll()
        self._changes.register(self._table, select.POLLPRI)
        self._mount_points = self._read_table()
        self._links: dict[str, str] = {}
        self._threads: dict[str, Threads] = {}

    def threads_for(self, path: str) -> Threads:
        mount_point = self.mount_point(path)
        if mount_point not in self._threads:
            self._threads[mount_point] = Threads("files", THREADS_PER_MOUNT, short_calls=True)
        return self._threads[mount_point]

    def mount_point(self, path: str) -> str:
        if self._changes.poll(0):
            self._mount_points = self._read_table()
        return self._deepest(path, self._links)

    def learn_links(self, path: str) -> None:
        """As from a home to a scratch file system. Blocks."""
        real = os.path.realpath(path)
        if self._deepest(real, {}) == self._deepest(path, self._links):
            return
        link = next((each for each in (path, *map(str, Path(path).parents)) if os.path.islink(each)), None)
        if link:
            self._links[link] = self._deepest(real, {})

    def _deepest(self, path: str, links: dict[str, str]) -> str:
        while path and path not in self._mount_points and path not in links:
            path = path.rpartition("/")[0]
        return links.get(path, path)

    def _read_table(self) -> set[str]:
        os.lseek(self._table, 0, os.SEEK_SET)
        with open(self._table, errors="surrogateescape", closefd=False) as lines:
            return {_unescaped(line.split(" ")[4]) for line in lines}


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
