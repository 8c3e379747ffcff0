"""These tests run outside the site, where the browser is."""

import contextlib
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from blahp_py.archive.database import Archive
from blahp_py.archive.location import url_in_argument
from blahp_py.job.attempt import End
from tests.support.archive import Gateway
from tests.support.portal import CHROMIUM_OFFLINE, Service, add_a_retried_job, add_decisions


@pytest.fixture(scope="session")
def tool():
    def find(name):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture(scope="module")
def browser(tool):
    path = tool("chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=CHROMIUM_OFFLINE, timeout=180_000)


@pytest.fixture
def new_page(browser):
    """Each has cookies of its own. The test fails if one asks another host for anything, or breaks its own policy."""
    pages, asked, complaints = [], [], []

    def at_port(port):
        pages.append(page := browser.new_page(base_url=f"http://127.0.0.1:{port}"))
        page.set_default_timeout(90_000)
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        return page

    yield at_port
    for page in pages:
        page.close()
    assert all(url.startswith("http://127.0.0.1:") for url in asked)
    # A page can have a status of failure, and the browser can ask for its icon after the service has stopped.
    assert [text for text in complaints if not text.startswith("Failed to load resource")] == []


@pytest.fixture
def gateway(tmp_path):
    """With a new archive."""
    with contextlib.closing(Archive(url_in_argument(str(tmp_path / "archive")), gateway="ce1")) as archive:
        yield Gateway(tmp_path / "ce1", archive)


@pytest.fixture(scope="session")
def markup():
    return '</pre></title>"><b id="theirs">{{ 7*7 }}</b>&amp;'


@pytest.fixture(scope="session")
def portal(tmp_path_factory, markup):
    """A service over two gateways' jobs, which its tests leave as they are."""
    folder, now = tmp_path_factory.mktemp("portal"), time.time()
    url = url_in_argument(str(folder / "archive"))
    first, second = (Gateway(folder / name, Archive(url, gateway=name)) for name in ("ce1", "ce2"))
    ledger = first.ledger()
    add_a_retried_job(first, ledger, now - 6 * 3600)
    ledger.start(ledger.submit(20, now - 3660, cores=8, cluster="beta"))
    ledger.submit(22, now - 30)
    marked = ledger.submit(30, now - 9000, vo=markup, script=f"\n{markup}\N{RIGHT-TO-LEFT OVERRIDE}" + "x" * 500)
    ledger.end(ledger.start(marked, node=markup), 3600, End.LAUNCH_FAILURE, markup + "y" * 500)
    second.ledger("pilot2").run(20, at=now - 3 * 86400, slurm_id=7, vo="atlas")
    add_decisions(first, ledger, now, markup)
    for each in first, second:
        each.sync()
        each.archive.close()
    with Service(folder / "log", "--archive", url.database, "--metrics-listen", "127.0.0.1:0") as service:
        service.archive = url.database
        yield service
        assert "Traceback" not in service.log
