"""Draws docs/portal.png, of made-up jobs."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from blahp_py.archive.database import Archive
from blahp_py.archive.location import url_in_argument
from tests.support.archive import Gateway
from tests.support.portal import CHROMIUM_OFFLINE, Service, add_a_day


def draw(folder, picture):
    gateway = Gateway(folder, Archive(url_in_argument(str(folder / "archive")), gateway="ce1.example.org"))
    add_a_day(gateway)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_OFFLINE)
        page = browser.new_page(viewport={"width": 1040, "height": 846})
        gateway.sync()
        with Service(folder / "log", "--archive", str(gateway.archive)) as service:
            page.goto(f"http://127.0.0.1:{service.port}/")
            page.screenshot(path=picture)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        draw(Path(name), Path(__file__).parents[2] / "docs/portal.png")
