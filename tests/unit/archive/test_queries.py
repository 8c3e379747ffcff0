"""What the archive answers, through its functions and through the commands."""

import contextlib
import csv
import io
import json
import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from blahp_py.admin.main import main
from blahp_py.archive import reports
from blahp_py.archive.copying import ledger_reader
from blahp_py.archive.database import Archive
from blahp_py.archive.time_series import time_series
from blahp_py.archive.trace import find_jobs
from blahp_py.job.attempt import End
from tests.support.archive import BLAHP_PY, DAY, T0, Gateway, Row, history_record, routed_records


@pytest.fixture
def run(archive_argument, capsys, monkeypatch):
    """Runs a command on the archive, read-only, and returns what it printed."""

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["blahp-py", *words, "--archive", archive_argument])
        with pytest.raises(SystemExit) as exited:
            main()
        printed = capsys.readouterr()
        assert exited.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture
def filled(gateway):
    """Job 1 is preempted and then runs again. Job 3 ends a day earlier, job 5 runs, and job 7 was never routed."""
    pilot, other = gateway.ledger(), gateway.ledger("other")
    pilot.run(1, seconds=1800, end=End.PREEMPTED, script="#!/bin/bash\n\techo '\x1b[2J'\n")
    pilot.run(1, at=T0 + 2000, slurm_id=150, wait=120, node="n2")
    other.run(3, at=T0 - DAY, vo="=1+1", cluster="beta", cores=8, node="m1")
    pilot.start(pilot.submit(5, at=T0 + 3000))
    gateway.append(gateway.history, routed_records(1, Project='"higgs"', ExitCode=0, Half=0.5, seen_at='"noon"'))
    gateway.append(gateway.history, history_record(7, T0, JobStatus=3, RemoveReason='"by \\"admin\\""'))
    gateway.sync()


@pytest.mark.usefixtures("filled")
def test_every_id_leads_to_the_same_job(archive):
    (job,) = find_jobs(archive, "1.0")
    assert (job.ce_job_id, job.condor_ids, job.slurm_ids, job.vo) == ("1.0", ["2.0"], ["101", "150"], "cms")
    ids = ["2.0", "101", "150", "1", " SLURM/20260101/150\r\n", "101@local", "ce#2.0#17", job.attempts[0].tag]
    ids += ["0101", "101.batch", "01.00"]
    assert [find_jobs(archive, each) for each in ids] == [[job]] * len(ids)
    assert [find_jobs(archive, each) for each in ("101@beta", "slurm/20250101/101", "9.0", "9")] == [[]] * 4
    steps = ["created", "submitted", "running", "ended"]
    assert [moment.kind for moment in job.timeline] == ["queued", "queued", *steps, *steps, "completed", "completed"]


def test_a_job_on_another_cluster_and_several_nodes(gateway, run):
    gateway.ledger().run(1, cluster="Beta", node="m[1,3]")
    gateway.sync()
    assert "m[1,3]" in run("trace", "slurm/20260101/101@Beta", "--gateway", "CE1")
    assert "m[1,3]" in run("jobs", "--node", "m[1,3]")


def test_a_closed_pipe_ends_a_command_quietly(archive, archive_argument):
    reports.totals(archive)
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        command = [*BLAHP_PY, "report", "--csv", "--archive", archive_argument]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": ""})
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_reused_id_gives_separate_jobs(gateway, archive):
    ledger = gateway.ledger()
    for at, slurm_id in (T0 - 10 * DAY, 101), (T0, 777):
        ledger.run(1, at=at, slurm_id=slurm_id)
        gateway.append(gateway.history, routed_records(1, at - 5, GridJobId="undefined"))
    gateway.sync()
    with contextlib.closing(Archive(archive.url, gateway="ce2")) as of_other:
        other = Gateway(gateway.folder.with_name("ce2"), of_other)
        other.ledger().run(1, at=T0 - DAY, slurm_id=777)
        other.sync()
    found = [
        (job.gateway, job.attempts[0].slurm_id, len(job.attempts), len(job.condor_jobs))
        for job in find_jobs(archive, "1.0")
    ]
    assert found == [("ce1", "777", 1, 2), ("ce2", "777", 1, 0), ("ce1", "101", 1, 2)]
    assert [job.gateway for job in find_jobs(archive, "777", "ce2")] == ["ce2"]


def test_a_job_of_blahpd_s_is_linked_through_its_gahp_id(gateway, archive):
    ledger, gahp_id = gateway.ledger(), "slurm/20260101/101"
    ledger.end(ledger.start(Row(gahp_id, T0, slurm_id="101", gahp_id=gahp_id)))
    gateway.append(gateway.history, routed_records(1))
    gateway.sync()
    (job,) = find_jobs(archive, "101")
    assert (job.ce_job_id, len(job.attempts), find_jobs(archive, "1.0")) == ("1.0", 1, [job])


