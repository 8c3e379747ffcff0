"""The pages and the API of a service that copies from a real site into PostgreSQL, and what their changes do there."""

import json
import subprocess

import pytest

from tests.support import condor, faults, groups, postgresql, routes, site, slurm
from tests.support.browser import follow, log_in, press, texts
from tests.support.distant_site import DistantSite
from tests.support.portal import Client

pytestmark = pytest.mark.xdist_group("live portal")

DATABASE = postgresql.Server("/tmp/postgresql", "fsync=off")
LOG = "/var/log/serve.log"
GROUPS = [
    "atlas share=60 members=user:pilot",
    "atlas.analysis share=30",
    "atlas.production share=50",
    "atlas.tests share=20",
    "cms share=40 members=user:pilot2",
]


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with DistantSite(tmp_path_factory.mktemp("site"), "dbd", "slurm") as there:
        there.call(groups.fence, "pilot", "pilot2")
        there.call(routes.start_schedd, "plain", "BACKFILL_MAX_IDLE_JOBS = 2")
        there.call(faults.configure, "[pools.grid]", "targets = { parked = 1, hpc = 1 }")
        for words in GROUPS:
            there.sh(f"blahp-py shares set {words}")
        there.call(DATABASE.__enter__)
        url = DATABASE.url().render_as_string(hide_password=False)
        there.call(site.write, "/etc/blahp-py/archive.url", url, mode=0o600)
        there.sh(f"blahp-py serve &>{LOG} &")
        there.tokens = {
            role: there.sh(f"blahp-py tokens create {name} --role {role}")
            for name, role in {"operator": "admin", "atlas": "manager:atlas"}.items()
        }
        site.wait(lambda: "the portal of" in there.sh(f"cat {LOG}"), "the service to start")
        await_health(there, 200)
        yield there
        log = there.sh(f"cat {LOG}")
        assert ("Traceback" in log, postgresql.PASSWORD in log) == (False, False), log


def await_health(live, status):
    site.wait(lambda: Client(live.port).get("/health").status_code == status, f"/health to answer {status}")


def await_text(page, selector, words):
    site.wait(lambda: page.reload() and words in " ".join(texts(page, selector)), f"{selector} to say '{words}'")


@pytest.fixture
def page_as(live, new_page):
    def at(role, path):
        (page := new_page(live.port)).goto(path)
        follow(page, "Log in")
        log_in(page, live.tokens[role])
        return page

    return at


@pytest.fixture
def api(live):
    return Client(live.port, live.tokens["admin"])


def submit(live, script="true", *commands):
    return live.call(condor.submit, script, *commands, spool=False)


def in_slurm(live, pilot):
    return live.call(condor.gahp_id, live.call(condor.routed_id, pilot))


def test_the_web_process_is_not_root(live):
    [web] = live.call(site.pgrep, "-u", "nobody", "-f", "blahp-py serve")
    status = live.sh(f"cat /proc/{web}/status")
    assert "\nUid:\t65534\t65534\t65534\t65534\n" in status
    assert "\nCapEff:\t0000000000000000\n" in status
    assert "denied" in live.call(site.sh, "cat /etc/blahp-py/{tokens.json,archive.url} 2>&1; true", "nobody")


