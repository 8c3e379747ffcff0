"""The metrics and the health of a service that copies, and the alerts that rest on them."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from blahp_py.archive.database import Archive
from blahp_py.archive.nodes import node_history
from blahp_py.archive.sync import Syncer
from blahp_py.backfill import orders
from blahp_py.job.attempt import End
from blahp_py.ledger.records import Decision
from blahp_py.portal import sync_loop as sync_loop_module
from blahp_py.portal.metrics import MAX_GROUPS, OTHER, Metrics
from blahp_py.portal.sync_loop import SyncLoop
from blahp_py.portal.waiting import Waiting, WaitingLoop
from tests.support.archive import Gateway
from tests.support.portal import SHIPPED, add_decisions, samples


@pytest.fixture
def sync_loop(gateway):
    return SyncLoop(gateway.archive, Syncer(gateway.archive, lambda: gateway.sources, 180))


@pytest.fixture
def scrape(gateway, sync_loop):
    jobs = [Waiting("cms", "idle_cap", 1, 1), Waiting("cms", "idle_cap", 2, 0)]
    waiting_loop = WaitingLoop(lambda: jobs, sync_loop)
    waiting_loop.fresh()
    metrics = Metrics(gateway.archive, sync_loop, waiting_loop)

    def after_copying():
        while sync_loop.step():
            pass
        return metrics.text().decode()

    return after_copying


def count_calls(ledger, *row):
    ledger.connection.execute("INSERT INTO slurm_calls VALUES (?, ?, ?, ?, ?)", row)


@pytest.fixture
def metrics(gateway, scrape):
    """Of ce1, which shares its archive with ce2."""
    neighbour = Gateway(gateway.folder.with_name("ce2"), Archive(gateway.archive.url, gateway="ce2"))
    neighbour.ledger().run(1)
    neighbour.sync()
    neighbour.archive.close()
    ledger, idle_ledger, now = gateway.ledger(), gateway.ledger("pilot2"), time.time()
    ledger.run(1)
    ledger.run(3, seconds=600, end=End.PREEMPTED)
    ledger.start(ledger.submit(5, cores=8))
    ledger.submit(7, vo='a "quoted\\ name')
    count_calls(ledger, "jobs", 10, 1, 2.5, now - 1000)
    count_calls(idle_ledger, "jobs", 5, 0, 0.5, now - 9000)
    return scrape()


def test_the_metrics_are_this_gateways_figures(metrics):
    assert "ce2" not in metrics
    assert samples(metrics, "jobs", vo="cms", state="running") == [1]
    assert samples(metrics, "cores", vo="cms", state="running") == [8]
    assert samples(metrics, "jobs", vo='a "quoted\\ name', state="idle") == [1]
    assert samples(metrics, "attempts_ended_total", vo="cms", outcome="preempted") == [1]
    assert samples(metrics, "attempts_ended_total", vo="cms", outcome="node_failure") == [0]
    assert samples(metrics, "attempts_succeeded_total", vo="cms") == [1]
    assert samples(metrics, "waiting_jobs", vo="cms", reason="idle_cap") == [3]
    assert samples(metrics, "waiting_jobs_beside_idle_cores", vo="cms", reason="idle_cap") == [1]
    assert samples(metrics, "core_seconds_total", vo="cms", result="gained") == [7200]
    assert samples(metrics, "core_seconds_total", vo="cms", result="lost") == [1200]
    fates = [
        samples(metrics, "work_core_seconds_total", vo="cms", fate=each) for each in ("finished", "lost", "failed")
    ]
    assert fates == [[7200], [1200], [0]]
    assert samples(metrics, "slurm_call_seconds_count", operation="poll") == [15]
    assert samples(metrics, "slurm_call_seconds_sum", operation="poll") == [3]
    assert samples(metrics, "slurm_call_errors_total", operation="poll") == [1]
    assert samples(metrics, "slurm_poll_age_seconds") == [pytest.approx(1000, abs=200)], "pilot2 has no jobs"


def test_the_first_job_after_a_quiet_time_is_not_overdue(gateway, scrape):
    count_calls(ledger := gateway.ledger(), "jobs", 1, 0, 1, time.time() - 9000)
    ledger.submit(1, time.time())
    assert samples(scrape(), "slurm_poll_age_seconds") == [pytest.approx(0, abs=200)]


def test_series_are_bounded_and_no_counter_falls(gateway, scrape):
    ledger = gateway.ledger()
    ledger.run(1, vo="small", seconds=1)
    scrape()
    for number in range(2, 2 + 2 * MAX_GROUPS):
        ledger.run(number, vo=f"vo{number}")
    for made_up in "abc":
        count_calls(ledger, made_up, 1, 0, 1, None)
    metrics = scrape()
    assert len(samples(metrics, "attempts_succeeded_total")) == MAX_GROUPS + 1
    assert samples(metrics, "attempts_succeeded_total", vo="small") == [1]
    assert samples(metrics, "attempts_succeeded_total", vo=OTHER) == [MAX_GROUPS + 1]
    assert samples(metrics, "slurm_call_seconds_count", operation=OTHER) == [3]


def test_decisions_are_counted_past_their_retention(gateway, sync_loop, scrape):
    sync_loop.orders = orders.Orders(gateway.folder / "orders.jsonl")
    add_decisions(gateway, ledger := gateway.ledger(), time.time())
    ledger.decide(Decision(time.time() - 9 * 86400, "node", "block", "n1", "Long ago.", until=1))
    ledger.decide(Decision(time.time(), "made", "up", "", ""))
    metrics = scrape()
    assert [samples(metrics, "blocked_nodes", source=by) for by in ("guard", "admin", "monitor")] == [[1], [3], [1]]
    assert samples(metrics, "decisions_total", policy="pool", action="standby") == [1]
    assert samples(metrics, "decisions_total", policy=OTHER) == [1]
    gateway.sync(retention_days=5)
    assert "Long ago." not in str(node_history(gateway.archive))
    assert samples(scrape(), "decisions_total", policy="node", action="block") == [5]


def test_health_follows_the_copying_and_a_fault_is_logged_once(gateway, sync_loop, scrape, caplog, monkeypatch):
    assert sync_loop.trouble() == "The archive is catching up."
    gateway.sources.append(None)
    scrape(), scrape()
    assert sync_loop.trouble() == "Copying into the archive fails."
    assert len(caplog.records) == 1
    gateway.sources.pop()
    scrape()
    assert sync_loop.trouble() == ""
    monkeypatch.setattr(sync_loop_module, "STALE_SECONDS", 0)
    assert sync_loop.trouble().endswith("s behind.")


def test_promtool_accepts_the_metrics(tool, metrics):
    subprocess.run([tool("promtool"), "check", "metrics"], input=metrics, text=True, check=True)


def test_the_alerts_fire_when_they_should(tool):
    subprocess.run([tool("promtool"), "check", "rules", SHIPPED / "alerts.yml"], check=True)
    subprocess.run([tool("promtool"), "test", "rules", Path(__file__).with_name("alert_cases.yml")], check=True)


def test_the_alerts_and_the_manual_name_real_metrics(metrics):
    def names(text):
        return {re.sub("_(sum|count)$", "", name) for name in re.findall(r"blahp_py_\w+", text)}

    assert names((SHIPPED / "alerts.yml").read_text()) <= names(metrics)
    assert names((SHIPPED.parents[2] / "docs/portal.md").read_text()) == names(metrics)
