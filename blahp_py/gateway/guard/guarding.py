"""The node guard: judges each listing, follows the admins' orders, and keeps new and pending jobs off blocked nodes."""

import asyncio
import logging
import re
import time
from collections.abc import Collection, Mapping
from enum import Enum

from blahp_py.backfill import black_holes
from blahp_py.backfill.avoidance import Wishes, avoidance
from blahp_py.backfill.black_holes import Detector, Rules, Run
from blahp_py.backfill.blocks import is_own, scopes_of
from blahp_py.concurrency.workers import spawn
from blahp_py.errors import GatewayError
from blahp_py.gateway.guard.blocklist import Blocklist
from blahp_py.gateway.guard.lookout import Lookout
from blahp_py.gateway.guard.redirecting import Redirector
from blahp_py.gateway.guard.surveying import Surveyor
from blahp_py.gateway.services import Services
from blahp_py.gateway.watching.poller import Poller
from blahp_py.job.attempt import Attempt
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag
from blahp_py.slurm.interface import Refused
from blahp_py.translate.destination import Destination

log = logging.getLogger(__name__)

TICK = 1
USUAL_CLUSTER_SIZE = 4
"""Where Slurm hides its nodes, we assume few."""
_FAILED = ("FAILED", "NODE_FAIL", "BOOT_FAIL")


class Blocked(Refused):
    """Orders leave the job no node. Another target of its pool may have one."""


class Obstacle(Enum):
    """Why Slurm may refuse a job for the nodes that we exclude, by what it says then."""

    UNKNOWN_NODE = "invalid node name"
    TOO_FEW_NODES = "configuration is not available|node count specification|more processors requested"

    @classmethod
    def named_in(cls, error: GatewayError) -> "Obstacle | None":
        return next((each for each in cls if re.search(each.value, str(error), re.IGNORECASE)), None)


