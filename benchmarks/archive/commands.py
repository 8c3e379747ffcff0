"""Runs and times the commands, inside a site."""

import contextlib
import statistics
import subprocess
import sys
import time

import sqlalchemy as sa

from blahp_py.archive import schema
from blahp_py.archive.database import Archive
from tests.support import site

RUNS = 5
# A child's peak memory starts at its parent's, so this small process stands in between.
STOPWATCH = """import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(status != 0)"""


def timed(command):
    """The seconds and the peak MiB of a command that has to print something."""
    done = subprocess.run([sys.executable, "-S", "-c", STOPWATCH, *map(str, command)], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout
    return [float(word) for word in done.stderr.split()[-2:]]


def configure(url):
    site.write("/etc/blahp-py/archive.url", url.render_as_string(hide_password=False), mode=0o600)


def run(url, *words):
    configure(url)
    return timed(["blahp-py", *words])


def median_run(url, *words, runs=RUNS):
    return [statistics.median(values) for values in zip(*(run(url, *words) for _ in range(runs)), strict=True)]


@contextlib.contextmanager
def serving(url):
    """Gives the archive, once `blahp-py serve` has made it current."""
    configure(url)
    began = time.time()
    with (
        subprocess.Popen(["blahp-py", "serve"], stdout=sys.stderr) as service,
        contextlib.closing(Archive(url)) as archive,
    ):
        try:
            site.wait(lambda: service.poll() is not None or _current_at(archive) > began, "the service", seconds=3600)
            assert service.poll() is None
            yield archive
        finally:
            service.terminate()


def _current_at(archive):
    s = schema.services.c
    with archive.reading() as connection:
        return connection.scalar(sa.select(s.current_at).where(s.gateway == archive.gateway)) or 0
