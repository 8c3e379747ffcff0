"""How far the mirror of a long queue is behind, before and while it copies the snapshot of a rewritten log."""

import contextlib
import json
import os
import random
import shutil
import time
from typing import NamedTuple

import sqlalchemy as sa

from benchmarks.archive import commands, fill, specimen
from blahp_py.archive import schema
from blahp_py.archive.copying.job_queue import QueueSource
from blahp_py.archive.database import Archive
from blahp_py.archive.sync import Syncer

TICK_SECONDS, CHANGES_A_TICK = 0.25, 50
SECONDS_BEFORE_REWRITE = 6
_HEADER = b"107 %d CreationTimestamp 1\n"


class Lags(NamedTuple):
    before: float
    after: float
    copying_seconds: float


class Queue:
    """Plays the schedd: it writes changes to the log, and rewrites it in the schedd's way."""

    def __init__(self, folder, url, jobs):
        self.log, self.url, self.jobs = folder / "job_queue.log", url, jobs
        self._snapshot = folder.with_name("snapshot")
        self._unseen = {}

    def prepare(self, ads):
        """One pilot's two jobs go through the copier, and SQL multiplies their rows. The first rewrite has them all."""
        if not self._snapshot.exists():
            specimen.write_snapshot(self._snapshot.with_name("unfinished"), ads, self.jobs // 2)
            self._snapshot.with_name("unfinished").rename(self._snapshot)
        if not self.log.exists():
            self.log.parent.mkdir(exist_ok=True)
            specimen.write_snapshot(self.log, ads, 1)
            self.log.write_bytes(_HEADER % 1 + self.log.read_bytes())
        with contextlib.closing(Archive(self.url)) as archive:
            Syncer(archive, lambda: [QueueSource(self.log)], retention_days=0).sync()
            fill.multiply_queue(archive, self.jobs // 2)

    def measure(self):
        with self.log.open() as file:
            number = int(file.readline().split()[1])
        rewritten = self._write_anew(number + 1)
        with self._configured(), commands.serving(self.url) as archive:
            generation, until = _position(archive)["generation"], time.monotonic() + SECONDS_BEFORE_REWRITE
            lags = self._change_until(archive, lambda: time.monotonic() > until)
            os.link(self.log, f"{self.log}.{number}")
            rewritten.rename(self.log)
            began = time.monotonic()
            later = self._change_until(archive, lambda: _has_copied(archive, generation + 1))
            seconds = time.monotonic() - began
            while self._unseen:
                assert time.monotonic() < began + seconds + 600, "a change never arrived"
                later += self._await_tick(archive)
        os.unlink(f"{self.log}.{number}")
        return Lags(max(lags, default=float("nan")), max(later), seconds)

    def _write_anew(self, number):
        path = self.log.with_suffix(".tmp")
        with path.open("wb") as new, self._snapshot.open("rb") as snapshot:
            new.write(_HEADER % number)
            shutil.copyfileobj(snapshot, new)
            os.fsync(new.fileno())
        return path

    @contextlib.contextmanager
    def _configured(self):
        os.environ["_CONDOR_JOB_QUEUE_LOG"] = str(self.log)
        yield
        del os.environ["_CONDOR_JOB_QUEUE_LOG"]

    def _change_until(self, archive, is_over):
        """One job of each transaction is watched. Gives the seconds until each that was seen showed in the archive."""
        lags = []
        while not is_over():
            # A value that no earlier run can have left in the archive.
            value = time.time_ns() // 10**8 % 10**9
            jobs = [f"{job}.0" for job in random.Random(value).sample(range(1, self.jobs), CHANGES_A_TICK)]
            jobs = [job for job in jobs if job not in self._unseen]
            with self.log.open("a") as file:
                file.write("105 \n" + "".join(f"103 {job} EnteredCurrentStatus {value}\n" for job in jobs) + "106 \n")
            self._unseen[jobs[0]] = value, time.monotonic()
            lags += self._await_tick(archive)
        return lags

    def _await_tick(self, archive):
        time.sleep(TICK_SECONDS)
        j = schema.condor_jobs.c
        with archive.reading() as connection:
            rows = connection.execute(sa.select(j.condor_id, j.status_at).where(j.condor_id.in_([*self._unseen]))).all()
        return [time.monotonic() - self._unseen.pop(job)[1] for job, value in rows if value == self._unseen[job][0]]


def _position(archive):
    s = schema.sources.c
    with archive.reading() as connection:
        return json.loads(connection.scalar(sa.select(s.position).where(s.name == QueueSource.name)))


def _has_copied(archive, generation):
    position = _position(archive)
    return position["generation"] == generation and not position["next_key"]
