"""A gateway's host: the ledger's file, which is real SQLite, the locks, the clock and the configuration."""

import asyncio
import contextlib
import hashlib
import sqlite3
from collections import Counter

from blahp_py.gateway.ports import Job, Script
from blahp_py.job.attempt import Now
from blahp_py.ledger import schema
from blahp_py.ledger.records import Submission
from tests.simulation.folders import STAGING


class Host:
    def __init__(self, world):
        self.world = world
        self.clock_offset = 0.0
        self.faults = Counter()
        self.generation = 0
        self.has_lost_entries = False
        """The ledger may lack something that a GAHP has written."""
        self.locks = {}
        self.sessions = {}
        self.connection = _new_ledger()

    def now(self):
        now = self.world.loop.now
        return Now(self.world.plan.epoch + now + self.clock_offset, now)

    def use(self, work):
        if self.faults["unreadable"]:
            raise sqlite3.OperationalError("disk I/O error")
        return work(self.connection)

    def set_writable(self, is_writable):
        self.connection.execute(f"PRAGMA query_only = {not is_writable}")

    def delete_ledger(self):
        self.connection.close()
        self.connection, self.has_lost_entries = _new_ledger(), True
        self.generation += 1
        self.set_writable(not self.faults["full"])

    def copy_ledger_from(self, other):
        other.connection.backup(self.connection)


def _new_ledger():
    connection = sqlite3.connect(":memory:", isolation_level=None)
    schema.prepare(connection)
    return connection


async def run_on_thread(call):
    result = call()
    await asyncio.sleep(0)
    return result


class Locks:
    def __init__(self, host, process):
        self._host, self._process = host, process
        self.session = int(host.now().wall * 1e9) + len(host.sessions)
        host.sessions[self.session] = process

    def is_alive(self, session):
        return session in self._host.sessions and not self._host.sessions[session].is_dead

    @contextlib.asynccontextmanager
    async def hold(self, name):
        locks = self._host.locks
        while name in locks and not locks[name].is_dead:
            await asyncio.sleep(0.05 if locks[name] is self._process else 1)
        locks[name] = self._process
        try:
            yield
        finally:
            locks.pop(name, None)

    def follow_file(self):
        pass


class Site:
    """An ad is the job's JobDirectory, and a script is its cluster and the nodes that it avoids."""

    user = "pilot"
    is_broken = False
    standby = None
    targets_on_standby = ()

    def __init__(self, world, local_cluster):
        self._world, self._local = world, local_cluster
        self.settings = world.plan.settings
        self.orders = []

    def usual_name(self, cluster):
        return "" if cluster == self._local else cluster

    def is_staged(self, attempt):
        return attempt.workdir == STAGING

    async def refresh(self):
        pass

    async def refresh_orders(self):
        pass

    async def read(self, ad_text):
        directory, _, wish = ad_text.partition(" ")
        job = self._world.jobs[directory]
        await asyncio.sleep(0)
        key = hashlib.blake2s(directory.encode(), digest_size=8).hexdigest()
        workdir = STAGING if self._world.plan.is_staged else job.iwd
        return Job(ad_text, key, workdir, job.id, "", True, self.settings.pool("pool"), (job, int(wish)))

    async def script(self, job, tag, destination):
        cluster = destination.queue.partition("@")[2]
        options = {"partition": "backfill", **({"clusters": cluster} if cluster else {})}
        who = ("", "", "", "", "")
        submission = Submission(
            str(tag), job.parsed[0].directory, job.condor_id, *who, "backfill", "", 1, 1, 1, 0, "", ""
        )
        return Script(f"{cluster}|{','.join(destination.excluded_nodes)}", options, submission, None)

    async def announce(self, job, attempt, submission):
        self._world.announced.add(attempt.tag)