def test_a_block_made_on_the_page_keeps_the_next_job_off_the_node(live, page_as, api):
    owner = live.call(slurm.claim_nodes, "n2", "n3", "n4")
    live.call(slurm.await_state, owner, "RUNNING")
    submit(live, "exit 1")
    page = page_as("admin", "/jobs?outcome=failed")
    await_text(page, "#jobs", "exit 1")
    follow(page, "n1")
    assert texts(page, ".empty strong") == ["Not blocked"]
    page.get_by_label("Reason to block").fill("--its <b>disk</b> fails")
    press(page, "Block")
    assert texts(page, ".group :is([data-heading=By], .prose)") == ["token:operator", "--its <b>disk</b> fails"]

    pilot = submit(live)
    job = in_slurm(live, pilot)
    assert [live.call(slurm.field, job, name) for name in ("State", "ExcNodes")] == ["PENDING", "n1"]
    site.wait(lambda: "blocked_nodes" in api.get("/api/waiting").text, "the block to be the reason to wait")
    page.get_by_label("Reason to unblock n1").fill("mended")
    press(page, "Lift all its blocks")
    live.call(condor.await_history, pilot)
    assert live.call(slurm.field, job, "NodeList") == "n1"
    live.sh(f"scancel {owner}")
    recorded = [(each["action"], each["by"], each["reason"]) for each in api.get("/api/decisions?policy=node").json()]
    assert recorded == [("unblock", "token:operator", "mended"), ("block", "token:operator", "--its <b>disk</b> fails")]


def test_the_page_says_why_pilots_wait_in_the_command_s_words(live, new_page):
    live.sh("scontrol update partition=backfill state=down")
    cluster = live.call(groups.flood, condor.PLAIN, 7)
    said = live.call(groups.await_reasons, condor.PLAIN, cluster, partition=2, idle_cap=5)
    (page := new_page(live.port)).goto("/")
    await_text(page, ".tiles", "Idle in Slurm 2 Idle in the schedd 5")
    follow(page, "5")
    for each in said.values():
        await_text(page, ".causes", f"Why {each['cause']}")
        assert f"Change {each['remedy']}" in " ".join(texts(page, ".causes"))
    assert page.locator("#schedd tbody tr").count() == 5
    live.sh(f"condor_rm {cluster} && scontrol update partition=backfill state=up")


def test_a_target_and_the_gateway_go_on_standby_and_come_back(live, page_as, api):
    page = page_as("admin", "/standby")
    for name in "parked", "the gateway":
        page.get_by_label(f"Reason for {name}").fill(f"new disks for {name}")
        with page.expect_navigation():
            page.keyboard.press("Enter")
    assert texts(page, "#services .badge") == ["standby", "standby", "in service"]
    listed = {row["target"]: (row["state"], row["reason"]) for row in json.loads(live.sh("blahp-py pools --json"))}
    assert listed["parked"] == ("standby", "new disks for parked")
    status = live.sh("blahp-py standby status; true")
    assert ("token:operator" in status, "new disks for the gateway" in status) == (True, True), status
    await_health(live, 503)
    live.call(faults.configure, "[pools.grid]", "targets = { hpc = 1 }")
    assert [each["target"] for each in api.get("/api/standby").json()] == [None, "hpc", "parked"]
    for target in "parked", None:
        assert api.post("/api/standby", json={"standby": False, "target": target, "reason": "done"}).status_code == 200
    assert [each["standby"] for each in api.get("/api/standby").json()] == [False] * 2
    await_health(live, 200)


def shown_shares(form):
    numbers, sliders = (
        [int(each.input_value()) for each in form.locator(f"[type={kind}]").all()] for kind in ("number", "range")
    )
    assert numbers == sliders
    return numbers


def shares_in_slurm(live):
    rows = (line.split("|") for line in live.sh("sacctmgr -nP list associations format=Account,User,Share").split())
    return [int(share) for account, user, share in sorted(rows) if account.startswith("atlas.") and not user]


