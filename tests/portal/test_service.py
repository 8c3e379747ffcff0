"""`blahp-py serve` as a process: what it answers, what it refuses, and how it starts and stops."""

import os
import re
import signal
import subprocess
import sys
import time
from urllib.parse import quote

import pytest

from tests.support.archive import BLAHP_PY, history_record
from tests.support.portal import SHIPPED, Service, request, samples

pytestmark = pytest.mark.xdist_group("portal")


@pytest.mark.parametrize(
    "any_id",
    ["12.0", "12", "13.0", "ce1#13.0#1767225600", "90", "112@local", "SLURM/20260101/112", "\t12.0\r\n"],
)
def test_any_id_finds_the_job(portal, any_id):
    assert "<h1>Job 12.0 " in portal.get(f"/job?id={quote(any_id)}").text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/job", 400, "Type a job"),
        ("/job?id=%00", 400, "cannot be printed"),
        ("/job?id=%ff%fe", 400, "is no job id"),
        ("/job?id=%C2%B2", 400, "is no job id"),
        ("/job?id=1'%20or%20'1", 400, "is no job id"),
        pytest.param("/job?id=" + "9" * 5000, 400, "longer than 500", id="long"),
        ("/job?id=999", 404, "No job has the id 999"),
        ("/job?id=12.0&born=soon", 404, "No job has the id 12.0"),
        ("/script?id=12.0&attempt=3", 404, "no script of that attempt"),
        ("/?span=year", 400, "There are 3h, 24h"),
        ("/?gateway=ce9", 404, "no gateway ce9"),
        ("/static/../views.py", 404, "no such page"),
        ("/static/%00", 404, "no such page"),
    ],
)
def test_bad_input_gets_a_page_that_says_why(portal, path, status, words):
    answer = portal.get(path)
    assert (answer.status, answer.headers.get_content_type()) == (status, "text/html")
    assert words in answer.text
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'none';")


def test_nothing_can_be_changed(portal):
    answer = portal.get("/job?id=12.0", method="POST")
    assert (answer.status, set(answer.headers["Allow"].split(", "))) == (405, {"GET", "HEAD"})


def test_on_loopback_only_local_names_are_served(portal):
    hosts = {"localhost:9000": 200, "[::1]:9000": 200, "site.example": 421, "[": 421}
    assert {host: portal.get("/", Host=host).status for host in hosts} == hosts


def test_the_metrics_address_serves_no_page(portal):
    statuses = {"/metrics": 200, "/health": 200, "/": 404, "/job?id=12.0": 404}
    port = portal.port_of("metrics")
    assert {path: request(port, path, Host="ce1.example").status for path in statuses} == statuses


def test_a_service_that_only_reads_reports_on_all_gateways(portal):
    metrics = portal.get("/metrics").text
    assert [sum(samples(metrics, "attempts_ended_total", gateway=name)) for name in ("ce1", "ce2")] == [3, 1]


def test_a_job_without_attempts_and_a_broken_ledger_are_explained(gateway, tmp_path):
    gateway.append(gateway.history, history_record(5, int(time.time()), JobStatus=3, RemoveReason='"by its owner"'))
    ledger = gateway.ledger()
    ledger.connection.close()
    ledger.source.path.write_text("no database" * 100)
    gateway.sync()
    with Service(tmp_path / "log", "--archive", str(gateway.archive)) as service:
        assert re.search("removed.*No attempt.*by its owner", service.get("/job?id=5.0").text, re.DOTALL)
        assert "The ledger of pilot on ce1 is not up to date" in service.get("/").text
        assert samples(service.get("/metrics").text, "archive_faulty_sources") == [1]

        service.process.send_signal(signal.SIGHUP)
        assert service.get("/health").text == "ok\n"
        # The kernel can hand a signal to any thread, and prefers the one whose id it is sent to.
        threads = [int(each) for each in os.listdir(f"/proc/{service.process.pid}/task")]
        os.kill(threads[1], signal.SIGTERM)
        assert service.process.wait(90) == 0
        assert service.log.splitlines()[1] == "INFO: stopping on SIGTERM"


@pytest.mark.parametrize(
    ("address", "words"), [("70000", "is no address"), ("localhost", "is no address"), (None, "already in use")]
)
def test_a_wrong_address_is_named(portal, tmp_path, address, words):
    command = [*BLAHP_PY, "serve", "--archive", tmp_path / "archive", "--listen", address or str(portal.port)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr


def test_a_missing_library_names_the_extra():
    without_starlette = f"import sys; sys.modules['starlette'] = None; {BLAHP_PY[-1]}"
    done = subprocess.run([sys.executable, "-c", without_starlette, "serve"], capture_output=True, text=True)
    assert done.returncode == 2
    assert re.fullmatch(r"blahp-py: serve needs starlette\..*\[portal\]'\n", done.stderr)


def test_systemd_accepts_the_unit(tool, tmp_path):
    unit = tmp_path / "blahp-py.service"
    # It insists on a program that exists.
    unit.write_text((SHIPPED / unit.name).read_text().replace("ExecStart=/usr/local/bin/blahp-py ", "ExecStart=true "))
    done = subprocess.run([tool("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if unit.name in line]) == (0, [])