@pytest.mark.usefixtures("filled")
def test_trace(run):
    table = run("trace", "150", "--script")
    for part in ("CE job      1.0", "Grid job    2.0", "101, 150", "0:30:00  preempted", "\techo '\\x1b[2J'"):
        assert part in table
    (job,) = json.loads(run("trace", "1.0", "--json", "--script"))
    assert [attempt["script"][:11] for attempt in job["attempts"]] == ["#!/bin/bash"] * 2
    assert datetime.fromisoformat(job["attempts"][0]["created_at"]).timestamp() == T0
    assert len(list(csv.DictReader(io.StringIO(run("trace", "1.0", "--csv"))))) == len(job["timeline"])
    assert 'removed  by "admin"' in run("trace", "7.0")
    assert "no job with the id" in run("trace", "999", status=1)
    assert "is no job id" in run("trace", "1'; --", status=2)


@pytest.mark.usefixtures("filled")
def test_jobs_are_filtered(run):
    cases = {
        "": "105 150 101 103",
        "--user other": "103",
        "--vo cms --node n2,m1": "150",
        "--vo CMS --node N[2-9]": "150",
        "--outcome succeeded --gateway CE1": "150 103",
        "--outcome failed,preempted": "101",
        "--state Running": "105",
        "--state idle": "",
        "--outcome preempted --outcome time-limit": "101",
        "--cluster BETA": "103",
        "--gateway ce2": "",
        f"--since {T0 + 1000}": "105 150",
        f"--completed-since {T0}": "150 101",
        "--limit 1": "105",
        '-constraint project=="HIGGS" -const SlurmNode!="n1"': "150",
        '-constraint Owner=="other"&&ClusterId==4': "103",
    }
    listed = {words: json.loads(run("jobs", *words.split(), "--json")) for words in cases}
    assert {words: " ".join(row["slurm_id"] for row in rows) for words, rows in listed.items()} == cases


@pytest.mark.usefixtures("filled")
def test_jobs_in_each_form(run):
    assert run("jobs", "--user", "other").split("\n")[1].split()[:8] == "3.0 4.0 103 beta m1 other =1+1 8".split()  # noqa: SIM905
    assert next(csv.DictReader(io.StringIO(run("jobs", "--user", "other", "--csv"))))["vo"] == "'=1+1"
    words = ["-af:jh", "Project", "Half * 2", "Nothing", "ExitCode == 0", "Outcome", "--node", "n2"]
    assert (
        run("jobs", *words)
        == "ID Project Half * 2 Nothing ExitCode == 0 Outcome\n2.0 higgs 1.0 undefined true exited\n"
    )
    assert json.loads(run("jobs", "--schedd", "--state", "removed", "-af", "ClusterId", "X", "-json")) == [
        {"ClusterId": 7, "X": None}
    ]
    assert json.loads(run("jobs", "--node", "n2", "-af", "seen_at", "--json")) == [{"seen_at": "noon"}]
    assert [line.split()[0] for line in run("jobs", "--schedd").splitlines()] == ["job", "7.0", "2.0", "1.0"]


@pytest.mark.usefixtures("filled")
def test_bad_input_gets_a_message(run):
    cases = {
        "jobs -constraint (": "no ClassAd expression",
        "jobs -constraint " + "1+" * 40_000 + "1": "10,000 characters",
        "jobs -af": "at least one",
        "jobs -af:z Owner": "letters",
        "jobs --since 01/02/2026": "year first",
        "jobs --state asleep": "must be one of idle",
        "jobs --schedd --node n1": "knows no",
        "jobs --user ,": "is empty",
        "jobs --node n[1-50000]": "up to 10,000",
        "jobs --json --csv": "not both",
        "report --hepscore 12,5": "one number for a cluster",
        "report --by moon": "must be one of day",
        "report --since 2026-02-02 --until 2026-02-01": "lies before",
    }
    for words, message in cases.items():
        assert message in run(*words.split(), status=2)


@pytest.mark.usefixtures("filled")
def test_report(run):
    names = ["core_hours_gained", "core_hours_lost", "average_queue_seconds", "attempts", "succeeded", "preempted"]

    def figures(by, *words):
        return {
            row[by]: [row[name] for name in names] for row in json.loads(run("report", "--by", by, *words, "--json"))
        }

    before, yesterday = (f"{datetime.fromtimestamp(at, UTC):%F}" for at in (T0 - DAY, T0))
    beta, local = [8, 0, 60, 1, 1, 0], [2, 1, 90, 2, 1, 1]
    assert figures("day") == {before: beta, yesterday: local}
    assert figures("vo", "--since", yesterday) == {"cms": local}
    assert figures("cluster", "--until", before) == {"beta": beta}
    assert figures("cluster", "--until", "2001-01-01") == {}
    assert [row["username"] for row in json.loads(run("report", "--by", "user", "--json"))] == ["other", "pilot"]
    total = run("report", "--by", "day,vo").splitlines()[-1]
    assert total.split() == ["total", "10.00", "0.00", "1.00", "0.00", "11.00", "0.00", "0%", "0:01:20", "3", "2", "1"]
    assert "\n'=1+1,8.0,0,60.0,1," in run("report", "--by", "vo", "--csv")


