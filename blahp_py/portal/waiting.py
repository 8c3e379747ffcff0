"""Counts the waiting jobs once a minute, so that no scrape waits for the schedd or adds load on Slurm."""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

from blahp_py.errors import GatewayError
from blahp_py.portal.sync_loop import SyncLoop
from blahp_py.text import printable

log = logging.getLogger(__name__)

PAUSE_SECONDS = 60


class Waiting(NamedTuple):
    vo: str
    reason: str
    jobs: int
    beside_idle_cores: int


class WaitingLoop:
    def __init__(self, look: Callable[[], list[Waiting]], sync_loop: SyncLoop) -> None:
        self.latest: list[Waiting] = []
        """Empty while the schedd cannot be asked."""
        self._look, self._sync_loop = look, sync_loop
        self._stopping = threading.Event()
        self._failure = ""

    def run(self) -> None:
        while not self._stopping.is_set():
            if is_gateway := self._sync_loop.is_copying:
                self.step()
            self._stopping.wait(PAUSE_SECONDS if is_gateway else 1)

    def stop(self) -> None:
        self._stopping.set()

    def step(self) -> None:
        try:
            self.latest, self._failure = self._look(), ""
        except Exception as error:  # As in copying, a fault of ours must not end the service.
            if str(error) != self._failure:
                trace = None if isinstance(error, GatewayError) else error
                log.warning("%s", printable(f"the waiting jobs cannot be counted: {error}"), exc_info=trace)
            self.latest, self._failure = [], str(error)
