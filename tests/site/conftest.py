"""Fixtures of the tests that run inside a site. tests/support/site_plugin.py takes them there."""

import functools
import signal
from pathlib import Path

import pytest

from tests.support import guests, site
from tests.support.gridmanager import Gahp
from tests.support.site_plugin import DEFAULT_SUITE, NEEDS

LOGS = ("syslog", "slurm/slurmctld*.log", "condor*/JobRouterLog", "condor*/GridmanagerLog.*", "gahp-stderr.log")
LOG_LINES = 25

# Tests that share a boot start its parts once.
start_once = functools.cache(site.start)


@pytest.fixture(autouse=True)
def suite():
    """The Debian suite that this test is running on: "bookworm", "trixie" or "forky"."""
    return DEFAULT_SUITE


@pytest.fixture
def gahp():
    """blahp-py-gahp, started as user pilot, behind the stand-in gridmanager."""
    with Gahp() as started:
        yield started


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Starts the parts before any fixture, whatever its scope, and bounds the test's time."""
    needs = item.stash[NEEDS]
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"the test took more than {needs.timeout} s"))
    signal.alarm(needs.timeout)
    start_once(*needs.parts)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The site is gone by the time anyone reads of a failure, so the ends of its logs go into the report."""
    report = yield
    if report.failed:
        for log in (path for pattern in LOGS for path in Path("/var/log").glob(pattern)):
            if lines := log.read_text(errors="replace").splitlines()[-LOG_LINES:]:
                report.sections.append((f"end of {log}", "\n".join(line[:400] for line in lines)))
        if item.stash[NEEDS].guests:
            report.sections.append(("ends of the guests' logs", guests.last_words(LOG_LINES)))
    return report
