"""Reads the schedd's transaction log, `job_queue.log`.

It holds changes to entries: one for each job, and one for what the jobs of a cluster share. Now and then the schedd
writes it anew. It then starts with a snapshot of all entries, and the changes follow as its tail.
"""

import bisect
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

SHARED = -1
_NEW, _DESTROY, _SET, _DELETE, _BEGIN, _END = b"101", b"102", b"103", b"104", b"105", b"106"
_HEADER = re.compile(rb"107 ([0-9]{1,18}) ")
_KEY = re.compile(rb"0*([1-9][0-9]{0,9})\.(-1|[0-9]{1,10})")
_NEXT_ENTRY = b"\n101 "
_SCAN_BYTES = 1 << 20

Key = tuple[int, int]
Lines = dict[bytes, bytes]
"""An entry's `Name = value` lines, by name in lower case."""


@dataclass
class Change:
    is_new: bool = False
    is_destroyed: bool = False
    lines: Lines = field(default_factory=dict)
    """An empty line deletes its attribute."""


class Log:
    """An open log. The schedd numbers them, and keeps the last under its number."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        found, header = os.fstat(file.fileno()), file.readline(100)
        self.size = found.st_size
        self.mark = f"{found.st_ino} {header.hex()}"
        self.number = int(match[1]) if (match := _HEADER.match(header)) else 0

    def changes_from(self, offset: int, enough_bytes: int) -> tuple[dict[Key, Change], int]:
        """Of whole transactions, and the bytes that they take."""
        self.file.seek(offset)
        lines = _whole_transactions(self.file, enough_bytes)
        return _changes_in(lines), sum(map(len, lines))


class Snapshot:
    """Where a log's snapshot has each entry. Finding that out is much quicker than reading them all."""

    def __init__(self, log: Log) -> None:
        self.mark = log.mark
        self.end = 0
        self.places = sorted(self._scan(log.file)) if log.number else []
        """Each entry's key, offset and length."""

    def index_of(self, key: Iterable[int]) -> int:
        return bisect.bisect_left(self.places, tuple(key))

    def indexes_for(self, key: Key, with_cluster: bool) -> list[int]:
        """Of the entry and of what it shares, or of its whole cluster."""
        cluster = range(self.index_of((key[0], SHARED)), self.index_of((key[0] + 1, SHARED)))
        own = self.index_of(key)
        return [*cluster] if with_cluster else [*cluster[:1], *([own] if own in cluster else [])]

    def entries(self, log: Log, indexes: Iterable[int]) -> dict[Key, Lines]:
        places = (self.places[index] for index in indexes)
        text = b"\n".join(os.pread(log.file.fileno(), length, offset) for *_, offset, length in places)
        return {key: change.lines for key, change in _changes_in(text.split(b"\n")).items()}

    def _scan(self, file: BinaryIO) -> Iterator[tuple[int, int, int, int]]:
        """Nothing marks a snapshot's end. So its last entry counts as the tail, as does any that a change follows."""
        for text in _texts_before_a_transaction(file):
            key, last_line = text[: text.find(b" ")], text.rfind(b"\n") + 1
            if last_line and not text.startswith(b"103 %s " % key, last_line):
                return
            length = len(text) + (len(_NEXT_ENTRY) if self.end else 1)
            if self.end and (match := _KEY.fullmatch(key)):
                yield int(match[1]), int(match[2]), self.end, length
            self.end += length


def _texts_before_a_transaction(file: BinaryIO) -> Iterator[bytes]:
    """The header, and then each entry from its key on, but for the last."""
    file.seek(0)
    rest, transaction = b"", b""
    while not transaction and (more := file.read(_SCAN_BYTES)):
        data, transaction, _ = (rest + more).partition(b"\n" + _BEGIN)
        *texts, rest = data.split(_NEXT_ENTRY)
        yield from texts


def _whole_transactions(file: BinaryIO, enough_bytes: int) -> list[bytes]:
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
            if size >= enough_bytes:
                break
    return lines[:whole]


def _changes_in(lines: list[bytes]) -> dict[Key, Change]:
    changes: dict[bytes, Change] = defaultdict(Change)
    for line in lines:
        words = line.rstrip().split(b" ", 3)
        operation, key, name, value = words if len(words) == 4 else [*words, b"", b"", b""][:4]
        if operation == _SET:
            changes[key].lines[name.lower()] = name + b" = " + value
        elif operation == _DELETE:
            changes[key].lines[name.lower()] = b""
        elif operation == _NEW:
            changes[key] = Change(is_new=True)
        elif operation == _DESTROY:
            changes[key].is_destroyed = True
    # The log also holds the queue's header, its users and its job sets.
    return {(int(match[1]), int(match[2])): changes[key] for key in changes if (match := _KEY.fullmatch(key))}
