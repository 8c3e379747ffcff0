"""Lets each caller ask for one item, while Slurm or the ledger is asked for many at once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from blahp_py.concurrency.tasks import spawn

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 1000


class Batcher(Generic[Item, Result]):
    """A call goes out at once if none is under way. The items that come meanwhile make up the next."""

    def __init__(self, call: Callable[[list[Item]], Awaitable[Result]], pause: float = 0, gather: float = 0) -> None:
        """`pause` follows each call. `gather` precedes the first, for items that come in bursts."""
        self._call = call
        self._pause, self._gather = pause, gather
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._is_draining = False

    async def add(self, item: Item) -> Result:
        """The result, or the error, of the call that carries the item."""
        if not self._is_draining:
            self._is_draining = True
            spawn(self._drain())
        future: asyncio.Future[Result] = asyncio.Future()
        self._waiting.append((item, future))
        return await future

    async def _drain(self) -> None:
        if self._gather:
            await asyncio.sleep(self._gather)
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
            await self._send(batch)
            await asyncio.sleep(self._pause)
        self._is_draining = False

    async def _send(self, batch: list[tuple[Item, "asyncio.Future[Result]"]]) -> None:
        waiters = (future for _, future in batch if not future.done())
        try:
            result = await self._call([item for item, _ in batch])
        except Exception as error:
            for future in waiters:
                future.set_exception(error)
        else:
            for future in waiters:
                future.set_result(result)
