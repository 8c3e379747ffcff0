"""Lets callers ask for one job each while Slurm is asked for many at once."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from blahp_py.workers import spawn

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 1000


class Batcher(Generic[Item, Result]):
    """A call goes out at once if none is under way. The items that come meanwhile make up the next."""

    def __init__(self, call: Callable[[str, list[Item]], Awaitable[Result]], pause: float = 0) -> None:
        self._call = call
        self._pause = pause
        self._waiting: dict[str, list[tuple[Item, asyncio.Future[Result]]]] = {}

    async def add(self, cluster: str, item: Item) -> Result:
        """The result, or the error, of the call that carries the item."""
        if cluster not in self._waiting:
            self._waiting[cluster] = []
            spawn(self._drain(cluster))
        future: asyncio.Future[Result] = asyncio.Future()
        self._waiting[cluster].append((item, future))
        return await future

    async def _drain(self, cluster: str) -> None:
        while waiting := self._waiting[cluster]:
            batch, self._waiting[cluster] = waiting[:MAX_BATCH], waiting[MAX_BATCH:]
            await self._send(cluster, batch)
            await asyncio.sleep(self._pause)
        del self._waiting[cluster]

    async def _send(self, cluster: str, batch: list[tuple[Item, "asyncio.Future[Result]"]]) -> None:
        waiters = itertools.filterfalse(asyncio.Future.done, (future for _, future in batch))
        try:
            result = await self._call(cluster, [item for item, _ in batch])
        except Exception as error:
            for future in waiters:
                future.set_exception(error)
        else:
            for future in waiters:
                future.set_result(result)
