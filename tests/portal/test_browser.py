"""The portal in Chromium."""

import csv
import subprocess
import time

import pytest

from blahp_py.archive.database import Archive
from blahp_py.archive.location import url_in_argument
from blahp_py.backfill import orders
from blahp_py.job.attempt import End
from blahp_py.ledger.records import Decision
from tests.support.archive import BLAHP_PY, Gateway
from tests.support.browser import follow, press, search, texts
from tests.support.portal import Service, add_a_day, add_decisions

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


@pytest.fixture
def page(new_page, portal):
    return new_page(portal.port)


def test_the_overview_sums_and_plots_the_chosen_span_and_gateway(page):
    page.goto("/")
    cores, running, idle, in_schedd, core_hours, preemptions = texts(page, ".tiles dd")
    assert (cores, running, idle, in_schedd, preemptions) == ("8", "1", "1", "0", "1")
    assert 1 + 2 + 2 + 8 <= float(core_hours) <= 17, "8 more for each hour that the tests take"
    assert "cms 1 1 0 2 1 1 1 min" in texts(page, "#vos tbody tr")

    plot, line, bar = (page.locator(each).bounding_box() for each in (".plot.cores polygon", "polyline", ".bar"))
    assert (bar["x"] - plot["x"]) / plot["width"] == pytest.approx(18.5 / 24, abs=0.02)
    assert line["height"] == pytest.approx(190, abs=10), "8 cores reach the top of an axis that ends at 8"
    assert page.locator(".plot.cores text").all_text_contents() == ["8", "4", "0"]

    follow(page, "ce2")
    assert "Nothing ran in the last 24 hours" in page.inner_text("main")
    follow(page, "7 days")
    assert texts(page, ".tiles dd") == ["0", "0", "0", "0", "2", "0"]
    assert page.locator("polyline").is_visible()


def test_a_search_leads_to_the_ids_attempts_timeline_and_scripts(page):
    page.goto("/")
    search(page, " 12.0 ")
    assert texts(page, "h1") == ["Job 12.0 exit 0"]
    assert texts(page, "#ids dd")[:4] == ["12.0", "13.0", "90, 112", "slurm/20260101/90, slurm/20260101/112"]
    assert texts(page, "article .badge") == ["exit 0", "preempted"]
    attempt = ["created", "submitted", "running", "ended"]
    assert texts(page, ".timeline strong") == ["queued", "queued", *attempt, *attempt, "completed", "completed"]
    assert "#SBATCH --partition=backfill" in page.inner_text("pre")


def test_a_search_for_an_earlier_attempt_leads_with_that_attempt(page):
    page.goto("/")
    search(page, "90")
    assert texts(page, "h1") == ["Job 12.0 attempt 1 of 2 preempted"]
    assert (texts(page, "article .badge"), texts(page, "pre")) == (["preempted", "exit 0"], ["first"])
    follow(page, "script")
    assert texts(page, "body") == ["first"]


def test_a_number_that_both_schedulers_have_used_offers_both(new_page, gateway, tmp_path):
    ledger = gateway.ledger()
    ledger.run(40, slurm_id=7)
    ledger.run(7, end=End.PREEMPTED)
    gateway.sync()
    with Service(tmp_path / "log", "--archive", str(gateway.archive)) as service:
        (page := new_page(service.port)).goto("/")
        search(page, "7")
        assert sorted(texts(page, "td:nth-child(-n + 2)")) == ["Job 40.0", "Job 7.0", "exit 0", "preempted"]
        follow(page, "Job 7.0")
        assert texts(page, "h1") == ["Job 7.0 preempted"]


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
    for path in "/", "/jobs", "/waiting", "/nodes", "/login", "/job?id=30.0", "/job?id=20.0", "/no/such/page":
        page.goto(path)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == ground, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5, path


def test_a_new_archive_says_that_it_has_no_jobs(page, gateway, tmp_path):
    gateway.sync()
    with Service(tmp_path / "log", "--archive", str(gateway.archive)) as service:
        page.goto(f"http://127.0.0.1:{service.port}/")
        assert "No jobs yet" in page.inner_text("main")
        assert texts(page, ".tiles dd") == ["0"] * 6


def test_nodes_are_shown_by_group_with_their_history(page, markup):
    page.goto("/")
    assert "pool backfill@beta" in texts(page, "#decisions td")
    follow(page, "Nodes")
    assert texts(page, ".group h2") == ["Everyone", "User pilot", "VO cms"]
    assert texts(page, ".group td:nth-child(-n + 2)") == [
        "m3@beta", "blocked", "n07", "blocked", "n09", "trial", "n[20,22-23]", "blocked"
    ]  # fmt: skip
    follow(page, "n21")
    assert page.locator(".group").count() == 0
    assert texts(page, "#history .prose") == [markup, "The CVMFS cache is full."]


def test_the_page_for_a_bad_range_has_the_form_to_mend_it(page):
    assert page.goto("/nodes?node=n[07").status == 400
    assert page.get_by_label("Nodes").input_value() == "n[07"
    page.get_by_label("Nodes").fill("n[07]")
    press(page, "Show")
    assert texts(page, ".group .badge") == ["blocked"]


