"""Finds out how a pool's targets stand, and notes every change in the ledger."""

import asyncio
from collections import Counter
from collections.abc import Iterable

from blahp_py.backfill import pools
from blahp_py.backfill.pools import Standing
from blahp_py.concurrency.tasks import loop_time
from blahp_py.config.pools import Pool, Target
from blahp_py.errors import GatewayError
from blahp_py.gateway.clusters import Clusters
from blahp_py.gateway.ports import Ports
from blahp_py.job.listings import Listing
from blahp_py.ledger.records import Decision
from blahp_py.slurm.interface import QueueFull, SlurmError

LISTING_AGE = 10
"""While jobs are being submitted, each of the pool's clusters is listed so often."""
LISTING_PATIENCE = 2
REST_SECONDS = 60
"""For so long a target that did not take a job is tried only if no other is left."""


class TargetChooser:
    def __init__(self, ports: Ports, clusters: Clusters) -> None:
        self._ports = ports
        self._clusters = clusters
        self._turns: dict[str, float] = {}
        self._setbacks: dict[str, tuple[float, SlurmError]] = {}
        self._noted: dict[tuple[str, str], str] = {}
        self._pending: dict[str, tuple[Listing, Counter[str]]] = {}

    def in_service(self, pool: Pool) -> list[Target]:
        on_standby = self._ports.site.targets_on_standby
        if targets := [target for target in pool.targets if str(target) not in on_standby]:
            return targets
        raise GatewayError(
            f"Every target of the pool {pool.name} is on standby. Release the job when the site's admin has put one "
            "back in service."
        )

    async def choose(self, pool: Pool, targets: list[Target]) -> Target:
        await asyncio.gather(*map(self._list, sorted({target.cluster for target in targets})))
        standings = {target: self._standing(pool, target) for target in targets}
        # Each GAHP starts elsewhere, so that many users with one job each are spread too.
        turn = self._turns[pool.name] = pools.next_turn(self._turns.get(pool.name) or self._ports.random.random())
        chosen = pools.choose(standings, turn)
        if chosen.is_overflow and standings[chosen] is Standing.OPEN:
            self._note(pool, chosen, "overflow", f"no other target of the pool {pool.name} can take the job")
        return chosen

    def note_setback(self, pool: Pool, target: Target, error: SlurmError) -> None:
        self._setbacks[str(target)] = (loop_time() + REST_SECONDS, error)
        self._standing(pool, target)

    def note_success(self, target: Target) -> None:
        self._setbacks.pop(str(target), None)

    async def _list(self, cluster: str) -> None:
        """A burst goes on by the last listing while the next is made."""
        poller, now = self._clusters[cluster].poller, loop_time()
        poller.want(now - LISTING_AGE)
        if not any(until > now for name, (until, _) in self._setbacks.items() if name.partition("@")[2] == cluster):
            await poller.wait_briefly(now - 2 * LISTING_AGE, LISTING_PATIENCE)

    def _standing(self, pool: Pool, target: Target) -> Standing:
        standing, reason = self._judge(pool, target)
        if standing is not Standing.OPEN:
            self._note(pool, target, standing, reason)
        elif self._noted.get((pool.name, str(target))) in (Standing.FULL, Standing.UNREACHABLE):
            self._note(pool, target, standing, "it takes jobs again")
        return standing

    def _judge(self, pool: Pool, target: Target) -> tuple[Standing, str]:
        until, setback = self._setbacks.get(str(target), (0, None))
        error = setback if loop_time() < until else self._clusters[target.cluster].poller.error
        if error:
            return Standing.FULL if isinstance(error, QueueFull) else Standing.UNREACHABLE, f'Slurm said "{error}"'
        if (pending := self._count_pending(target.cluster)[target.partition]) >= pool.max_pending:
            return Standing.FULL, f"{pending} of the user's jobs wait there, and max_pending is {pool.max_pending}"
        return Standing.OPEN, ""

    def _count_pending(self, cluster: str) -> Counter[str]:
        """By partition. Only what Slurm has listed counts: a job that was just submitted may well start at once."""
        listing = self._clusters[cluster].poller.listing
        if cluster not in self._pending or self._pending[cluster][0] is not listing:
            self._pending[cluster] = (listing, Counter(_waiting_in(listing)))
        return self._pending[cluster][1]

    def _note(self, pool: Pool, target: Target, action: str, reason: str) -> None:
        if self._noted.get((pool.name, str(target))) != action:
            self._noted[pool.name, str(target)] = action
            self._ports.ledger.decide(Decision(self._ports.clock.now().wall, "pool", str(action), str(target), reason))


def _waiting_in(listing: Listing) -> Iterable[str]:
    return (job.partition for job in listing.jobs.values() if job.state == "PENDING")
