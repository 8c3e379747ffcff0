"""Times the portal's pages, inside a site."""

import itertools
import os
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.archive import fill
from blahp_py.archive import schema
from tests.support import postgresql
from tests.support.portal import Service


def milliseconds(url, end):
    """By what was asked for, the slowest answer. Each is asked for once."""
    os.environ["PGPASSWORD"] = postgresql.PASSWORD
    archive = url.database if url.drivername == "sqlite" else url._replace(password=None).render_as_string()
    with tempfile.TemporaryDirectory() as home, Service(Path(home, "log"), "--archive", archive) as service:
        service.get("/jobs?limit=1")  # The templates are compiled once.
        return {name: max(_timed(service, path) for path in paths) for name, paths in _paths(end).items()}


def _paths(end):
    middle = end - fill.DAYS // 2 * schema.DAY
    filters = {
        "state": ["running", "held"],
        "outcome": ["preempted", "failed"],
        "vo": ["vo7", "none"],
        "user": ["user8"],
        "node": ["node77", "node[100-199]"],
        "until": [middle],
        "completed_since": [middle],
    }

    def lists(size):
        names = itertools.combinations(filters, size)
        mixes = (
            zip(each, values, strict=True) for each in names for values in itertools.product(*map(filters.get, each))
        )
        return [f"/jobs?{urlencode([*mix])}" for mix in mixes]

    return {
        "the job list": lists(0),
        "the slowest with one filter": lists(1),
        "the slowest with two": lists(2),
        "the slowest with three": lists(3),
        "the overview of 24 hours": ["/"],
        "the overview of 30 days": ["/?span=30d"],
    }


def _timed(service, path):
    began = time.perf_counter()
    answer = service.get(path)
    seconds = time.perf_counter() - began
    assert answer.status == 200, (path, service.log)
    if seconds > 1:
        print(f"{path} took {seconds:.1f} s", file=sys.stderr)
    return 1000 * seconds
