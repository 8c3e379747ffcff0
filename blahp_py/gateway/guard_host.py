"""The gateway as the node guard sees it."""

from blahp_py.config.settings import Settings
from blahp_py.gateway.clusters import Clusters
from blahp_py.gateway.ports import Ports
from blahp_py.gateway.registry import Registry
from blahp_py.job.attempt import Attempt
from blahp_py.ledger.records import Decision


class GatewayAsGuardHost:
    def __init__(self, ports: Ports, registry: Registry, clusters: Clusters) -> None:
        self._ports, self._registry, self._clusters = ports, registry, clusters
        self.user, self.random, self.slurm = ports.site.user, ports.random, ports.slurm
        self.refresh_orders, self.usual_name = ports.site.refresh_orders, ports.site.usual_name
        self.attempt = registry.find
        self.phase, self.evidence = ports.folders.phase, ports.folders.evidence
        self.decide, self.decisions, self.scripts = ports.ledger.decide, ports.ledger.decisions, ports.ledger.scripts

    @property
    def settings(self) -> Settings:
        return self._ports.site.settings

    @property
    def orders(self) -> list[Decision]:
        return self._ports.site.orders

    def now(self) -> float:
        return self._ports.clock.now().wall

    def live_attempts(self) -> list[Attempt]:
        return [attempt for attempt in self._registry.all() if not attempt.outcome]

    def want_listing(self, cluster: str, since: float) -> None:
        self._clusters[cluster].poller.want(since)