def test_the_monthly_figures(gateway, run):
    ledger = gateway.ledger()
    for number, (day, cluster, cpu) in enumerate([("01-01", "", 7200), ("01-31", "beta", 3600), ("02-01", "", 0)]):
        at = datetime.fromisoformat(f"2025-{day} 12:00Z").timestamp()
        ledger.end(ledger.start(ledger.submit(2 * number, at=at, cluster=cluster)), cpu=cpu)
    gateway.sync(retention_days=10**4)
    names = ["month", "attempts", "core_hours", "cpu_hours", "cpu_efficiency", "hepscore_hours", "hepscore_cpu_hours"]

    def figures(words):
        return [
            [row[name] for name in names] for row in json.loads(run("report", "--by=month", *words.split(), "--json"))
        ]

    assert figures("--until 2025-12") == [["2025-01", 2, 4, 3, 0.75, None, None], ["2025-02", 1, 2, 0, 0, None, None]]
    assert [row[0] for row in figures("--until 2026-01-15")] == ["2025-02"]
    scaled = figures("--since 2025/1 --until 2025-01 --hepscore 10 --hepscore Beta=20")
    assert scaled == [["2025-01", 2, 4, 3, 0.75, 2 * 10 + 2 * 20, 2 * 10 + 20]]
    assert "HEPscore-hours" in run("report", "--by=month,day", "--since=2025-01", "--hepscore=10")


def test_only_exit_code_0_is_finished_work(gateway, run):
    ledger = gateway.ledger()
    ledger.run(1, seconds=1800)
    ledger.end(ledger.start(ledger.submit(3)), seconds=3600, code=1)
    ledger.run(5, seconds=7200, end=End.TIME_LIMIT)
    ledger.run(7, seconds=14400, end=End.PREEMPTED)
    gateway.sync()
    (row,) = json.loads(run("report", "--json"))
    assert [row[f"core_hours_{name}"] for name in ("finished", "failed", "lost", "gained")] == [1, 6, 8, 7]


def test_a_requeued_attempt_s_preempted_run_is_lost(gateway, archive):
    ledger = gateway.ledger()
    attempt = ledger.start(ledger.submit(1))
    ledger.save(attempt, T0 + 960, "preempted", "after 900 s on n1")
    gateway.sync()
    attempt.restarts = 1
    ledger.end(attempt, seconds=3600)
    gateway.sync()
    (row,) = reports.report(archive, [], datetime.fromtimestamp(T0, UTC).date())
    assert (row.attempts, row.succeeded, row.core_hours) == (
        1,
        1,
        {"finished": 1.5, "kept": 0, "lost": 0.5, "failed": 0},
    )
    assert sum(point.preemptions for point in time_series(archive, T0, 60)) == 1


@pytest.mark.parametrize(("code", "split"), [(0, [2, 2.5, 0.5, 1]), (1, [0, 0, 0.5, 5.5])])
def test_what_a_checkpoint_kept_counts_unless_the_payload_fails(gateway, archive, code, split):
    ledger = gateway.ledger()
    attempt = ledger.start(ledger.submit(1))
    for number in range(ledger_reader.EVENTS):  # so that its runs are on a later page
        ledger.save(attempt, T0 + 61 + number / 1000, "pending")
    ledger.save(attempt, T0 + 3660, "preempted", "after 3600 s on n1, 2700 s of them kept by a checkpoint")
    ledger.save(attempt, T0 + 7260, "time_limit", "after 3600 s on n2, 1800 s of them kept by a checkpoint")
    attempt.restarts = 2
    ledger.end(attempt, seconds=10800, code=code)
    gateway.sync()
    (row,) = reports.report(archive, [], datetime.fromtimestamp(T0, UTC).date())
    assert (row.attempts, list(row.core_hours.values())) == (1, split)
    assert "checkpointed" not in row.outcomes
    assert sum(point.preemptions for point in time_series(archive, T0, 60)) == 1


@pytest.mark.parametrize("step_minutes", [1, 47])
def test_the_time_series_equals_a_plain_sum(gateway, archive, step_minutes, monkeypatch):
    ledger, dice, runs, now = gateway.ledger(), random.Random(1), [], int(time.time())
    monkeypatch.setattr(time, "time", lambda: now)
    for number in range(1, 120, 2):
        start, seconds, cores = now - dice.randrange(1, 40_000), dice.randrange(9000), dice.randrange(1, 9)
        attempt = ledger.start(ledger.submit(number, at=start, cores=cores), wait=0)
        if start + seconds < now:
            ledger.end(attempt, seconds, End.PREEMPTED)
        runs.append((start, min(start + seconds, now + 10**6) if attempt.outcome else now + 10**6, cores))
    gateway.sync()
    points = time_series(archive, now - 20_000, step_minutes)
    assert points[0].at <= now - 20_000 < points[1].at
    for point in (point for point in points if point.at < now):
        until = min(point.at + 60 * step_minutes, now)
        used = sum(cores * max(min(end, until) - max(start, point.at), 0) for start, end, cores in runs)
        assert point.cores == pytest.approx(used / (until - point.at), abs=1e-6)
        assert point.preemptions == sum(point.at <= end < until for _, end, _ in runs)
    assert sum(count.attempts for count in reports.live_counts(archive)) == sum(end > now for _, end, _ in runs)
