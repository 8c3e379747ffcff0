"""Asks why jobs wait, once a minute, so that no scrape waits for the schedd or adds load on Slurm."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from blahp_py.errors import GatewayError
from blahp_py.portal.fields import Moment
from blahp_py.portal.sync_loop import SyncLoop
from blahp_py.text import printable

log = logging.getLogger(__name__)

PAUSE_SECONDS = 60
FRESH_SECONDS = 10
"""However many people look, the schedd and Slurm are asked no more often."""


@dataclass(frozen=True)
class Waiting:
    """The jobs of one submitter that wait for one cause, as in `blahp-py why --json`."""

    vo: str
    reason: str
    jobs: int
    beside_idle_cores: int
    username: str = ""
    group: str = ""
    link: str = ""
    cause: str = ""
    remedy: str = ""
    job_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Answer:
    asked_at: Moment
    waiting: list[Waiting]
    failure: str = ""
    """Why nothing is known. Empty if the list is whole."""


class WaitingLoop:
    def __init__(self, look: Callable[[], list[Waiting]], sync_loop: SyncLoop) -> None:
        self.latest = Answer(0, [])
        self._look, self._sync_loop = look, sync_loop
        self._stopping = threading.Event()
        self._one_at_a_time = threading.Lock()

    def run(self) -> None:
        while not self._stopping.is_set():
            if is_gateway := self._sync_loop.is_copying:
                self.fresh()
            self._stopping.wait(PAUSE_SECONDS if is_gateway else 1)

    def stop(self) -> None:
        self._stopping.set()

    def fresh(self) -> Answer:
        """While one thread asks, the others get the last answer, or a schedd that hangs would hold them all."""
        if self._one_at_a_time.acquire(timeout=0 if self.latest.asked_at else FRESH_SECONDS):
            try:
                if not 0 <= time.time() - self.latest.asked_at < FRESH_SECONDS:
                    self.latest = self._ask()
            finally:
                self._one_at_a_time.release()
        return self.latest if self.latest.asked_at else Answer(time.time(), [], "The schedd has not answered yet.")

    def _ask(self) -> Answer:
        try:
            waiting = self._look()
        except Exception as error:  # As in copying, a fault of ours must not end the service.
            failure = printable(f"The waiting jobs cannot be counted: {error}")
            if failure != self.latest.failure:
                log.warning("%s", failure, exc_info=None if isinstance(error, GatewayError) else error)
            return Answer(time.time(), [], failure)
        return Answer(time.time(), waiting)
