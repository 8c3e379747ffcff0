"""Keeps blocking calls off the event loop, and bounds how long a request waits for anything."""

import asyncio
import contextlib
import ctypes
import logging
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, TypeVarTuple

log = logging.getLogger(__name__)
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_M_ARENA_MAX = -8
_background: set["asyncio.Task[Any]"] = set()


def share_one_heap() -> None:
    """glibc gives each thread a heap, and each keeps what it once needed. The interpreter runs one at a time anyway."""
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class Workers:
    """Threads for one kind of call. A call can hang for good, so each kind has its own and cannot starve another."""

    def __init__(self, name: str, count: int) -> None:
        self._executor = ThreadPoolExecutor(count, name)

    def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)


def spawn(work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
    """Runs work that outlives the request that began it. A failure is logged, and reaches nobody who waits."""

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
    """Whether they all finished in time. Those that did not go on."""
    if unfinished := [future for future in futures if not future.done()]:
        await asyncio.wait(unfinished, timeout=max(seconds, 0))
    return all(future.done() for future in futures)


async def wait_for_event(seconds: float, event: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(max(seconds, 0)):
            await event.wait()