class NodeGuard:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._surveyor = Surveyor(services)
        self._blocklist = Blocklist(services, on_change=lambda cluster: self._redirector.wake(cluster))
        self._redirector: Redirector = Redirector(services, self._blocklist, self._surveyor)
        self._lookout = Lookout(services, self._is_news)
        self._detectors: dict[str, Detector] = {}
        self._partitions: dict[str, set[str]] = {}
        """By cluster, those in which this user's jobs have run."""

    def start(self, first_round: "asyncio.Task[None]") -> None:
        spawn(self._run(first_round))

    async def destination_for(
        self, vo: str, options: Mapping[str, str], queue: str, met: Collection[Obstacle]
    ) -> Destination:
        """For a job with these options of sbatch's, which has met these obstacles so far."""
        blocks, now = await self._blocklist.current(), time.time()
        cluster = self._surveyor.usual_name(options.get("clusters", ""))
        wishes = Wishes.in_options(options)
        if met or "," in cluster or "/" in wishes.excluded:
            # No directive may do the whole job, so Slurm is asked what became of it.
            self._redirector.wake(*map(self._surveyor.usual_name, cluster.split(",")))
        if not (standing := blocks.in_force(cluster, now)):
            return Destination(queue)
        layout = await self._surveyor.layout(cluster, is_doubted=Obstacle.UNKNOWN_NODE in met)
        if Obstacle.UNKNOWN_NODE in met and not layout.partitions:
            return Destination(queue)
        account = options.get("account", "")
        if not account and any(each.scope.lower().startswith("account:") for _, each in standing):
            account = await self._surveyor.default_account(cluster)
        binding = blocks.binding(cluster, scopes_of(self._blocklist.user, vo, account), now)
        firm = (block for block in binding if not (Obstacle.TOO_FEW_NODES in met and is_own(block[1])))
        avoided = avoidance(firm, layout, wishes)
        if not avoided.leaves_room:
            raise Blocked(f"The site has blocked the nodes that this job needs: {avoided.reasons}")
        return avoided.destination(queue)

    def note_submission(self, attempt: Attempt) -> None:
        if self._is_on:
            self._lookout.note_submission(attempt)

    def on_listing(self, poller: Poller) -> None:
        cluster, now = self._surveyor.usual_name(poller.cluster), time.time()
        jobs = poller.listing.jobs.values()
        recent = [job for job in jobs if job.started_at > now - black_holes.WINDOW_SECONDS and self._is_evidence(job)]
        runs = {(job.id, job.started_at): run for job in recent if (run := run_of(job))}
        self._detector(cluster).observe(runs, now)
        self._partitions.setdefault(cluster, set()).update(job.partition for job in recent)
        self._redirector.note_requeued(cluster, {(j.id, j.restarts) for j in jobs if j.restarts and not j.node})
        self._lookout.note_listing()
        spawn(self._follow_up(poller, cluster))

    async def _run(self, first_round: "asyncio.Task[None]") -> None:
        await self._blocklist.current()
        await asyncio.wait([first_round])
        self._lookout.note_listing()
        self._redirector.wake(*self._blocklist.blocks.ever)
        while True:
            await asyncio.wait([spawn(self._tick())])
            await asyncio.sleep(TICK)

    async def _tick(self) -> None:
        if self._is_on:
            self._lookout.look()
        for cluster in await self._blocklist.follow():
            await self._judge(cluster)

    async def _follow_up(self, poller: Poller, cluster: str) -> None:
        await self._judge(cluster)
        if self._is_on and self._detector(cluster).is_undecided(self._blocklist.blocks, time.time()):
            poller.want(time.monotonic())

    async def _judge(self, cluster: str) -> None:
        detector, settings = self._detector(cluster), self._services.site.config.settings
        blocks = await self._blocklist.current()
        if blocks.own(cluster) or 0 < settings.node_guard_failures <= detector.longest_streak():
            layout = await self._surveyor.layout(cluster)
            size = len(layout.of(",".join(self._partitions.get(cluster, ())))) or USUAL_CLUSTER_SIZE
            rules = Rules(settings.node_guard_failures, 60 * settings.node_guard_block_minutes, size)
            for decision in detector.decide(self._blocklist.blocks, rules, time.time()):
                log.warning("node guard: %s %s: %s", decision.action, decision.subject, decision.reason)
                self._blocklist.add(decision)

    @property
    def _is_on(self) -> bool:
        """Orders are followed in any case."""
        return self._services.site.config.settings.node_guard_failures > 0

    def _detector(self, cluster: str) -> Detector:
        if cluster not in self._detectors:
            self._detectors[cluster] = Detector(self._blocklist.user, cluster)
        return self._detectors[cluster]

    def _is_evidence(self, job: SlurmJob) -> bool:
        """A stray of ours fails at once by design, and a job on several nodes does not say which one is broken."""
        if not job.node or "[" in job.node or "," in job.node:
            return False
        attempt = self._services.registry.with_tag(job.name)
        if attempt is None:
            return Tag.parse(job.name) is not None
        return attempt.slurm_id == job.id or (attempt.slurm_id is None and not attempt.outcome)

    def _is_news(self, cluster: str, node: str) -> bool:
        """Whether quick failures on the node could change anything."""
        cluster, now = self._surveyor.usual_name(cluster), time.time()
        is_blocked = any(name == node and is_own(each) for name, each in self._blocklist.blocks.in_force(cluster, now))
        return not is_blocked and not self._detector(cluster).blames_payload(now)


def run_of(job: SlurmJob) -> Run | None:
    """None for a job that was preempted or cancelled early, or whose end Slurm does not show yet."""
    node = job.node.lower()
    if job.elapsed > black_holes.QUICK_SECONDS or (job.state == "COMPLETED" and not job.was_preempted):
        return Run(node, job.started_at, job.elapsed, has_failed=False)
    if job.was_preempted or job.state not in ("RUNNING", *_FAILED):
        return None
    return Run(node, job.started_at, job.elapsed, has_failed=job.has_ended, is_certain=job.has_ended)
