"""The whole node guard over a host in memory, in virtual time: what it logs, and when it sleeps."""

import asyncio
import selectors
from random import Random

from blahp_py.config.settings import Settings
from blahp_py.guard.node_guard import NodeGuard
from blahp_py.job.attempt import Attempt, InSlurm, State
from blahp_py.job.evidence import Phase
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag

TAG = str(Tag("1.0", "0" * 16, "abcdef"))
START = 1_000_000


class SkippingSelector(selectors.SelectSelector):
    now = 0

    def select(self, timeout=None):
        self.now += timeout
        return []


class Host:
    user, random = "pilot", Random(0)

    def __init__(self, **settings):
        self.settings, self.slurm, self.orders = Settings(**settings), self, []
        self.attempts, self.decided, self.ticks, self.listings_wanted = {}, [], 0, 0

    def run(self, scenario):
        async def main():
            guard = NodeGuard(self)
            guard.start(asyncio.create_task(asyncio.sleep(0)))
            await scenario(guard)

        selector = SkippingSelector()
        loop = asyncio.SelectorEventLoop(selector)
        loop.time = lambda: selector.now
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(main())

    def now(self):
        return START + asyncio.get_running_loop().time()

    def usual_name(self, cluster):
        return cluster

    def attempt(self, tag):
        return self.attempts.get(tag)

    def live_attempts(self):
        return self.attempts.values()

    def want_listing(self, cluster, since):
        self.listings_wanted += 1

    def decide(self, decision):
        self.decided.append((decision.action, decision.subject, round(decision.at - START)))

    async def refresh_orders(self):
        self.ticks += 1

    async def decisions(self, policy):
        return []

    async def phase(self, attempt):
        return Phase.WAITING

    async def partitions(self, cluster):
        return {"backfill": "n[1-8]"}


def black_holes(*broken):
    """Listed every 10 s for 2 minutes. Meanwhile a job starts each second on these nodes, and on n8."""

    async def scenario(guard):
        for now in range(10, 120, 10):
            await asyncio.sleep(10)
            starts = [(node, START + at) for node in (*broken, "n8") for at in range(now - 10, now)]
            jobs = [
                SlurmJob(f"{node}-{at}", TAG, "FAILED" if node in broken else "COMPLETED", node=node, started_at=at)
                for node, at in starts
            ]
            guard.on_listing("", {job.id: job for job in jobs})
        await asyncio.sleep(3600)

    return scenario


def test_a_block_is_logged_with_its_evidence_and_runs_out_while_the_guard_sleeps(caplog):
    host = Host()
    host.run(black_holes("n1"))
    assert host.decided == [("block", "n1", 10), ("trial", "n1", 610)]
    assert "block n1: 10 jobs in a row failed within 1 s of starting, while 9 did well on n8." in caplog.messages[0]
    assert host.ticks < 20


def test_report_only_logs_once_and_blocks_nothing(caplog):
    host = Host(report_only=True)
    host.run(black_holes("n1"))
    [message] = caplog.messages
    assert "would block n1, but for report_only: 10 jobs in a row" in message
    assert host.decided == []


def test_the_brake_alerts_once_and_slurm_is_soon_left_alone(caplog):
    host = Host()
    host.run(black_holes("n1", "n2", "n3", "n4"))
    [alert] = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert "at most 3 of 8 nodes" in alert
    assert "n1,n2,n3,n4" in alert
    assert (host.decided, host.listings_wanted) == ([], 6)


def test_it_ticks_only_while_a_job_is_queued_or_young():
    host, ticks = Host(), []

    async def scenario(guard):
        for state in State.PENDING, State.HELD, State.RUNNING:
            attempt = Attempt(TAG, START, job_key="key", slurm=InSlurm(id="1", state=state, started_at=host.now()))
            host.attempts[TAG], host.ticks = attempt, 0
            guard.on_listing("", {})
            await asyncio.sleep(1000)
            ticks.append(round(host.ticks, -1))

    host.run(scenario)
    assert ticks == [1000, 1000, 70]
