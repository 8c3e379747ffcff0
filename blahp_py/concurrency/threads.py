"""Keeps blocking calls off the event loop. A call can hang for good, and a thread can fail to start."""

import asyncio
import ctypes
import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

log = logging.getLogger(__name__)
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

GATHER_SECONDS = 0.002
STALL_SECONDS = 0.03
BRISK = 5
"""Threads that finish fewer short calls in STALL_SECONDS have stalled."""
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """glibc gives each thread a heap, and each keeps what it once needed. The interpreter runs one at a time anyway."""
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class Threads:
    """Up to `most` threads, started as they are needed.

    Waking a thread costs more than a short call, such as one to a file system. So with `short_calls`, one thread runs
    all that have gathered, and another joins in only if it stalls.
    """

    def __init__(self, name: str, most: int, short_calls: bool = False) -> None:
        self._name, self._most, self._short_calls = name, most, short_calls
        self._started = 0
        self._busy = 0
        self._wake_ups: queue.SimpleQueue[asyncio.AbstractEventLoop] = queue.SimpleQueue()
        self._queued: deque[tuple[asyncio.Future[Any], Callable[[], Any]]] = deque()
        self._finished: deque[tuple[asyncio.Future[Any], Any, Exception | None]] = deque()
        self._check: asyncio.TimerHandle | None = None
        self._cannot_start = False

    def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> "asyncio.Future[T]":
        """The call is made even if the future is cancelled."""
        answer: asyncio.Future[T] = asyncio.Future()
        self._queued.append((answer, partial(function, *arguments)))
        if self._short_calls:
            self._check_in(GATHER_SECONDS)
        else:
            self._wake_one()
        return answer

    def _check_in(self, seconds: float) -> None:
        if self._check is None:
            self._check = asyncio.get_running_loop().call_later(seconds, self._check_progress)

    def _check_progress(self) -> None:
        self._check = None
        is_brisk = self._busy and len(self._finished) >= BRISK
        self._hand_out()
        if self._queued and not is_brisk:
            self._wake_one()
        if self._queued or (self._short_calls and self._busy):
            self._check_in(STALL_SECONDS)

    def _wake_one(self) -> None:
        if self._busy == self._started and not self._start_thread():
            return
        self._busy += 1
        self._wake_ups.put(asyncio.get_running_loop())

    def _start_thread(self) -> bool:
        if self._started == self._most:
            return False
        try:
            threading.Thread(target=self._serve, name=self._name, daemon=True).start()
        except RuntimeError as error:  # as under `ulimit -u`
            if not self._cannot_start:
                log.warning("no thread can be started for now, so calls wait: %s", error)
            self._cannot_start = True
            self._check_in(STALL_SECONDS)
            return False
        self._started, self._cannot_start = self._started + 1, False
        return True

    def _serve(self) -> None:
        while True:
            loop = self._wake_ups.get()
            while self._run_next():
                pass
            loop.call_soon_threadsafe(self._note_idle)

    def _run_next(self) -> bool:
        try:
            answer, call = self._queued.popleft()
        except IndexError:
            return False
        if not self._short_calls and self._finished:
            answer.get_loop().call_soon_threadsafe(self._hand_out)  # The last answer must not wait for this call.
        try:
            self._finished.append((answer, call(), None))
        except Exception as error:
            self._finished.append((answer, None, error))
        return True

    def _note_idle(self) -> None:
        self._busy -= 1
        self._hand_out()
        if self._queued:
            self._wake_one()
        elif not self._busy and self._check:
            self._check.cancel()
            self._check = None

    def _hand_out(self) -> None:
        while self._finished:
            answer, result, error = self._finished.popleft()
            if answer.done():
                continue
            if error:
                answer.set_exception(error)
            else:
                answer.set_result(result)
