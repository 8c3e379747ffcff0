"""Work that outlives a request, and bounds on how long a request waits for it."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

log = logging.getLogger(__name__)

_background: set["asyncio.Task[Any]"] = set()


def spawn(work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
    """A failure is logged, and reaches nobody who waits."""

    async def logged() -> None:
        try:
            await work
        except Exception:
            log.exception("a background task failed")

    def forget(task: "asyncio.Task[None]") -> None:
        work.close()  # in case it was cancelled before it began
        _background.discard(task)

    task = asyncio.create_task(logged())
    _background.add(task)
    task.add_done_callback(forget)
    return task


async def wait_up_to(seconds: float, *futures: "asyncio.Future[Any]") -> bool:
    """Whether they all finished in time. Those that did not go on.

    Unlike asyncio.timeout, this cannot take a file system's ETIMEDOUT for a time-out of ours.
    """
    unfinished = [future for future in futures if not future.done()]
    if unfinished and seconds > 0:
        await asyncio.wait(unfinished, timeout=seconds)
    return all(future.done() for future in futures)


async def wait_for_event(seconds: float, event: asyncio.Event) -> None:
    try:
        async with asyncio.timeout(max(seconds, 0)):
            await event.wait()
    except TimeoutError:
        pass


def loop_time() -> float:
    """The steady clock."""
    return asyncio.get_running_loop().time()