def test_a_manager_divides_their_share_by_keyboard_and_overwrites_nobody(live, page_as):
    page, late = page_as("manager:atlas", "/shares"), page_as("admin", "/shares")
    assert ("cms" in page.inner_text("main"), page.locator("form.division").count()) == (False, 1)
    assert shown_shares(page) == [30, 50, 20]
    page.get_by_label("Slider of atlas.analysis").focus()
    for key, shares in ("End", [100, 0, 0]), ("Home", [0, 71, 29]), ("ArrowRight", [1, 71, 28]):
        page.keyboard.press(key)
        assert shown_shares(page) == shares, key
    page.keyboard.press("Tab")
    page.keyboard.type("30")
    for key in "Tab", "Space", "Tab", "End":
        page.keyboard.press(key)
    assert shown_shares(page) == [30, 70, 0], "the fixed share stays"
    page.keyboard.press("Tab")
    page.keyboard.type("45")
    for _ in range(5):
        page.keyboard.press("Tab")
    page.keyboard.type("a conference")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert shown_shares(page) == shares_in_slurm(live) == [30, 45, 25]

    form = late.locator("form.division").last
    form.get_by_label("Share of atlas.tests").fill("90")
    form.get_by_label("Reason").fill("a release")
    press(form, "Save")
    assert "changed" in late.get_by_role("alert").inner_text()
    assert shown_shares(form) == shares_in_slurm(live) == [30, 45, 25]
    assert ("You had asked for 90." in form.inner_text(), form.get_by_label("Reason").input_value()) == (
        True,
        "a release",
    )


def test_members_change_through_the_api(live, api):
    def members(name):
        divisions = api.get("/api/shares").json()
        return next(each["members"] for division in divisions for each in division["subgroups"] if each["name"] == name)

    def change(client, group, **order):
        return client.post(f"/api/groups/{group}/members", json={"reason": "a newcomer", **order}).status_code

    manager = Client(live.port, live.tokens["manager:atlas"])
    assert [each["parent"] for each in manager.get("/api/shares").json()] == ["atlas"]
    assert change(manager, "atlas.tests", add=["user:hpc"]) == 403
    answer = manager.post("/api/groups/atlas.tests/members", json={"reason": "a test", "add": ["user:pilot"]}).json()
    assert "no longer has its parent's members" in " ".join(answer["warnings"])
    assert change(api, "cms", add=["vo:cms"]) == 200
    assert [change(api, "lhcb", add=["vo:lhcb"]), change(api, "cms", add=["cms share=1"])] == [404, 400]
    assert [members("atlas.tests"), members("cms")] == [["user:pilot"], ["user:pilot2", "vo:cms"]]
    site.wait(lambda: "token:atlas" in api.get("/api/decisions?policy=group&limit=2").text, "the change's record")


def test_nodes_can_be_blocked_while_postgresql_is_away(live, page_as, api):
    page = page_as("admin", "/nodes?node=n3")
    live.call(DATABASE.stop)
    await_health(live, 503)
    assert page.goto("/jobs").status == api.get("/api/jobs").status_code == api.get("/api/nodes").status_code == 503
    assert "Jobs run on without it" in page.inner_text("main")
    page.goto("/nodes?node=n3")
    assert texts(page, ".empty strong") == ["No block is known"]
    page.get_by_label("Reason to block").fill("in the outage")
    press(page, "Block")
    assert texts(page, ".group .prose") == ["in the outage"]
    pilot = submit(live, "exit 7")
    assert live.call(slurm.field, in_slurm(live, pilot), "ExcNodes") == "n3"
    live.call(condor.await_history, pilot)

    live.call(DATABASE.start)
    await_health(live, 200)
    await_text(page, "#history", "in the outage")
    follow(page, "Jobs")
    await_text(page, "#jobs", "exit 7")
    assert page.locator("#account").inner_text() == "Log out"


def test_the_api_keeps_to_its_description(live, tool, tmp_path):
    """It comes last, since it blocks nodes and orders standby at random."""
    url = f"http://127.0.0.1:{live.port}/api/openapi.json"
    command = [tool("schemathesis"), "run", url, "--header", f"Authorization: Bearer {live.tokens['admin']}"]
    command += ["--seed", "1", "--max-examples", "15", "--suppress-health-check", "all"]
    # "--checks all" times the answers too, and a busy machine misses its default limit.
    command += ["--request-timeout", "120", "--max-response-time", "120"]
    # No schema can say which texts are times, ranges of nodes, or names that the site has.
    command += ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
