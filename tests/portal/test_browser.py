"""The portal in Chromium."""

import subprocess

import pytest

from tests.support.archive import BLAHP_PY
from tests.support.portal import CHROMIUM_OFFLINE, Service

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.xdist_group("portal")

# The ratio of WCAG 2, for the text that has the lowest.
LOWEST_CONTRAST = """() => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3)
        .reduce((sum, c, i) => sum + [0.2126, 0.7152, 0.0722][i] * ((c / 255 + 0.055) / 1.055) ** 2.4, 0.05);
    const ground = e => (colour => colour.startsWith("rgb(") ? colour : ground(e.parentElement))(
        getComputedStyle(e).backgroundColor);
    return Math.min(...[...document.querySelectorAll("body *")].map(e => {
        const ratio = light(getComputedStyle(e).color) / light(ground(e));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


@pytest.fixture(scope="module")
def browser(tool):
    path = tool("chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=CHROMIUM_OFFLINE, timeout=180_000)


@pytest.fixture
def page(browser, portal):
    """Fails its test if a page asks another host for anything, or breaks its own policy."""
    page, asked, complaints = browser.new_page(base_url=f"http://127.0.0.1:{portal.port}"), [], []
    page.set_default_timeout(90_000)
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    yield page
    page.close()
    assert all(url.startswith("http://127.0.0.1:") for url in asked)
    assert [text for text in complaints if "responded with a status of 40" not in text] == []


def follow(page, link):
    with page.expect_navigation():
        page.get_by_role("link", name=link, exact=True).first.click()


def search(page, text):
    page.get_by_label("Job id").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_the_overview_sums_and_plots_the_chosen_span_and_gateway(page):
    page.goto("/")
    cores, running, idle, core_hours, preemptions = texts(page, ".tiles dd")
    assert (cores, running, idle, preemptions) == ("8", "1", "1", "1")
    assert 1 + 2 + 2 + 8 <= float(core_hours) <= 17, "8 more for each hour that the tests take"
    assert "cms 1 1 2 1 1 2 0 1 0 1 min" in texts(page, "#vos tbody tr")

    plot, line, bar = (page.locator(each).bounding_box() for each in (".plot.cores polygon", "polyline", ".bar"))
    assert (bar["x"] - plot["x"]) / plot["width"] == pytest.approx(18.5 / 24, abs=0.02)
    assert line["height"] == pytest.approx(190, abs=10), "8 cores reach the top of an axis that ends at 8"
    assert page.locator(".plot.cores text").all_text_contents() == ["8", "4", "0"]

    follow(page, "ce2")
    assert "Nothing ran in the last 24 hours" in page.inner_text("main")
    follow(page, "7 days")
    assert texts(page, ".tiles dd") == ["0", "0", "0", "2", "0"]
    assert page.locator("polyline").is_visible()


def test_a_search_leads_to_the_ids_attempts_timeline_and_scripts(page):
    page.goto("/")
    search(page, " 90 ")
    assert texts(page, "h1") == ["Job 12.0 exit 0"]
    assert texts(page, "#ids dd")[:4] == ["12.0", "13.0", "90, 112", "slurm/20260101/90, slurm/20260101/112"]
    assert texts(page, "article .badge") == ["preempted", "exit 0"]
    attempt = ["created", "submitted", "running", "ended"]
    assert texts(page, ".timeline strong") == ["queued", "queued", *attempt, *attempt, "completed", "completed"]
    assert "#SBATCH --partition=backfill" in page.inner_text("pre")
    follow(page, "script")
    assert texts(page, "body") == ["first"]


def test_a_reused_id_gives_a_choice_and_a_wrong_one_advice(page):
    page.goto("/")
    search(page, "20.0")
    assert texts(page, "h1") == ["2 jobs have had the id 20.0"]
    follow(page, "Job 20.0")
    assert texts(page, "h1") == ["Job 20.0 running"]
    search(page, "my job")
    assert "Ids look like 12.0" in page.inner_text("main")


def test_users_text_stays_text(page, markup):
    page.goto("/")
    assert markup in page.inner_text("#vos")
    assert page.locator("#theirs").count() == 0
    follow(page, "30.0")
    for part in "#ids", ".reason", "#attempts dl", "#timeline":
        assert markup in page.inner_text(part)
    assert page.text_content("pre").startswith(f"\n{markup}\\u202e")
    assert page.locator("#theirs").count() == 0
    search(page, markup)
    assert page.get_by_label("Job id").input_value() == markup
    assert page.locator("#theirs").count() == 0


@pytest.mark.parametrize(("scheme", "ground"), [("light", "rgb(244, 246, 248)"), ("dark", "rgb(16, 21, 27)")])
def test_pages_are_legible_on_a_narrow_screen(page, scheme, ground):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    for path in "/", "/nodes", "/job?id=30.0", "/job?id=20.0", "/no/such/page":
        page.goto(path)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == ground, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5, path


def test_a_new_archive_says_that_it_has_no_jobs(page, gateway, tmp_path):
    gateway.sync()
    with Service(tmp_path / "log", "--archive", str(gateway.archive)) as service:
        page.goto(f"http://127.0.0.1:{service.port}/")
        assert "No jobs yet" in page.inner_text("main")
        assert texts(page, ".tiles dd") == ["0"] * 5


def test_nodes_are_shown_by_group_with_their_history(page, markup):
    page.goto("/")
    assert "pool backfill@beta" in texts(page, "#decisions td")
    follow(page, "Nodes")
    assert texts(page, ".group h2") == ["Everyone", "User pilot", "VO cms"]
    assert texts(page, ".group td:nth-child(-n + 2)") == [
        "m3@beta", "blocked", "n07", "blocked", "n09", "trial", "n[20,22-23]", "blocked"
    ]  # fmt: skip
    follow(page, "n21")
    assert texts(page, ".empty strong") == ["Not blocked"]
    assert texts(page, "#history .prose") == [markup, "The CVMFS cache is full."]
    assert page.goto("/nodes?node=n[1").status == 400


def test_the_forecast_s_page_needs_no_other_file_and_draws_its_figures(browser, tmp_path):
    """All 8 cores are idle for 5 of 10 hours, in which one payload of 4 hours ends."""
    log, path = tmp_path / "<b id=theirs>", tmp_path / "page.html"
    log.write_text("JobID|Start|End|NCPUS\n1|1000000|1009000|8\n2|1027000|1036000|8\n")
    subprocess.run([*BLAHP_PY, "forecast", log, "--html", path], check=True, capture_output=True)
    page, asked = browser.new_page(viewport={"width": 380, "height": 800}), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(path.as_uri())
    assert asked == [path.as_uri()]
    assert (log.name in page.inner_text("body"), page.locator("#theirs").count()) == (True, 0)
    assert texts(page, ".tiles dd")[0] == "40 50% of the cluster"
    bar = page.locator("#payloads rect.finished").nth(4).bounding_box()
    plot_height = page.locator("#payloads .plot").evaluate("plot => plot.clientHeight")
    assert bar["height"] / plot_height == pytest.approx(0.8, abs=0.01)
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    page.close()
