"""Makes submissions wait for their turn, but never past their deadline."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from blahp_py.slurm.interface import Busy

MARGIN = 1
"""With less time left, a request would only end as a lost answer."""


@contextlib.asynccontextmanager
async def slot(slots: asyncio.Semaphore, deadline: float, cause: str) -> AsyncIterator[None]:
    if (left := deadline - MARGIN - time.monotonic()) < 0:
        raise Busy(cause)
    try:
        async with asyncio.timeout(left):
            await slots.acquire()
    except TimeoutError:
        raise Busy(cause) from None
    try:
        yield
    finally:
        slots.release()


class Pacer:
    """Spaces submissions evenly."""

    def __init__(self, concurrency: int) -> None:
        # Turns that were handed out while the controller hung would all be used at once when it is back.
        self._slots = asyncio.Semaphore(concurrency)
        self._last = float("-inf")

    @contextlib.asynccontextmanager
    async def turn(self, per_second: float, deadline: float) -> AsyncIterator[None]:
        cause = f"earlier jobs are still waiting, and the site's max_submits_per_second is {per_second:g}"
        async with slot(self._slots, deadline, cause):
            if (at := max(time.monotonic(), self._last + 1 / per_second)) > deadline - MARGIN:
                raise Busy(cause)
            self._last = at
            await asyncio.sleep(at - time.monotonic())
            yield
