"""`blahp-py serve` as a process of its own, seen over HTTP, and made-up days for it to show."""

import http.client
import math
import os
import random
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from blahp_py.archive.copying.orders import OrdersSource
from blahp_py.backfill import orders
from blahp_py.job.attempt import End
from blahp_py.ledger.records import Decision
from tests.support import site
from tests.support.archive import BLAHP_PY, routed_records

SHIPPED = Path(__file__).parents[2] / "blahp_py/portal/service"
CHROMIUM_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str


def request(port, path, method="GET", **headers):
    """None while nothing listens."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=90)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read().decode())
    except ConnectionError:
        return None
    finally:
        connection.close()


def samples(metrics, name, **labels):
    """The values of the series `blahp_py_NAME` that have these labels."""
    found = (sample for family in text_string_to_metric_families(metrics) for sample in family.samples)
    return [s.value for s in found if s.name == f"blahp_py_{name}" and labels.items() <= s.labels.items()]


def write_settings(home, text):
    path = home / ".config/blahp-py/portal.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(text)
    return path


class Client(httpx2.Client):
    """With a token it is a program, and without one a browser that keeps its cookies."""

    def __init__(self, port, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        url = f"http://127.0.0.1:{port}"
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, follow_redirects=True)

    def csrf(self, path):
        return re.search(r'name="csrf" value="(.+?)"', self.get(path).text)[1]

    def send_form(self, path, /, **fields):
        return self.post(path, data={"csrf": self.csrf(path), **fields})

    def log_in(self, token):
        assert self.send_form("/login", token=token).status_code == 200
        return self


class Service:
    """On a free port. `settings` is the text of its portal.toml, which is in a home of its own beside the log."""

    def __init__(self, log, *arguments, settings=""):
        self._log, self._environment = log, os.environ | {"HOME": str(log.parent)}
        write_settings(log.parent, settings)
        command = [*BLAHP_PY, "serve", "--listen", "0", *arguments]
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=self._environment)

    def __enter__(self):
        try:
            site.wait(lambda: self.port_of("portal") or self.process.poll() is not None, "the service to start")
            assert self.process.poll() is None, self.log
            self.port = self.port_of("portal")
            self.await_health(200)
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def port_of(self, what):
        return (match := re.search(rf"the {what} .* http://127.0.0.1:(\d+)/", self.log)) and int(match[1])

    def get(self, path, **options):
        return request(self.port, path, **options)

    def tokens(self, *words):
        done = subprocess.run([*BLAHP_PY, "tokens", *words], env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def await_health(self, status):
        site.wait(lambda: self.get("/health").status == status, f"/health to answer {status}")

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(90)


def add_a_day(gateway):
    """Pilots of three VOs fill what the owners leave, and give way twice."""
    chance, now, ledger = random.Random(1), time.time(), gateway.ledger()
    owners_return = [now - 15 * 3600, now - 5.5 * 3600]
    start, number = now - 27 * 3600, 5000
    while (start := start + chance.expovariate((1.3 + math.sin((start - now) / 9000)) / 260)) < now:
        vo, number, wait = chance.choice(["cms"] * 4 + ["atlas"] * 2 + ["dune"]), number + 2, chance.uniform(20, 500)
        attempt = ledger.submit(number, start, slurm_id=880_000 + number, vo=vo, cores=8)
        began, seconds = start + wait, chance.uniform(1, 3) * 3600
        if began > now - 600:
            continue
        ledger.start(attempt, wait, f"n{chance.randint(1, 48):02}")
        ends = [at + chance.uniform(0, 2400) for at in owners_return if chance.random() < 0.6]
        if taken_at := next((at for at in ends if began < at < began + seconds), None):
            ledger.end(attempt, taken_at - began, End.PREEMPTED, "Slurm preempted it.")
        elif began + seconds < now:
            ledger.end(attempt, seconds)


def add_a_retried_job(gateway, ledger, at, script="#!/bin/bash\n#SBATCH --partition=backfill\n"):
    """CE job 12.0 and grid job 13.0: preempted as Slurm's 90, and done as Slurm's 112."""
    first = ledger.start(ledger.submit(12, at, slurm_id=90, script="first\n"))
    ledger.end(first, 1800, End.PREEMPTED, "Slurm preempted it.")
    ledger.run(12, at=at + 2000, node="n2", script=script)
    gateway.append(gateway.history, routed_records(12, int(at) - 5))


def add_decisions(gateway, ledger, now, reason="The fabric's switch is being replaced."):
    """They leave n07 blocked and n09 on trial for pilot, n[20,22-23] for cms, and m3@beta for everyone."""
    failed = "8 jobs in a row failed within 2 s of starting."
    ledger.decide(Decision(now - 900, "node", "block", "n09", failed, "user:pilot", until=now - 300))
    ledger.decide(Decision(now - 300, "node", "trial", "n09", "Its block has run out.", "user:pilot", until=now + 9000))
    ledger.decide(Decision(now - 60, "node", "block", "n07", failed, "user:pilot", until=now + 5400))
    given = [
        Decision(now - 7200, "node", "block", "n[20-23]", "The CVMFS cache is full.", "vo:cms", "root"),
        Decision(now - 3600, "node", "unblock", "n21", reason, "vo:cms", "root"),
        Decision(now - 1800, "node", "block", "m3@beta", "host is DOWN: no route", "", "check:host"),
        Decision(now - 1200, "pool", "standby", "backfill@beta", "Maintenance until Friday.", "", "root"),
    ]
    orders.append(path := gateway.folder / "orders.jsonl", given)
    gateway.sources.append(OrdersSource(path))
