"""Runs inside a site, with the cache at /cache: `rounds.py SCALE fill|measure`. Prints the tables."""

import contextlib
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from benchmarks.archive import fill, specimen
from blahp_py.archive import schema
from blahp_py.archive.copying.history import HistorySource
from blahp_py.archive.database import Archive
from blahp_py.archive.reports import totals
from blahp_py.archive.sync import Syncer
from blahp_py.archive.trace import find_jobs
from tests.support import postgresql, site

CACHE, SPOOL = Path("/cache"), Path("/var/spool/condor")
SMALL, LARGE, INTAKE, QUEUE, HISTORY = 5000, 5_000_000, 20_000, 5000, 100_000
LOOKUPS, RUNS = 200, 5
# A child's peak memory starts at its parent's, so this small process stands in between.
STOPWATCH = """import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(status != 0)"""


class Bench:
    def __init__(self, scale, server):
        self.server = server
        self.large, self.intake, self.queue, self.history = (int(n * scale) for n in (LARGE, INTAKE, QUEUE, HISTORY))
        self.specimen = specimen.take(CACHE / "specimen.json")
        self.end = int((CACHE / "specimen.json").stat().st_mtime)

    def url(self, kind, name, empty=False):
        if kind == "SQLite":
            for path in CACHE.glob(f"{name}.sqlite*") if empty else []:
                path.unlink()
            return sa.make_url(f"sqlite:///{CACHE}/{name}.sqlite")
        if empty or not self.server.psql(f"SELECT 1 FROM pg_database WHERE datname = '{name}'"):
            self.server.psql(f"DROP DATABASE IF EXISTS {name}; CREATE DATABASE {name} OWNER blahp_writer")
        return self.server.url(database=name)

    def prepare(self):
        history = CACHE / "history"
        if not history.exists():
            specimen.write_history(CACHE / "unfinished", self.specimen, self.history // 2)
            (CACHE / "unfinished").rename(history)
        with contextlib.closing(Archive(self.url("SQLite", "history"))) as archive:
            Syncer(archive, lambda: [HistorySource(history)], retention_days=0).sync()
        for kind in "SQLite", "PostgreSQL":
            for name, count in ("small", SMALL), ("large", self.large):
                with contextlib.closing(Archive(self.url(kind, name))) as archive:
                    if not fill.is_filled(archive):
                        print(f"Filling {kind} with {count:,} jobs", file=sys.stderr)
                        fill.fill(archive, count, self.end)

    def measure_queries(self, kind):
        counts = {"small": SMALL, "large": self.large}
        urls = {name: self.url(kind, name) for name in counts}
        since = f"{datetime.fromtimestamp(self.end - fill.DAYS * schema.DAY, UTC):%F}"
        query = {name: lookup_seconds(urls[name], range(2, 2 * counts[name], 2)) for name in counts}
        trace = {name: median_run(urls[name], "trace", counts[name] // 2) for name in counts}
        report = {name: median_run(urls[name], "report", "--by", "day,vo", "--since", since) for name in counts}
        listing = {name: run(urls[name], "jobs", "--csv", "--limit", counts[name] // 50) for name in counts}
        return {
            "`trace`, the query alone (ms)": pair(1000 * query["small"], 1000 * query["large"]),
            "`trace`, the command (s)": pair(trace["small"][0], trace["large"][0]),
            "a month's `report`, the command (s)": pair(report["small"][0], report["large"][0]),
            "memory of `trace` (MiB)": pair(trace["small"][1], trace["large"][1]),
            "memory of `jobs --csv`, for 2% of all jobs (MiB)": pair(listing["small"][1], listing["large"][1]),
        }

    def measure_intake(self, kinds):
        """Into a new archive, and into the large one."""
        folder = site.make_folder("/var/tmp/blahp-py-pilot", "pilot")
        specimen.write_ledger(folder / "ledger.sqlite", self.specimen, self.intake)
        shutil.chown(folder / "ledger.sqlite", "pilot")
        SPOOL.mkdir(exist_ok=True)
        specimen.write_history(SPOOL / "history", self.specimen, self.intake)
        figures = {}
        for kind in kinds:
            new, large = (
                self._take_in(url) for url in (self.url(kind, "scratch", empty=True), self.url(kind, "large"))
            )
            figures[kind] = {
                "jobs taken in a second": pair(self.intake / new[0], self.intake / large[0]),
                "memory of that import (MiB)": pair(new[1], large[1]),
            }
        shutil.rmtree(folder), (SPOOL / "history").unlink()
        specimen.write_queue_log(SPOOL / "job_queue.log", self.specimen, self.queue)
        for kind in kinds:
            seconds, _ = run(self.url(kind, "scratch", empty=True), "archive")
            figures[kind]["queued ads mirrored a second"] = f"{number(2 * self.queue / seconds)} | | "
        (SPOOL / "job_queue.log").unlink()
        return figures

    def _take_in(self, url):
        # Under a new host name, so that an archive from the cache has not seen these jobs.
        gateway = f"run{time.time_ns()}"
        site.sh(f"echo 127.0.0.1 {gateway} >>/etc/hosts && hostname {gateway}")
        measured = run(url, "archive")
        site.run("hostname", "gateway")
        with contextlib.closing(Archive(url)) as archive:
            assert sum(total.attempts for total in totals(archive, gateway)) == self.intake
            assert len(find_jobs(archive, f"{2 * self.intake}.0", gateway)[0].condor_jobs) == 2
        return measured

    def compare_with_condor_history(self):
        """Of the job in the middle, and with -limit 1, so that condor_history stops half way."""
        url, ce_job = self.url("SQLite", "history"), self.history // 2 | 1
        query = lookup_seconds(url, range(1, self.history, 2))
        by_slurm_id = ["-constraint", f'regexp("/{100 + ce_job}$", GridJobId)']
        lines = ["| look-up by | `condor_history` (s) | `trace` (s) | times faster | query alone (ms) | times faster |"]
        lines += ["| --- | --: | --: | --: | --: | --: |"]
        for name, ours, theirs in (
            ("CE job id", f"{ce_job}.0", [f"{ce_job}.0"]),
            ("Slurm id", 100 + ce_job, by_slurm_id),
        ):
            command = ["condor_history", "-file", CACHE / "history", "-limit", 1, *theirs, "-af", "ClusterId"]
            peer, trace = statistics.median(timed(command)[0] for _ in range(3)), median_run(url, "trace", ours)[0]
            cells = map(number, (peer, trace, peer / trace, 1000 * query, peer / query))
            lines.append(f"| {name} | {' | '.join(cells)} |")
        return lines

    def tables(self):
        kinds = ("SQLite", "PostgreSQL")
        queries = {kind: self.measure_queries(kind) for kind in kinds}
        comparison = self.compare_with_condor_history()
        intake = self.measure_intake(kinds)
        lines = [f"| figure | database | small archive | {self.large:,} jobs | large ÷ small |"]
        lines += ["| --- | --- | --: | --: | --: |"]
        figures = {kind: intake[kind] | queries[kind] for kind in kinds}
        lines += [f"| {name} | {kind} | {figures[kind][name]} |" for name in figures["SQLite"] for kind in kinds]
        versions = (
            f"{site.sh('condor_version').split()[1]}, PostgreSQL {self.server.psql('SHOW server_version').split()[0]}"
        )
        return "\n".join([*lines, "", *comparison, "", f"On {os.cpu_count()} cores, with HTCondor {versions}."])


def timed(command):
    """The seconds and the peak MiB of a command that has to print something."""
    done = subprocess.run([sys.executable, "-S", "-c", STOPWATCH, *map(str, command)], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout
    return [float(word) for word in done.stderr.split()[-2:]]


def run(url, *words):
    site.write("/etc/blahp-py/archive.url", url.render_as_string(hide_password=False), mode=0o600)
    return timed(["blahp-py", *words])


def median_run(url, *words):
    return [statistics.median(values) for values in zip(*(run(url, *words) for _ in range(RUNS)), strict=True)]


def lookup_seconds(url, ce_jobs):
    times = []
    with contextlib.closing(Archive(url)) as archive:
        for ce_job in random.Random(1).sample(ce_jobs, LOOKUPS):
            began = time.perf_counter()
            assert find_jobs(archive, f"{ce_job}.0")
            times.append(time.perf_counter() - began)
    return statistics.median(times)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def pair(small, large):
    return " | ".join(map(number, (small, large, large / small)))


if __name__ == "__main__":
    os.environ["SQLITE_TMPDIR"] = str(CACHE)
    # The defaults, but for the memory for building the indexes.
    with postgresql.Server(CACHE / "postgresql", "maintenance_work_mem=512MB") as started:
        bench = Bench(float(sys.argv[1]), started)
        bench.prepare()
        if sys.argv[2] == "measure":
            print(bench.tables())
