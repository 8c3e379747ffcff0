"""What the node guard must know of a cluster. Slurm is asked only while there is a block or a suspect, and seldom."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from blahp_py.concurrency.tasks import loop_time, spawn, wait_up_to
from blahp_py.guard.avoidance import Layout, names_in
from blahp_py.guard.host import GuardHost
from blahp_py.slurm.interface import SlurmError

log = logging.getLogger(__name__)
T = TypeVar("T")

LIFETIME = 600
RETRY_SECONDS = 30
MIN_GAP = 2
PATIENCE = 10


class _Answers(Generic[T]):
    """Of each cluster. Callers share one request, and the last answer serves while Slurm gives none."""

    def __init__(self, ask: Callable[[str], Awaitable[T]], unknown: T) -> None:
        self._ask, self._unknown = ask, unknown
        self._known: dict[str, T] = {}
        self._asked: dict[str, tuple[asyncio.Task[None], float]] = {}
        self._failing: set[str] = set()

    async def of(self, cluster: str, is_doubted: bool = False) -> T:
        """A doubted answer is replaced by one that is asked for from now on."""
        good_since = loop_time()
        if not is_doubted:
            good_since -= RETRY_SECONDS if cluster in self._failing else LIFETIME
        if is_doubted and cluster in self._asked:
            await asyncio.sleep(self._asked[cluster][1] + MIN_GAP - good_since)
        task, asked_at = self._asked.get(cluster, (None, 0))
        if task is None or (task.done() and asked_at < good_since):
            task, asked_at = self._asked[cluster] = spawn(self._learn(cluster)), loop_time()
        if is_doubted or cluster not in self._known:
            await wait_up_to(asked_at + PATIENCE - loop_time(), task)
        is_wrong = is_doubted and cluster in self._failing
        return self._unknown if is_wrong else self._known.get(cluster, self._unknown)

    async def _learn(self, cluster: str) -> None:
        try:
            self._known[cluster] = await self._ask(cluster)
            self._failing.discard(cluster)
        except SlurmError as error:
            if cluster not in self._failing:
                log.warning("the node guard cannot ask cluster %s: %s", cluster or "(local)", error)
            self._failing.add(cluster)


class ClusterInfo:
    def __init__(self, host: GuardHost) -> None:
        self._host = host
        self._layouts = _Answers(self._read_layout, Layout({}))
        self._accounts = _Answers(lambda cluster: host.slurm.default_account(cluster), "")

    async def layout(self, cluster: str, is_doubted: bool = False) -> Layout:
        return await self._layouts.of(cluster, is_doubted)

    async def default_account(self, cluster: str) -> str:
        return await self._accounts.of(cluster)

    async def _read_layout(self, cluster: str) -> Layout:
        partitions = await self._host.slurm.partitions(cluster)
        return Layout({name: names_in(nodes) for name, nodes in partitions.items()})
