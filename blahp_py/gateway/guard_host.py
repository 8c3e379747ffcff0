"""The gateway as the node guard sees it."""

import time
from collections.abc import Sequence
from random import Random

from blahp_py.concurrency.errands import Errands
from blahp_py.config.settings import Settings
from blahp_py.gateway.files import folder
from blahp_py.gateway.services import Services
from blahp_py.host.account import user_name
from blahp_py.job.attempt import Attempt
from blahp_py.job.evidence import Evidence, Phase
from blahp_py.ledger.records import Decision
from blahp_py.slurm.cluster_name import usual_name


class GatewayAsGuardHost:
    def __init__(self, services: Services) -> None:
        self.user = user_name()
        self.random = Random()
        self.slurm = services.slurm
        self._site, self._registry, self._pollers = services.site, services.registry, services.pollers
        self._orders_thread = Errands("orders", 1)
        self._folder_threads = Errands("guard", 8)

    @property
    def settings(self) -> Settings:
        return self._site.config.settings

    @property
    def orders(self) -> list[Decision]:
        return self._site.orders

    async def refresh_orders(self) -> None:
        await self._orders_thread.run(self._site.refresh_orders)

    def now(self) -> float:
        return time.time()

    def usual_name(self, cluster: str) -> str:
        return usual_name(cluster, self._site.config.environment.get("SLURM_CONF"))

    def attempt(self, tag: str) -> Attempt | None:
        return self._registry.with_tag(tag)

    def live_attempts(self) -> list[Attempt]:
        return [attempt for attempt in self._registry.all() if not attempt.outcome]

    def want_listing(self, cluster: str, since: float) -> None:
        self._pollers[cluster].want(since)

    async def phase(self, attempt: Attempt) -> Phase:
        return await self._folder_threads.run(lambda: folder.phase(folder.placement_of(attempt)))

    async def evidence(self, attempt: Attempt) -> Evidence:
        return await self._folder_threads.run(lambda: folder.read_evidence(folder.placement_of(attempt)))

    def decide(self, decision: Decision) -> None:
        self._registry.ledger.decide(decision)

    async def decisions(self, policy: str) -> list[Decision]:
        return await self._registry.ledger.decisions(policy)

    async def scripts(self, tags: Sequence[str]) -> list[tuple[str, str, str]]:
        return await self._registry.ledger.scripts(tags)
