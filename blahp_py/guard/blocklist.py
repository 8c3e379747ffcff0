"""The blocks that this GAHP knows of: its user's own, from the ledger, and the admins' orders."""

import contextlib
import math
from collections.abc import Callable

from blahp_py.concurrency.tasks import spawn, wait_up_to
from blahp_py.guard.blocks import POLICY, Blocks, is_own
from blahp_py.guard.host import GuardHost
from blahp_py.ledger.ledger import LedgerUnavailable
from blahp_py.ledger.records import Decision

LOAD_PATIENCE = 5
LOAD_RETRY_SECONDS = 30
FILE_PATIENCE = 1


class Blocklist:
    def __init__(self, host: GuardHost, on_change: Callable[[str], None]) -> None:
        """`on_change` is given a cluster whose blocks are no longer what they were."""
        self.blocks = Blocks()
        self._host = host
        self._on_change = on_change
        self._own: list[Decision] = []
        self._orders: list[Decision] = []
        self._has_loaded = False
        self._loading = spawn(self._load())
        self._reading = spawn(host.refresh_orders())
        self._in_force: dict[str, set[tuple[str, str, bool]]] = {}
        self._next_lapse = 0.0

    async def current(self) -> Blocks:
        """With the orders as the site last read them."""
        await wait_up_to(LOAD_PATIENCE, self._loading)
        if (orders := self._host.orders) is not self._orders:
            known, self._orders = self._orders, orders
            if orders[: len(known)] == known:
                self._apply(orders[len(known) :])
            else:
                self._fold_anew()
        return self.blocks

    async def follow(self) -> list[str]:
        """Takes in new orders and the passing of time. Returns the clusters on which something may have lapsed."""
        if self._reading.done():
            self._reading = spawn(self._host.refresh_orders())
        await wait_up_to(FILE_PATIENCE, self._reading)
        if not self._has_loaded and self._loading.done():
            self._loading = spawn(self._load())
        await self.current()
        if self._host.now() < self._next_lapse:
            return []
        self._next_lapse = math.inf
        self._note_changes()
        return list(self.blocks.ever)

    def seconds_to_next_change(self) -> float:
        """For so long, only a new order or decision can change the blocks."""
        seconds = self._next_lapse - self._host.now()
        return seconds if self._has_loaded else min(seconds, LOAD_RETRY_SECONDS)

    def add(self, decision: Decision) -> None:
        self._own.append(decision)
        self._host.decide(decision)
        self._apply([decision])

    async def _load(self) -> None:
        with contextlib.suppress(LedgerUnavailable):
            stored = await self._host.decisions(POLICY)
            self._own, self._has_loaded = list(dict.fromkeys([*stored, *self._own])), True
            self._fold_anew()
            self._next_lapse = 0

    def _apply(self, decisions: list[Decision]) -> None:
        if all(each.at >= self.blocks.latest for each in decisions):
            for decision in decisions:
                self.blocks.apply(decision)
            self._note_changes()
        else:
            self._fold_anew()

    def _fold_anew(self) -> None:
        """Pending jobs can still avoid a node whose orders an admin has deleted."""
        ever, self.blocks = self.blocks.ever, Blocks([*self._orders, *self._own])
        for cluster, nodes in ever.items():
            self.blocks.ever[cluster] |= nodes
        self._note_changes()

    def _note_changes(self) -> None:
        now, lapses = self._host.now(), [self._next_lapse]
        for cluster in list(self.blocks.ever):
            in_force = {(node, each.scope, is_own(each)) for node, each in self.blocks.in_force(cluster, now)}
            if in_force != self._in_force.get(cluster, set()):
                self._in_force[cluster] = in_force
                self._on_change(cluster)
            lapses.append(self.blocks.next_lapse(cluster, now))
        self._next_lapse = min(lapses)
