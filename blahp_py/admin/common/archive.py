"""Opens the archive for a command, and first brings it up to date."""

import contextlib
import gc
import math
import os
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from blahp_py.admin.common.output import warn
from blahp_py.archive.database import Archive
from blahp_py.archive.location import ArchiveError
from blahp_py.archive.sync import Syncer, SyncResult

PATIENCE_SECONDS = 60
"""So that no ledger, however fast it grows, holds up a query for longer."""
QUIET_SECONDS = 1


@contextlib.contextmanager
def current_archive(url: str | None) -> Iterator[Archive]:
    with contextlib.closing(Archive.named(url)) as archive:
        result = update(archive)
        for name, fault in result.faults.items():
            warn(f"the {name} is not up to date: {fault}")
        if result.faults and lacks_other_users(archive):
            warn("only root can copy other users' jobs, so this answer may lack them.")
        if result.is_behind:
            warn(
                "the archive has not caught up yet, so this answer may lack jobs. `blahp-py archive` finishes the work."
            )
        yield archive


def lacks_other_users(archive: Archive) -> bool:
    """Whether it is filled by this process, which can read no ledger but its own."""
    return os.geteuid() != 0 and archive.is_writable()


def catch_up(archive: Archive) -> None:
    """For an answer that would be wrong, and not just short, if jobs were missing."""
    if update(archive).is_behind:
        raise ArchiveError("The archive has not caught up yet. Run `blahp-py archive` first.")


def update(archive: Archive, seconds: float = PATIENCE_SECONDS) -> SyncResult:
    if not archive.is_writable():
        return SyncResult()
    gc.freeze()  # Or else each page's many rows make the collector walk through all of SQLAlchemy again
    with contextlib.closing(_Bars()) as bars:
        return Syncer(archive).sync(seconds, bars.show, in_a_hurry=seconds < math.inf)


class _Bars:
    """On a terminal, one for each source that takes a while."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = (TextColumn("Copying the {task.description}", markup=False), BarColumn(), TaskProgressColumn())
        self._progress = Progress(
            *columns, TimeRemainingColumn(), console=console, transient=True, disable=not console.is_terminal
        )
        self._tasks: dict[str, TaskID] = {}
        self._quiet_until = time.monotonic() + QUIET_SECONDS

    def show(self, name: str, done: float) -> None:
        if name in self._tasks:
            self._progress.update(self._tasks[name], completed=done, visible=done < 1)
        elif done < 1 and time.monotonic() > self._quiet_until:
            self._tasks[name] = self._progress.add_task(name, total=1)
            self._progress.start()

    def close(self) -> None:
        if self._tasks:
            self._progress.stop()
