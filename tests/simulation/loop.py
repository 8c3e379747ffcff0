"""An event loop in virtual time, whose processes can be stopped or killed between any two steps."""

import asyncio
import contextvars
import heapq
import itertools
from collections import deque

PROCESS = contextvars.ContextVar("process", default=None)
START = 1000.0


class Process:
    """All that runs in its context belongs to it. While it is frozen, not even a `finally` of its own runs."""

    def __init__(self, loop, name):
        self.loop, self.name = loop, name
        self.is_frozen = self.is_dead = self.is_stopping = False
        self.steps_left = -1
        self.on_last_step = None
        self.parked = []
        self.context = contextvars.Context()
        self.context.run(PROCESS.set, self)

    def start(self, work):
        return self.loop.create_task(work, context=self.context.copy())

    def thaw(self):
        if not self.is_dead:
            self.is_frozen = False
            self.loop.ready.extend(self.parked)
            self.parked = []

    def kill(self):
        self.is_frozen = self.is_dead = True

    def after_steps(self, steps, call):
        """A step ends at an `await`."""
        self.steps_left, self.on_last_step = steps, call


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self.now = START
        self.ready = deque()
        self.processes = []
        self.is_over = False
        self._timers = []
        self._order = itertools.count()
        self._outside = contextvars.Context()

    def time(self):
        return self.now

    def get_debug(self):
        return False

    def call_soon(self, callback, *args, context=None):
        handle = asyncio.Handle(callback, args, self, context)
        self.ready.append(handle)
        return handle

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._order), handle))
        return handle

    def later(self, seconds, callback, *args):
        """For the world outside the GAHPs, which goes on when they die."""
        return self.call_at(self.now + seconds, callback, *args, context=self._outside)

    def new_process(self, name):
        self.processes.append(Process(self, name))
        return self.processes[-1]

    def run(self):
        """Until `is_over` is set. What a callback raises ends the run."""
        asyncio._set_running_loop(self)
        try:
            while not self.is_over:
                self._step()
        finally:
            self._dispose()
            asyncio._set_running_loop(None)
            self.close()

    def _step(self):
        if self.ready:
            handle = self.ready.popleft()
        else:
            when, _, handle = heapq.heappop(self._timers)
            if not handle._cancelled and when > self.now:
                self.now = when
        if handle._cancelled:
            return
        context = handle._context
        process = context.get(PROCESS)
        if process is not None:
            if process.is_frozen:
                process.parked.append(handle)
                return
            process.steps_left -= 1
            if process.steps_left == 0:
                self.ready.appendleft(asyncio.Handle(process.on_last_step, (), self, self._outside))
        context.run(handle._callback, *handle._args)

    def _timer_handle_cancelled(self, handle):
        pass

    def _dispose(self):
        """Unwinds every task here, so that none does so later, in another run."""
        self.is_over = True
        self.set_exception_handler(lambda *_: None)
        for process in self.processes:
            self.ready.extend(process.parked)
        while tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            while self.ready:
                handle = self.ready.popleft()
                if not handle._cancelled and handle._context.get(PROCESS):
                    handle._run()
        self._timers.clear()
