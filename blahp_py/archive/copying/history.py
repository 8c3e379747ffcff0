"""Follows the schedd's history files. A file is known by its first ad, which stays the same when it is rotated."""

import contextlib
import hashlib
import marshal
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from blahp_py.archive import bulk, schema
from blahp_py.archive.copying import history_parser
from blahp_py.archive.copying.source import Page, Position, Scope
from blahp_py.host.memory_file import memory_file

PAGE_BYTES = 8 << 20
WORTH_A_PROCESS = 1 << 20
_HEAD_BYTES = 1 << 16
_PACKAGES = Path(__file__).parents[3]


@dataclass(frozen=True)
class HistorySource:
    path: Path
    name = "schedd's history"

    def read(self, position: Position, scope: Scope) -> Page | None:
        with contextlib.ExitStack() as stack:
            files = self._files_from(position.get("file"), stack)
            offsets = [position["offset"] if mark == position.get("file") else 0 for mark, _ in files]
            left = sum(os.fstat(file.fileno()).st_size for _, file in files) - sum(offsets)
            for (mark, file), offset in zip(files, offsets, strict=True):
                file.seek(offset)
                records, size = _whole_records(file.read(PAGE_BYTES))
                if size:
                    copied = position.get("copied", 0) + size
                    done = copied / (copied + max(left - size, 0))
                    reached = {"file": mark, "offset": offset + size, "copied": copied if done < 1 else 0}
                    return _page(records, reached, done, scope)
        return None

    def _files_from(self, known: str | None, stack: contextlib.ExitStack) -> list[tuple[str, BinaryIO]]:
        """Oldest first, from the known one on. If that has been deleted, all that are left came after it."""
        files: dict[str, BinaryIO] = {}

        def include(path: Path) -> None:
            with contextlib.suppress(FileNotFoundError):
                if known not in files and (mark := _mark_of(file := stack.enter_context(path.open("rb")))):
                    files.setdefault(mark, file)

        # Opened before the folder is listed, so that a rotation at this moment hides no file.
        include(self.path)
        rotated = re.compile(re.escape(self.path.name) + r"\.[0-9]{8}T[0-9]{6}")
        for name in sorted(filter(rotated.fullmatch, os.listdir(self.path.parent)), reverse=True):
            include(self.path.with_name(name))
        return list(files.items())[::-1]


def _mark_of(file: BinaryIO) -> str | None:
    """None until the first ad is whole."""
    head = file.read(_HEAD_BYTES)
    if banner := history_parser.BANNER.search(head):
        return hashlib.sha256(head[: banner.end()]).hexdigest()
    return hashlib.sha256(head).hexdigest() if len(head) == _HEAD_BYTES else None


def _whole_records(data: bytes) -> tuple[bytes, int]:
    """And the bytes that they take. An ad that is larger than a page is passed over."""
    banner = data.rfind(b"\n*** ", 0, max(data.rfind(b"\n"), 0))
    if banner < 0:
        return b"", len(data) if len(data) == PAGE_BYTES else 0
    size = data.index(b"\n", banner + 1) + 1
    return data[:size], size


def _page(records: bytes, position: Position, done: float, scope: Scope) -> Page:
    rows = history_parser.parse(records, *scope) if len(records) < WORTH_A_PROCESS else _parsed_by_child(records, scope)
    return Page(position, lambda connection: bulk.upsert(connection, schema.condor_jobs, rows), done)


def _parsed_by_child(records: bytes, scope: Scope) -> list[tuple[Any, ...]]:
    with memory_file() as given, memory_file() as printed:
        given.write(records)
        given.seek(0)
        command = [sys.executable, "-S", "-P", "-m", history_parser.__name__, scope.gateway, repr(scope.horizon)]
        environment = {**os.environ, "PYTHONPATH": str(_PACKAGES)}
        if subprocess.run(command, stdin=given, stdout=printed, env=environment, start_new_session=True).returncode:
            raise ChildProcessError("the process that parses it has died")
        printed.seek(0)
        return list(marshal.loads(printed.read()))
