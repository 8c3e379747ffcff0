"""The node guard: judges each listing, follows the admins' orders, and keeps new and pending jobs off blocked nodes."""

import asyncio
import re
from collections import deque
from collections.abc import Collection, Mapping
from enum import Enum

from blahp_py.concurrency.tasks import loop_time, spawn, wait_for_event
from blahp_py.errors import GatewayError
from blahp_py.guard.avoidance import Wishes, avoidance
from blahp_py.guard.blocklist import Blocklist
from blahp_py.guard.blocks import is_own, scopes_of
from blahp_py.guard.cluster_info import ClusterInfo
from blahp_py.guard.folder_watch import FolderWatch
from blahp_py.guard.host import GuardHost
from blahp_py.guard.own_blocks import OwnBlocks
from blahp_py.guard.pending_jobs import PendingJobs
from blahp_py.job.attempt import Attempt, State
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.slurm.interface import Refused
from blahp_py.translate.destination import Destination

TICK = 1
LONGEST_SLEEP = 3600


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
    def __init__(self, host: GuardHost) -> None:
        self._host = host
        self._clusters = ClusterInfo(host)
        self._blocklist = Blocklist(host, on_change=lambda cluster: self._pending_jobs.update(cluster))
        self._pending_jobs: PendingJobs = PendingJobs(host, self._blocklist, self._clusters)
        self._folders = FolderWatch(host, self._is_open_case)
        self._own_blocks_by_cluster: dict[str, OwnBlocks] = {}
        self._queued: deque[str] = deque()
        """The tags of jobs that are pending or held, which a new order would apply to."""
        self._has_new_listing = True
        self._woken = asyncio.Event()

    def start(self, first_round: "asyncio.Future[None]") -> None:
        """`first_round` is done when the host knows the attempts that earlier GAHPs left."""
        spawn(self._run(first_round))

    async def destination_for(
        self, vo: str, options: Mapping[str, str], queue: str, met: Collection[Obstacle]
    ) -> Destination:
        """For a job with these options of sbatch's, which has met these obstacles so far."""
        blocks, now = await self._blocklist.current(), self._host.now()
        cluster = self._host.usual_name(options.get("clusters", ""))
        wishes = Wishes.in_options(options)
        if met or "," in cluster or "/" in wishes.excluded:
            # No directive may do the whole job, so Slurm is asked what became of it.
            self._pending_jobs.update(*map(self._host.usual_name, cluster.split(",")))
        if not (standing := blocks.in_force(cluster, now)):
            return Destination(queue)
        layout = await self._clusters.layout(cluster, is_doubted=Obstacle.UNKNOWN_NODE in met)
        if Obstacle.UNKNOWN_NODE in met and not layout.partitions:
            return Destination(queue)
        account = options.get("account", "")
        if not account and any(each.scope.lower().startswith("account:") for _, each in standing):
            account = await self._clusters.default_account(cluster)
        binding = blocks.binding(cluster, scopes_of(self._host.user, vo, account), now)
        firm = (block for block in binding if not (Obstacle.TOO_FEW_NODES in met and is_own(block[1])))
        avoided = avoidance(firm, layout, wishes)
        if not avoided.leaves_room:
            raise Blocked(f"The site has blocked the nodes that this job needs: {avoided.reasons}")
        return avoided.destination(queue)

    def note_submission(self, attempt: Attempt) -> None:
        self._queued.append(attempt.tag)
        if self._is_on:
            self._folders.note_submission(attempt)
        self._woken.set()

    def on_listing(self, listed_cluster: str, listing: Mapping[str, SlurmJob]) -> None:
        """Takes all of the user's jobs on one cluster, by id."""
        jobs = list(listing.values())
        requeued = {(job.id, job.restarts) for job in jobs if job.restarts and not job.node}
        self._pending_jobs.note_requeued(self._host.usual_name(listed_cluster), requeued)
        self._has_new_listing = True
        self._woken.set()
        spawn(self._judge_listing(listed_cluster, jobs))

    async def _run(self, first_round: "asyncio.Future[None]") -> None:
        await self._blocklist.current()
        await asyncio.wait([first_round])
        self._pending_jobs.update(*self._blocklist.blocks.ever)
        while True:
            self._woken.clear()
            await spawn(self._tick())  # which logs a failure, so that the next tick comes all the same
            await asyncio.sleep(TICK)
            if not self._has_jobs_to_watch():
                await wait_for_event(min(self._blocklist.seconds_to_next_change(), LONGEST_SLEEP), self._woken)

    def _has_jobs_to_watch(self) -> bool:
        while self._queued and not _is_queued(self._host.attempt(self._queued[0])):
            self._queued.popleft()
        return bool(self._queued) or (self._is_on and self._folders.has_jobs)

    async def _tick(self) -> None:
        if self._has_new_listing:
            self._has_new_listing = False
            live = list(self._host.live_attempts())
            self._queued = deque(attempt.tag for attempt in live if _is_queued(attempt))
            self._folders.note_live_attempts(live)
        if self._is_on:
            self._folders.read_some()
        for cluster in await self._blocklist.follow():
            await self._own_blocks(cluster).judge()

    async def _judge_listing(self, listed_cluster: str, jobs: list[SlurmJob]) -> None:
        own_blocks = self._own_blocks(listed_cluster)
        await own_blocks.observe(jobs)
        await own_blocks.judge()
        if own_blocks.is_undecided():
            self._host.want_listing(listed_cluster, loop_time())

    @property
    def _is_on(self) -> bool:
        """Orders are followed in any case."""
        return self._host.settings.node_guard_failures > 0

    def _own_blocks(self, cluster: str) -> OwnBlocks:
        name = self._host.usual_name(cluster)
        if name not in self._own_blocks_by_cluster:
            self._own_blocks_by_cluster[name] = OwnBlocks(self._host, self._blocklist, self._clusters, name)
        return self._own_blocks_by_cluster[name]

    def _is_open_case(self, cluster: str, node: str) -> bool:
        return self._own_blocks(cluster).is_open_case(node)


def _is_queued(attempt: Attempt | None) -> bool:
    return attempt is not None and attempt.slurm.state in (State.PENDING, State.HELD) and not attempt.outcome