@pytest.mark.parametrize("width", [360, 1100])
def test_no_width_cuts_a_block_short(new_page, gateway, tmp_path, width):
    long_range = "worker-in-the-old-hall-[" + ",".join(str(number) for number in range(1, 200, 2)) + "]"
    ledger, now = gateway.ledger(), time.time()
    add_decisions(gateway, ledger, now)
    given = [
        Decision(now, "node", "block", each, f"{each[:3]} fails.", "", "root") for each in ("x10", long_range, "x2")
    ]
    orders.append(gateway.folder / "orders.jsonl", given)
    gateway.sync()
    with Service(tmp_path / "log", "--archive", str(gateway.archive)) as service:
        (page := new_page(service.port)).set_viewport_size({"width": width, "height": 700})
        page.goto("/nodes")
    assert texts(page, ".group [data-heading=Nodes]")[1:4] == [long_range, "x2", "x10"]
    assert texts(page, ".group [data-heading=Until]")[0] == "it is lifted"
    assert page.locator("td:visible").count() == page.locator("td").count()
    assert page.locator("td, .scroll").evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth)") == []


@pytest.fixture(scope="module")
def busy_portal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    gateway = Gateway(folder, Archive(url_in_argument(str(folder / "archive")), gateway="ce1"))
    add_a_day(gateway)
    gateway.sync()
    gateway.archive.close()
    with Service(folder / "log", "--archive", str(gateway.archive)) as service:
        yield service


def figures(page, selector):
    return [float(text.replace(",", "")) for text in texts(page, selector)]


@pytest.mark.parametrize("span", ["3h", "24h", "7d"])
def test_the_figures_on_the_overview_agree(new_page, busy_portal, span):
    (page := new_page(busy_portal.port)).goto(f"/?span={span}")
    _, running, idle, _, core_hours, preemptions = figures(page, ".tiles dd")
    total, *by_fate = figures(page, "#core-hours tfoot td:not(.names)")
    by_vo = figures(page, "#core-hours tbody [data-heading=All]")
    assert total == core_hours > 0
    assert (sum(by_fate), sum(by_vo)) == pytest.approx((total, total), abs=2.5), "each is rounded"
    assert by_vo == sorted(by_vo, reverse=True)
    for heading, tile in {"Running": running, "Idle in Slurm": idle, "Preemptions": preemptions}.items():
        *rows, footer = figures(page, f"#vos [data-heading='{heading}']")
        assert sum(rows) == footer == tile


def test_each_count_links_to_as_many_jobs(new_page, busy_portal):
    (page := new_page(busy_portal.port)).goto("/")
    links = page.locator("#vos td a").evaluate_all("all => all.map(a => [a.textContent, a.pathname, a.search])")
    assert len(links) > 15
    for count, path, query in links:
        assert busy_portal.get(f"{path}.csv{query}").text.count("\n") - 1 == int(count), query


def test_the_job_list_is_filtered_paged_and_downloaded(new_page, busy_portal):
    (page := new_page(busy_portal.port)).goto("/jobs")
    page.get_by_label("Outcome").select_option("succeeded")
    page.get_by_label("VO").fill("CMS")
    page.get_by_label("Submitted since").fill("2d")
    press(page, "Show")
    shown = texts(page, "[data-heading=Job]")
    while page.get_by_role("link", name="Older").count():
        follow(page, "Older")
        shown += texts(page, "[data-heading=Job]")
    assert len(shown) > 200
    assert set(texts(page, "[data-heading=VO], [data-heading=State]")) == {"cms", "exit 0"}
    with page.expect_download() as download:
        page.get_by_role("link", name="Download all as CSV").click()
    assert [row["ce_job_id"] for row in csv.DictReader(download.value.path().read_text().splitlines())] == shown

    page.get_by_label("Submitted since").fill("last week")
    press(page, "Show")
    assert "last week" in page.get_by_role("alert").inner_text()
    assert page.get_by_label("VO").input_value() == "CMS"


def test_every_page_keeps_the_gateway_and_tells_of_silence_and_standby(new_page, gateway, tmp_path):
    add_decisions(gateway, ledger := gateway.ledger(), now := time.time())
    for number in range(30):
        ledger.decide(Decision(now, "node", "block", f"x{number}", "It came later.", until=now + 9000))
    ledger.run(1)
    other = Gateway(tmp_path / "ce2", Archive(gateway.archive.url, gateway="ce2"))
    other.ledger().run(1)
    for each in gateway, other:
        each.sync()
    other.archive.close()
    with gateway.archive.writing() as connection:
        connection.exec_driver_sql("UPDATE sources SET checked_at = checked_at - 7200 WHERE gateway = 'ce1'")
    with Service(tmp_path / "log", "--archive", str(gateway.archive)) as service:
        (page := new_page(service.port)).goto("/")
        follow(page, "ce1")
        for name in "Jobs", "Waiting", "Nodes", "Shares", "Standby", "Overview", "1.0":
            follow(page, name)
            assert texts(page, "[aria-label=Gateway] [aria-current]") == ["ce1"], name
            silence, standby = texts(page, ".notice")
            assert silence.startswith("Nothing has been copied from ce1 for 2 h")
            assert standby.startswith("The target backfill@beta of ce1 is on standby")
        search(page, "1.0")
        assert "ce1" in texts(page, "#ids dd")
        follow(page, "ce2")
        assert "ce1" not in " ".join(texts(page, ".notice"))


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
