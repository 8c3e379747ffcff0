"""Keeps the archive current through any outage, and knows how well that is going."""

import logging
import threading
import time

from blahp_py.archive.database import Archive
from blahp_py.archive.location import ArchiveError
from blahp_py.archive.sync import Syncer
from blahp_py.backfill import orders
from blahp_py.backfill.standby import gateway_standby
from blahp_py.ledger.records import Decision
from blahp_py.text import printable

log = logging.getLogger(__name__)

PAUSE_SECONDS = 2
STEP_SECONDS = 2
"""A long import is made in steps, so that a request to stop is heard."""
STALE_SECONDS = 60


class SyncLoop:
    """One thread runs it, and any may read its attributes. An archive that it cannot write, it only watches."""

    def __init__(self, archive: Archive, syncer: Syncer | None = None) -> None:
        self.is_reachable = True
        self.is_copying: bool | None = None
        """None until the archive has answered once."""
        self.orders = orders.Orders(orders.PATH)
        self._archive = archive
        self._syncer = syncer or Syncer(archive, is_service=True)
        self._stopping = threading.Event()
        self._started_at = time.monotonic()
        self._current_at: float | None = None
        self._failure = ""
        self._faults: dict[str, str] = {}

    @property
    def age_seconds(self) -> float:
        """The archive has all that happened before this long ago. Until it first does, the time since the start."""
        return time.monotonic() - (self._current_at or self._started_at)

    @property
    def runs_on_gateway(self) -> bool:
        """Or else it only shows what other hosts copy, and this host's files say nothing about them."""
        return not self._archive.is_read_only if self.is_copying is None else self.is_copying

    @property
    def standby(self) -> Decision | None:
        return gateway_standby(self.orders.current())

    def trouble(self) -> str:
        """Empty if there is none. Anyone may be told, so the details are only in the log."""
        if self._failure:
            return "Copying into the archive fails." if self.is_reachable else "The archive cannot be reached."
        if self._current_at is None:
            return "The archive is catching up."
        return f"The archive is {self.age_seconds:.0f} s behind." if self.age_seconds > STALE_SECONDS else ""

    def run(self) -> None:
        while not self._stopping.is_set():
            self._stopping.wait(0 if self.step() else PAUSE_SECONDS)

    def stop(self) -> None:
        self._stopping.set()

    def step(self) -> bool:
        """True if there is more to copy."""
        try:
            is_behind = self._copy()
        except Exception as error:  # A fault of ours may pass with the next job, and must not end the service.
            self._note_failure(error)
            return False
        if self._failure:
            log.info("the archive works again")
        self.is_reachable, self._failure = True, ""
        return is_behind

    def _copy(self) -> bool:
        began = time.monotonic()
        self.is_copying = self._archive.is_writable()
        if self.is_copying:
            result = self._syncer.sync(STEP_SECONDS)
            self._note_faults(result.faults)
            if not result.is_behind:
                self._current_at = began
            return result.is_behind or result.has_more
        self._current_at = began
        return False

    def _note_failure(self, error: Exception) -> None:
        is_outage = isinstance(error, ArchiveError)
        failure = printable(str(error) if is_outage else f"copying fails: {error!r}")
        if failure != self._failure:
            log.error("%s", failure, exc_info=None if is_outage else error)
        self.is_reachable, self._failure = not is_outage, failure

    def _note_faults(self, faults: dict[str, str]) -> None:
        for name in faults.keys() - self._faults.keys():
            log.warning("%s", printable(f"the {name} is not up to date: {faults[name]}"))
        for name in self._faults.keys() - faults.keys():
            log.info("the %s is read again", printable(name))
        self._faults = faults
