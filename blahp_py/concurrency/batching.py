"""Lets each caller ask for one item, while Slurm or the ledger is asked for many at once."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from blahp_py.concurrency.workers import spawn

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 1000


class Batcher(Generic[Item, Result]):
    """A call goes out at once if none is under way. The items that come meanwhile make up the next.

    Only items of one group, such as a cluster, share a call.
    """

    def __init__(
        self, call: Callable[[str, list[Item]], Awaitable[Result]], pause: float = 0, gather: float = 0
    ) -> None:
        """`pause` follows each call. `gather` precedes the first, for items that come in bursts."""
        self._call = call
        self._pause, self._gather = pause, gather
        self._waiting: dict[str, list[tuple[Item, asyncio.Future[Result]]]] = {}

    async def add(self, group: str, item: Item) -> Result:
        """The result, or the error, of the call that carries the item."""
        if group not in self._waiting:
            self._waiting[group] = []
            spawn(self._drain(group))
        future: asyncio.Future[Result] = asyncio.Future()
        self._waiting[group].append((item, future))
        return await future

    async def _drain(self, group: str) -> None:
        if self._gather:
            await asyncio.sleep(self._gather)
        while waiting := self._waiting[group]:
            batch, self._waiting[group] = waiting[:MAX_BATCH], waiting[MAX_BATCH:]
            await self._send(group, batch)
            await asyncio.sleep(self._pause)
        del self._waiting[group]

    async def _send(self, group: str, batch: list[tuple[Item, "asyncio.Future[Result]"]]) -> None:
        waiters = itertools.filterfalse(asyncio.Future.done, (future for _, future in batch))
        try:
            result = await self._call(group, [item for item, _ in batch])
        except Exception as error:
            for future in waiters:
                future.set_exception(error)
        else:
            for future in waiters:
                future.set_result(result)
