"""Short blocking calls that can hang, such as those on a job's file system.

Waking a thread costs more than most such calls, so one trip runs all that have gathered. If a trip stalls, another
thread takes over the rest, so a call that hangs holds up no other.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from blahp_py.concurrency.workers import Workers, spawn, wait_up_to

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

GATHER_SECONDS = 0.002
STALL_SECONDS = 0.03
BRISK = 5
"""A trip that finishes fewer calls in STALL_SECONDS has stalled."""


class Errands:
    def __init__(self, name: str, max_threads: int) -> None:
        self._workers = Workers(name, max_threads)
        self._idle_threads = max_threads
        self._queued: deque[tuple[asyncio.Future[Any], Callable[[], Any]]] = deque()
        self._finished: deque[tuple[asyncio.Future[Any], Any, Exception | None]] = deque()
        self._unanswered = 0
        self._task: asyncio.Task[None] | None = None

    def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> "asyncio.Future[T]":
        """The call is made even if the future is cancelled."""
        answer: asyncio.Future[T] = asyncio.Future()
        self._queued.append((answer, partial(function, *arguments)))
        self._unanswered += 1
        if self._task is None or self._task.done():
            self._task = spawn(self._serve())
        return answer

    async def _serve(self) -> None:
        while self._unanswered:
            await asyncio.sleep(GATHER_SECONDS if self._queued and self._idle_threads else STALL_SECONDS)
            if self._queued and self._idle_threads:
                self._idle_threads -= 1
                trip = self._workers.run(self._run_queued)
                trip.add_done_callback(self._note_return)
                # While a trip is brisk, a second thread would only fight it for the interpreter.
                while not await wait_up_to(STALL_SECONDS, trip) and len(self._finished) >= BRISK:
                    self._hand_out()
            self._hand_out()

    def _run_queued(self) -> None:
        while True:
            try:
                answer, call = self._queued.popleft()
            except IndexError:
                return
            try:
                self._finished.append((answer, call(), None))
            except Exception as error:
                self._finished.append((answer, None, error))

    def _note_return(self, _trip: object) -> None:
        self._idle_threads += 1

    def _hand_out(self) -> None:
        while self._finished:
            answer, result, error = self._finished.popleft()
            self._unanswered -= 1
            if error and not answer.done():
                answer.set_exception(error)
            elif not answer.done():
                answer.set_result(result)
