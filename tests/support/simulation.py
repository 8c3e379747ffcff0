"""The real gateway on a simulated clock and Slurm, so that it can be killed between any two of its steps.

Real are its ledger, its folders and the batch script, which bash runs.
"""

import asyncio
import contextlib
import itertools
import logging
import os
import selectors
import subprocess
import time
import traceback
from unittest import mock

import pytest

from blahp_py.concurrency.workers import Workers
from blahp_py.config.places import Places
from blahp_py.gateway import gateway
from blahp_py.gateway.submitting import journal
from blahp_py.job.exit_record import EXIT_NO_CLAIM
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.ledger import location
from blahp_py.slurm.interface import AnswerLost, Busy, NoAccounting

EPOCH = 1_800_000_000


class Clock:
    now = 1000.0


class _ImpatientSelector(selectors.SelectSelector):
    """Moves the clock on, where a real one would sleep."""

    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def select(self, timeout=None):
        self._clock.now += timeout or 0
        return []


def _run_on_the_loop(_workers, function, *arguments):
    async def call():
        return function(*arguments)

    return asyncio.ensure_future(call())


class SimulatedSlurm:
    def __init__(self):
        self.queue, self._scripts, self._exit_codes, self._ids = {}, {}, {}, itertools.count(1)
        self.is_down = False
        self.next_answer = "arrives"
        """Or "is lost", or "is lost and the job is late"."""
        self._late = []

    async def submit(self, job, seconds):
        await self._answer()
        fate, self.next_answer = self.next_answer, "arrives"
        if fate == "is lost and the job is late":
            self._late.append(job)
        else:
            job_id = self._enqueue(job)
        await asyncio.sleep(0.01)
        if fate != "arrives":
            raise AnswerLost("Socket timed out on send/recv operation")
        return job_id, ""

    async def jobs(self, cluster):
        await self._answer()
        return dict(self.queue)

    async def history(self, cluster, ids, since):
        raise NoAccounting("Slurm accounting storage is disabled")

    async def cancel(self, cluster, ids):
        await self._answer()
        for job in self.with_state("PENDING", "RUNNING"):
            if job.id in ids:
                self._set(job, state="CANCELLED")

    async def partitions(self, cluster):
        return {"backfill": "n1"}

    def with_state(self, *states):
        return [job for job in self.queue.values() if job.state in states]

    def is_live(self, gahp_id):
        return any(gahp_id.endswith(f"/{job.id}") for job in self.with_state("PENDING", "RUNNING"))

    def land_late_jobs(self):
        while self._late:
            self._enqueue(self._late.pop())

    def start_jobs(self):
        """Each script runs to its end at once, but Slurm says RUNNING until `end_jobs` if it ran a payload."""
        for job in self.with_state("PENDING"):
            environment = {"PATH": os.defpath, "SLURM_JOB_ID": job.id, "SLURMD_NODENAME": "n1"}
            script = self._scripts[job.id]
            done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, timeout=60)
            self._exit_codes[job.id] = done.returncode
            self._set(job, state="RUNNING", node="n1", started_at=int(time.time()))
            if done.returncode == EXIT_NO_CLAIM:
                self._set(self.queue[job.id], state="FAILED", exit_code=done.returncode)

    def end_jobs(self):
        for job in self.with_state("RUNNING"):
            code = self._exit_codes[job.id]
            self._set(job, state="FAILED" if code else "COMPLETED", exit_code=code)

    def forget_ended_jobs(self):
        self.queue = {job.id: job for job in self.queue.values() if not job.has_ended}

    def _enqueue(self, job):
        job_id = str(next(self._ids))
        self.queue[job_id] = SlurmJob(job_id, job.name, "PENDING", submitted_at=int(time.time()), workdir=job.workdir)
        self._scripts[job_id] = job.script
        return job_id

    def _set(self, job, **changes):
        self.queue[job.id] = job._replace(**changes)

    async def _answer(self):
        await asyncio.sleep(0.01)
        if self.is_down:
            raise Busy("Unable to contact slurm controller (connect failure)")


class Simulation:
    def __init__(self, folder):
        self.slurm, self._folder, self._clock = SimulatedSlurm(), folder, Clock()
        self.failures = []
        """What the gateway's background tasks have raised."""
        self._loop = self.gateway = None
        self.restart()

    def restart(self):
        """Kills the gateway, if one is running, and starts another."""
        self.kill()
        self._clock.now += 1
        with self._patched():
            self._loop = asyncio.SelectorEventLoop(_ImpatientSelector(self._clock))
            self.gateway = self._loop.run_until_complete(self._new_gateway())

    def kill(self):
        if self._loop is None:
            return
        # A killed process runs no clean-up, so what the cancelled tasks would still do must reach nothing.
        with self._patched(), mock.patch.object(Workers, "run", side_effect=asyncio.CancelledError):
            while tasks := asyncio.all_tasks(self._loop):
                for task in tasks:
                    task.cancel()
                self._loop.run_until_complete(asyncio.wait(tasks))
        self.gateway._services.locks.close()
        self._loop.close()
        self._loop = None

    def run(self, work):
        with self._patched():
            return self._loop.run_until_complete(work)

    def call(self, function):
        """Runs a function of the simulated Slurm's on the simulated clock."""
        with self._patched():
            function()

    def run_and_kill(self, work, steps):
        """Restarts the gateway after so many turns of its event loop."""
        with self._patched():
            self._loop.create_task(work).add_done_callback(lambda task: task.cancelled() or task.exception())
            for _ in range(steps):
                self._clock.now += 0.003
                self._loop.call_soon(self._loop.stop)
                self._loop.run_forever()
        self.restart()

    async def _new_gateway(self):
        return gateway.Gateway(self.slurm)

    @contextlib.contextmanager
    def _patched(self):
        replacements = [
            (time, "monotonic", lambda: self._clock.now),
            (time, "time", lambda: EPOCH + self._clock.now),
            (time, "time_ns", lambda: int((EPOCH + self._clock.now) * 1e9)),
            (Workers, "run", _run_on_the_loop),
            (Places, "of_this_user", lambda: Places((), (), ())),
            (location, "SITE_FOLDER", self._folder / "absent"),
            (location, "FALLBACK_FOLDER", self._folder),
            (journal, "log_mapping", lambda *_: None),
            (logging.Logger, "exception", lambda *_: self.failures.append(traceback.format_exc())),
        ]
        with pytest.MonkeyPatch.context() as patch:
            for replacement in replacements:
                patch.setattr(*replacement)
            yield
