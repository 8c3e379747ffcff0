"""The site's configuration as it is now. A gridmanager runs for weeks, so each submission checks it for changes."""

import dataclasses
import logging
import threading

from blahp_py.backfill import orders
from blahp_py.backfill.standby import gateway_standby, targets_on_standby
from blahp_py.config.home import Home
from blahp_py.config.loading import Config, fingerprint, load_config
from blahp_py.config.places import Places
from blahp_py.ledger.records import Decision
from blahp_py.slurm.whole_node import WholeNodeMemory
from blahp_py.translate.translator import Translator

log = logging.getLogger(__name__)


class SiteFiles:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._home = Home(places)
        self._loaded_with_home = False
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
        """Blocks, but not for long on a home that hangs."""
        with self._lock:
            self.refresh_orders()
            if self._home.answers():
                self._load_if_changed(self._places)
                self._loaded_with_home = True
            elif self._loaded_with_home and self._home.has_files:
                self._keep_as_last_read()
            else:
                self._load_if_changed(self._places._replace(avoids_home=True))
            return self._translator

    def refresh_orders(self) -> None:
        """Blocks, but only for a `stat` while the file is unchanged."""
        with self._orders_lock:
            if (current := self._orders_file.current()) is not self.orders:
                self.standby, self.targets_on_standby = gateway_standby(current), targets_on_standby(current)
                self.orders = current

    def _keep_as_last_read(self) -> None:
        if self.config.silent_home is None:
            self._translator = _translator_for(dataclasses.replace(self.config, silent_home=self._places.home))
            self._fingerprint = None

    def _load_if_changed(self, places: Places) -> None:
        current = [places.avoids_home, *fingerprint(places, self.config)]
        # A fault can pass by itself, as when bash could not be started.
        if current == self._fingerprint and not self.config.faults:
            return
        config = load_config(places)
        if places.avoids_home:
            config.silent_home, config.lacks_home = places.home, not self._loaded_with_home
        for fault in set(config.faults) - set(self.config.faults):
            log.error("%s", fault)
        self._translator, self._fingerprint = _translator_for(config), current


def _translator_for(config: Config) -> Translator:
    return Translator(config, WholeNodeMemory(config).options)
