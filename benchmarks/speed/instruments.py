"""What the rounds measure with. It runs inside a site."""

import contextlib
import itertools
import re
import shutil
import threading
import time
from collections import defaultdict
from pathlib import Path

from tests.support import ads, site, transports
from tests.support.gridmanager import Gahp, ad_text

GAHPS = {"ours": site.GAHP, "blahpd": site.STOCK_GAHP}
LEDGERS = Path("/var/lib/blahp-py")


class Bench:
    """One round's sizes and results."""

    def __init__(self, repeats, scale):
        self.repeats, self.scale = range(repeats), scale
        self.figures = defaultdict(lambda: defaultdict(list))
        self.notes = []

    def size(self, full):
        return max(1, round(full * self.scale))

    def record(self, figure, runner, value):
        self.figures[figure][runner].append(value)

    def turns(self):
        """The two GAHPs take turns, so that a change in the machine's speed falls on both."""
        return [each for _ in self.repeats for each in GAHPS.items()]


class TimedGahp(Gahp):
    slowest_reply = 0

    def ask(self, *words):
        began = time.monotonic()
        reply = super().ask(*words)
        self.slowest_reply = max(self.slowest_reply, time.monotonic() - began)
        return reply


def seconds_of(function, *arguments, **options):
    began = time.monotonic()
    function(*arguments, **options)
    return time.monotonic() - began


def stream(gahp, requests, seconds=float("inf")):
    """Makes requests until they or the time run out. Returns the results, which must be successes, and their rate."""
    began = time.monotonic()
    in_time = itertools.takewhile(lambda _: time.monotonic() < began + seconds, requests)
    results = [result for _, result in gahp.stream(in_time)]
    rate = len(results) / (time.monotonic() - began)
    failures = [result for result in results if result[0] != "0"]
    assert not failures, f"{len(failures)} requests failed, the first with {failures[0]}"
    return results, rate


def parked_jobs(count, user="pilot"):
    """Submit requests for jobs that will stay pending."""
    first = ads.job_ad(user=user, Queue="parked", BatchRuntime=3600, Arguments="a b")
    texts = (ad_text(first | {"JobDirectory": ads.submit_ad()["JobDirectory"]}) for _ in range(count))
    return [("BLAH_JOB_SUBMIT", text) for text in texts]


def submit_all(gahp, requests, seconds=float("inf")):
    results, rate = stream(gahp, requests, seconds)
    return [result[2] for result in results], rate


def ask_statuses(gahp, jobs, seconds=float("inf")):
    results, rate = stream(gahp, (("BLAH_JOB_STATUS", job) for job in jobs), seconds)
    return [int(result[2]) for result in results], rate


def bare_sbatch(count, user="pilot"):
    """Submits an empty script, eight at a time. Returns the ids, in a GAHP's form, and the rate."""
    script = site.write(f"/home/{user}/bare.sh", "#!/bin/sh\n", user)
    began = time.monotonic()
    numbers = site.sh(f"seq {count} | xargs -P8 -n1 sbatch --parsable -p parked -o /dev/null {script}", user).split()
    return [f"slurm/{time.strftime('%Y%m%d')}/{number}" for number in numbers], count / (time.monotonic() - began)


@contextlib.contextmanager
def transport(name):
    transports.choose(name)
    yield
    transports.CONFIG.unlink()


def forget(user="pilot"):
    """Deletes what either GAHP remembers."""
    shutil.rmtree(LEDGERS / user, ignore_errors=True)
    forget_stock_listing()


def forget_stock_listing():
    for cache in Path("/var/tmp").glob("slurm_cache_*"):
        shutil.rmtree(cache)


def empty_queue():
    site.run("scancel", "--ctld", "--user=pilot")
    forget()


def slurm_requests(user):
    """How many requests the controller has had from a user."""
    return _sdiag(rf"^\s*{user}\s.*?count:(\d+)")


def slurm_submissions():
    return _sdiag(r"^Jobs submitted:\s*(\d+)")


def _sdiag(pattern):
    match = re.search(pattern, site.run("sdiag").stdout, re.MULTILINE)
    return int(match[1]) if match else 0


def memory(gahp):
    """The MiB that a GAHP and its children hold, as proportional set size."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, TypeError):  # It has just exited.
            if int((process / "stat").read_text().rpartition(")")[2].split()[3]) == gahp.process.pid:
                total += int(re.search(r"^Pss:\s+(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE)[1])
    return total / 1024


@contextlib.contextmanager
def memory_samples(gahp):
    samples, stop = [], threading.Event()

    def sample():
        while not stop.wait(0.5):
            samples.append(memory(gahp))

    threading.Thread(target=sample, daemon=True).start()
    yield samples
    stop.set()
    samples.append(memory(gahp))
