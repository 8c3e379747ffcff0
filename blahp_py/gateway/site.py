"""The site's configuration as it is now. A gridmanager runs for weeks, so each submission checks it for changes."""

import logging
import threading

from blahp_py.backfill import orders
from blahp_py.backfill.standby import gateway_standby, targets_on_standby
from blahp_py.config.loading import Config, fingerprint, load_config
from blahp_py.config.places import Places
from blahp_py.ledger.records import Decision
from blahp_py.translate.translator import Translator

log = logging.getLogger(__name__)


class Site:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._lock = threading.Lock()
        self._fingerprint: list[object] | None = None
        self._translator = Translator(Config())
        self._orders_lock = threading.Lock()
        self._orders_file = orders.Orders(orders.PATH)
        self.orders: list[Decision] = []
        """As last read. So are the two below, which follow from them."""
        self.standby: Decision | None = None
        self.targets_on_standby: dict[str, Decision] = {}

    @property
    def config(self) -> Config:
        """As last read."""
        return self._translator.config

    def refresh(self) -> Translator:
        """Blocks."""
        with self._lock:
            self.refresh_orders()
            current = fingerprint(self._places, self.config)
            # A fault can pass by itself, as when bash could not be started.
            if current != self._fingerprint or self.config.faults:
                self._load(current)
            return self._translator

    def refresh_orders(self) -> None:
        """Blocks, but only for a `stat` while the file is unchanged."""
        with self._orders_lock:
            if (current := self._orders_file.current()) is not self.orders:
                self.standby, self.targets_on_standby = gateway_standby(current), targets_on_standby(current)
                self.orders = current

    def _load(self, current: list[object]) -> None:
        config = load_config(self._places)
        for fault in set(config.faults) - set(self.config.faults):
            log.error("%s", fault)
        self._translator, self._fingerprint = Translator(config), current
