"""Finds the users' ledgers, and reads each through a child process that has only its owner's rights."""

import contextlib
import json
import os
import pwd
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blahp_py.archive.copying import ledger_reader
from blahp_py.archive.copying.ledger_checks import LEDGER_COLUMNS
from blahp_py.archive.copying.ledger_rows import LedgerRows
from blahp_py.archive.copying.source import Page, Position, Scope, SourceFault
from blahp_py.host.memory_file import memory_file
from blahp_py.job.history import STOPS
from blahp_py.ledger.location import FALLBACK_FOLDER, FALLBACK_PREFIX, FILE_NAME, SITE_FOLDER
from blahp_py.text import one_line

READ_SECONDS = 5
PAUSE_WHEN_SLOW = 60
SETTLE_SECONDS = 2


@dataclass(frozen=True)
class LedgerSource:
    path: Path
    username: str
    uid: int
    gid: int
    seconds: int = READ_SECONDS

    @property
    def name(self) -> str:
        return f"ledger of {self.username}"

    def read(self, position: Position, scope: Scope) -> Page | None:
        stamp = self._stamp()
        if (stamp and stamp == position.get("stamp")) or time.time() < position.get("paused_until", 0):
            return None
        try:
            printed = self._ask_reader(position)
            return self._page(printed, position, stamp, scope) if printed else None
        except subprocess.TimeoutExpired:
            fault = f"{self.path} was not read within {self.seconds} s"
            return Page({**position, "paused_until": time.time() + PAUSE_WHEN_SLOW}, fault=fault)
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise SourceFault(f"{self.path} cannot be read: {one_line(str(error))}") from None

    def _page(self, printed: Any, position: Position, stamp: list[int] | None, scope: Scope) -> Page:
        is_same_ledger = printed["identity"] == position.get("identity")
        rows = LedgerRows(printed, self.username, scope, position.get("calls", {}) if is_same_ledger else {})
        done = min(max(0.0, float(printed["done"])), 1)
        position = {"identity": printed["identity"], "cursors": printed["cursors"], "calls": rows.call_totals}
        fault = f"{self.path} has rows that make no sense, which are left out" if rows.has_rejects else ""
        return Page({**position, "stamp": stamp if done == 1 else None}, rows.store, done, fault)

    def _stamp(self) -> list[int] | None:
        """Differs once the ledger has changed. None just after a write, whose commit may be still to come."""
        found = []
        for suffix in "", "-wal":
            with contextlib.suppress(OSError):
                found.append(os.lstat(f"{self.path}{suffix}"))
        if any(abs(time.time() - file.st_mtime) < SETTLE_SECONDS for file in found):
            return None
        return [number for file in found for number in (file.st_ino, file.st_size, file.st_mtime_ns)]

    def _ask_reader(self, position: Position) -> Any:
        request = {"uri": self.path.as_uri(), "uid": self.uid, "gid": self.gid, "seconds": self.seconds + 1}
        request |= {"identity": position.get("identity"), "cursors": position.get("cursors")}
        request |= {"columns": LEDGER_COLUMNS, "stops": STOPS}
        command = [sys.executable, "-I", "-S", ledger_reader.__file__, json.dumps(request)]
        # Of our environment, which can hold the archive's password, only what Python may need to start.
        environment = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        with memory_file() as printed:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=printed, stderr=printed,
                env=environment, cwd="/", timeout=self.seconds, start_new_session=True,
            )  # fmt: skip
            printed.seek(0)
            if done.returncode:
                raise ValueError(printed.read(1000).decode(errors="replace") or f"its reader died ({done.returncode})")
            return json.load(printed)


def find_ledgers(site_folder: Path = SITE_FOLDER, fallback_folder: Path = FALLBACK_FOLDER) -> list[LedgerSource]:
    """One for each user. A GAHP that starts a ledger in the site's folder carries the other's rows over."""
    found = [*_ledgers_in(fallback_folder, FALLBACK_PREFIX), *_ledgers_in(site_folder, "")]
    return list({ledger.username: ledger for ledger in found}.values())


def _ledgers_in(parent: Path, prefix: str) -> Iterator[LedgerSource]:
    for folder in sorted(parent.glob(f"{prefix}*")):
        with contextlib.suppress(OSError, KeyError):
            found = folder.lstat()
            account = pwd.getpwuid(found.st_uid)
            is_private = stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o022
            is_readable = os.geteuid() in (0, account.pw_uid) and os.path.lexists(folder / FILE_NAME)
            if is_private and is_readable and folder.name == prefix + account.pw_name:
                yield LedgerSource(folder / FILE_NAME, account.pw_name, account.pw_uid, account.pw_gid)
