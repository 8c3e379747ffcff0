"""Several experiments behind one schedd: their routes, their accounts, and a route of the site's own."""

import json

import pytest

from tests.support import condor, credentials, routes, site, slurm
from tests.support.doctor import Report
from tests.support.groups import FAIR_SHARE, associations, await_reasons, fence, flood, shares, why
from tests.support.portal import request, samples

pytestmark = pytest.mark.both_suites

LARGE_VOS = "atlas cms lhcb alice dune belle osg ligo virgo icecube juno ilc ops dteam fermilab gluex lsst clas12"
WITHHELD = {"BatchProject": None, "BatchExtraSubmitArgs": None}
IMITATION = ("universe = grid", "grid_resource = batch slurm", '+RoutedBy = "someone"')
OWN_ROUTE = """
JOB_ROUTER_ROUTE_NAMES = Gpu $(JOB_ROUTER_ROUTE_NAMES)
JOB_ROUTER_ROUTE_Gpu @=end
    # It's the site's own.
    REQUIREMENTS WantGpuRoute =?= true
    TargetUniverse = 9
    GridResource = "batch slurm"
    SET BatchQueue "parked"
    SET BatchProject "graphics"
@end
"""


def start_ce(*settings):
    return routes.start_schedd("ce", credentials.COPY_PROXIES, *settings)


def proxy_of(vo, user="pilot"):
    return f"x509userproxy = {credentials.voms_proxy(vo, user)}"


@pytest.mark.site("dbd", "slurm", timeout=600)
def test_a_vo_at_its_limit_keeps_no_other_out_and_every_tool_says_why():
    fence("pilot", "pilot2")
    site.sh("sacctmgr -i modify user pilot set GrpTRES=cpu=2")
    slurm.configure("AccountingStorageEnforce=associations,limits")
    schedd = start_ce("BACKFILL_MAX_IDLE_JOBS = 3")
    atlas = flood(schedd, 12, vo="atlas")
    waiting = await_reasons(schedd, "atlas", slurm_limit=3, idle_cap=7)
    assert "AssocGrpCpuLimit" in waiting["idle_cap"]["cause"]
    assert "BACKFILL_MAX_IDLE_JOBS" in waiting["idle_cap"]["remedy"]
    assert (waiting["idle_cap"]["link"], waiting["idle_cap"]["beside_idle_cores"]) == ("router", 7)

    schedd.await_status(schedd.submit("sleep 600", proxy_of("cms", "pilot2"), user="pilot2"), condor.RUNNING)
    assert why(schedd, "--vo", "CMS") == {}
    assert schedd.run("blahp-py", "why", "lhcb", check=False).returncode == 1

    last = waiting["idle_cap"]["job_ids"][-1]
    assert why(schedd, last)["idle_cap"]["job_ids"] == [last]
    assert why(schedd, atlas).keys() == why(schedd, "--user", "pilot").keys() == waiting.keys()
    assert waiting["idle_cap"]["cause"] in schedd.run("blahp-py", "trace", last).stdout
    listed = json.loads(schedd.run("blahp-py", "jobs", "--schedd", "--vo", "atlas", "--json").stdout)
    assert last in [job["condor_id"] for job in listed]

    with site.running("blahp-py", "serve", env=schedd.environment):
        labels = {"vo": "atlas", "reason": "idle_cap"}

        def counted():
            page = request(8618, "/metrics")
            return page and samples(page.text, "waiting_jobs_beside_idle_cores", **labels) == [7]

        site.wait(counted, "the metrics to count the waiting pilots")


@pytest.mark.site("slurm", timeout=600)
def test_why_follows_the_chain():
    schedd = routes.start_schedd("plain", "BACKFILL_MAX_JOBS = 2", "PERIODIC_EXPR_INTERVAL = 3600")
    held = schedd.submit("true", "hold = true", spool=False)
    await_reasons(schedd, held, held=1)
    schedd.run("condor_qedit", held, "xcount", "999")
    schedd.run("condor_release", held)
    assert "999 cores" in await_reasons(schedd, held, refused=1)["refused"]["cause"]

    slurm.await_state(slurm.claim_nodes("n1", "n2", "n3"), "RUNNING")
    site.run("blahp-py", "nodes", "block", "n4", "--reason", "broken")
    blocked = schedd.submit("sleep 600", spool=False)
    assert "n4" in await_reasons(schedd, blocked, blocked_nodes=1)["blocked_nodes"]["cause"]
    slurm.await_state(slurm.claim_nodes("n4"), "RUNNING")
    assert await_reasons(schedd, blocked, resources=1)["resources"]["beside_idle_cores"] == 0
    site.run("scontrol", "update", "partition=backfill", "state=down")
    await_reasons(schedd, schedd.submit("sleep 600", spool=False), partition=1)
    await_reasons(schedd, schedd.submit("true", user="pilot2", spool=False), site_cap=1)

    schedd.configure("BACKFILL_MAX_JOBS = 20")
    flood(schedd, 17)
    assert site.wait(lambda: why(schedd).get("job_cap"), "the route's own cap")["jobs"] == 1

    schedd.configure("BACKFILL_MAX_JOBS = 100")
    site.run("condor_off", "-daemon", "JOB_ROUTER")
    site.wait(lambda: not condor.is_running("job_router"), "the router to stop")
    assert "JobRouterLog" in await_reasons(schedd, schedd.submit("true", spool=False), router=1)["router"]["remedy"]


@pytest.mark.site("dbd", "slurm", timeout=600)
def test_groups_reach_the_routes_and_slurm_and_nothing_else():
    site.sh(
        "sacctmgr -i add account cms Fairshare=7 && sacctmgr -i add user hpc account=cms && sacctmgr -i add qos slow"
    )
    fence("pilot", "pilot2")
    slurm.configure(*FAIR_SHARE, "AccountingStorageEnforce=associations,limits,qos")
    schedd, before = start_ce("BACKFILL_ACCOUNTS = '*' = \"grid\";", "BACKFILL_GPU_PARTITION = hpc"), associations()

    refusals = {"cms": "is not below grid", "x partition=nowhere": "no partition nowhere", "x qos=fast": "no QOS fast"}
    for words, reason in refusals.items():
        assert reason in shares(schedd, "set", *words.split(), check=False).stderr
    assert "add account atlas" in shares(schedd, "set", "atlas", "--dry-run").stdout
    assert associations() == before

    shares(schedd, "set", "ATLAS", "share=75", "members=vo:atlas", "max_cores=4", "default_minutes=30", "max_running=9")
    shares(schedd, "set", "atlas.analysis", "default_cores=2", "qos=slow", "gpu_partition=backfill")
    shares(schedd, "set", "atlas.production", f"members=subject:{credentials.ISSUER},factory", "partition=parked")
    shares(
        schedd, "set", "cms", "share=25", "account=grid-cms", "members=user:pilot2", "max_idle=1", "partition=parked"
    )
    shares(schedd, "divide", "atlas", "production=80", "atlas.analysis=20%")
    after = associations()
    assert {key: after[key] for key in before} == before
    assert {
        account: rest[:3] for (account, user), rest in after.items() if not user and (account, "") not in before
    } == {
        "atlas": ["grid", "75", "9"],
        "atlas.analysis": ["atlas", "20", ""],
        "atlas.production": ["atlas", "80", ""],
        "grid-cms": ["grid", "25", ""],
    }
    assert [user for account, user in after if account == "grid-cms"] == ["", "pilot2"]

    assert_jobs_get_their_groups_settings(schedd)
    assert_each_group_has_its_own_cap(schedd)
    assert_drift_is_found_and_mended(schedd)


def assert_jobs_get_their_groups_settings(schedd):
    atlas, analysis = proxy_of("atlas"), "accounting_group = Atlas.Analysis"
    usual = {"Queue": "backfill", "BatchProject": "atlas", "NodeNumber": 1, "BatchExtraSubmitArgs": None}
    wishes = {
        (): usual | {"BatchProject": "grid", "BatchRuntime": 86400},
        ("request_gpus = 1",): {"Queue": "hpc"},
        (atlas,): usual | {"BatchRuntime": 1800},
        (atlas, "accounting_group = grid"): usual | {"BatchProject": "grid", "JobAccountingGroup": "atlas"},
        (atlas, analysis): {"BatchProject": "atlas.analysis", "NodeNumber": 2, "BatchExtraSubmitArgs": "--qos=slow"},
        (atlas, analysis, "request_gpus = 1"): {"Queue": "backfill"},
    }
    jobs = {wish: schedd.submit("sleep 600", *wish, spool=False) for wish in wishes}
    assert {wish: routes.pick(routes.routed_ad(schedd, job), wishes[wish]) for wish, job in jobs.items()} == wishes
    running = schedd.gahp_id(schedd.routed_id(jobs[atlas, analysis]))
    slurm.await_state(running, "RUNNING")
    assert (slurm.field(running, "Account"), slurm.field(running, "QOS")) == ("atlas.analysis", "slow")

    by_token = routes.routed_with_token(schedd, credentials.token_login("factory", ["/atlas"]))
    assert (by_token["queue"], by_token["batchproject"]) == ("parked", "atlas.production")

    told = "; name no accounting group, or one of: atlas, atlas.analysis, grid."
    for group in "atlas.production", "atlas.typo", "cms":
        assert f"pilot is not in the group '{group}'{told}" in routes.refusal(
            schedd, atlas, f"accounting_group = {group}"
        )
    assert "5 cores; ask for 1 to 4" in routes.refusal(schedd, atlas, analysis, "+xcount = 5")
    forged = schedd.submit("true", *IMITATION, '+BackfillWish = "cms"', '+RouteName = "Backfill_cms"', spool=False)
    assert routes.pick(routes.submit_ad(schedd, forged), ["Queue", "BatchProject"]) == {
        "Queue": "backfill",
        "BatchProject": "grid",
    }


def assert_each_group_has_its_own_cap(schedd):
    flood(schedd, 3, user="pilot2")
    assert "shares set cms max_idle=N" in await_reasons(schedd, "cms", partition=1, idle_cap=2)["idle_cap"]["remedy"]
    shares(schedd, "set", "cms", "max_idle=")
    await_reasons(schedd, "cms", partition=3)

    rows = {row["group"]: row for row in json.loads(shares(schedd, "--json").stdout)}
    assert [rows[name]["due"] for name in ("atlas", "atlas.production", "cms")] == [0.75, 0.6, 0.25]
    assert (rows["cms"]["got"], rows["cms"]["idle"]) == (0, 3)
    assert rows["atlas"]["core_hours"] > rows["atlas.analysis"]["core_hours"] > 0
    assert rows["atlas"]["got"] + rows["(no group)"]["got"] == pytest.approx(1, abs=0.001)


def assert_drift_is_found_and_mended(schedd):
    def faults():
        found = Report(env=schedd.environment).findings("groups", "shares", "routes", "schedd")
        return " ".join(each["problem"] for each in found if each["level"] == "fault")

    assert faults() == ""
    site.sh("sacctmgr -i modify account atlas set Fairshare=1; echo '# mine' >>/etc/blahp-py/groups.conf")
    assert "not those of the groups" in (found := faults())
    assert "account atlas differs from its group, by: Fairshare=75" in found
    shares(schedd, "apply")
    assert faults() == ""

    shares(schedd, "set", "atlas", "max_running=")
    shares(schedd, "remove", "cms")
    assert (associations()["atlas", ""][2], ("grid-cms", "") in associations()) == ("", True)
    assert routes.routed_ad(schedd, schedd.submit("true", user="pilot2"))["batchproject"] == "grid"


@pytest.mark.site("dbd", "slurm", "condor")
def test_an_admin_who_may_not_run_sacctmgr_gets_the_commands():
    fence("pilot")
    site.make_folder("/etc/blahp-py")
    site.run("chown", "hpc", "/etc/blahp-py")
    assert "Only an admin" in shares(condor.PLAIN, "set", "atlas", user="pilot", check=False).stderr
    site.sh("sacctmgr -i add qos slow")
    done = shares(condor.PLAIN, "set", "atlas", "share=75", "members=user:pilot", "qos=slow", user="hpc", check=False)
    assert (done.returncode, ("atlas", "") in associations()) == (1, False)
    assert "PriorityWeightFairshare is 0" in done.stderr

    site.run("condor_reconfig")
    early = routes.routed_ad(condor.PLAIN, condor.submit("true"))
    assert routes.pick(early, WITHHELD) == WITHHELD

    site.run("bash", "-e", input=done.stdout)
    shares(condor.PLAIN, "apply", user="hpc")
    site.run("condor_reconfig")
    assert associations()["atlas", ""][:2] == ["grid", "75"]
    site.wait(lambda: "batchproject" in routes.routed_ad(condor.PLAIN, condor.submit("true")), "the account's use")

    assert shares(condor.PLAIN, "set", "atlas", "members+=user:pilot2", user="hpc", check=False).returncode == 1
    site.run("condor_reconfig")
    assert routes.pick(routes.routed_ad(condor.PLAIN, condor.submit("true", user="pilot2")), WITHHELD) == WITHHELD


@pytest.mark.site("dbd", "slurm", "condor")
def test_a_new_member_gets_the_fence_as_its_default_and_an_owner_does_not():
    fence("pilot")
    slurm.accounting(slurm.sbatch("true"), "State")
    shares(condor.PLAIN, "set", "atlas", "members=vo:atlas")
    assert "hpc runs jobs with no account" in shares(condor.PLAIN, "set", "x", "members=user:hpc", check=False).stderr
    shares(condor.PLAIN, "set", "x", "members=user:pilot2")
    assert site.sh("sacctmgr -nP list user pilot2 format=DefaultAccount") == "grid"
    assert {account for account, user in associations() if user in ("pilot2", "hpc")} == {"grid", "atlas", "x"}


@pytest.mark.site("slurm", shared=True)
@pytest.mark.parametrize("host", routes.HOSTS)
def test_a_sites_own_route_works_and_lets_no_submitter_choose(host):
    trust = [credentials.COPY_PROXIES] if host == "ce" else credentials.install()
    divided = "BACKFILL_OTHER_ROUTES_JOBS = WantGpuRoute"
    schedd = routes.start_schedd(host, *trust, OWN_ROUTE, divided, "BACKFILL_MAX_GPUS = 0")
    wishes = ['+queue = "hpc"', '+remote_Queue = "hpc"', '+BatchExtraSubmitArgs = "-p hpc"', '+BatchProject = "owners"']
    job = schedd.submit("sleep 600", "+WantGpuRoute = true", "request_gpus = 1", proxy_of("atlas"), *wishes)
    expected = {
        "Queue": "parked",
        "BatchProject": "graphics",
        "VirtualOrganisation": "atlas",
        "BatchExtraSubmitArgs": None,
    }
    ad = routes.routed_ad(schedd, job)
    assert routes.pick(ad, expected) == expected
    assert f'RoutedFromJobId == "{job}"' in ad["cerequirements"]
    assert routes.routed_ad(schedd, schedd.submit("true", *wishes[:3]))["queue"] == "backfill"

    for wish in wishes[1:]:
        assert "the text of the route Gpu lacks" in routes.refusal(
            schedd, *IMITATION, '+RouteName = "Gpu"', wish, spool=False
        )
    unlisted = schedd.submit(
        "true", *IMITATION, '+RouteName = "Slurm_Cluster"', "+BackfillOtherRoute = true", wishes[1], spool=False
    )
    assert routes.submit_ad(schedd, unlisted)["queue"] == "backfill"


@pytest.mark.site("slurm", shared=True)
def test_lists_that_a_site_has_replaced_still_route():
    own_transform = [f"JOB_ROUTER_{when}_ROUTE_TRANSFORM_NAMES = Mine" for when in ("PRE", "POST")]
    own_transform.append("JOB_ROUTER_TRANSFORM_Mine = SET remote_RequestMemory 900")
    schedd = routes.start_schedd("plain", "JOB_ROUTER_ROUTE_NAMES = Backfill", *own_transform)
    ad = routes.routed_ad(schedd, schedd.submit("true", "+xcount = 2"))
    assert (ad["nodenumber"], ad["requestmemory"]) == (2, 900)
    Report(env=schedd.environment).expect(("groups warning", "share one route", "JOB_ROUTER_ROUTE_NAMES"))


@pytest.mark.site("slurm", shared=True)
def test_the_large_vos_have_different_routes():
    schedd = routes.start_schedd("plain", *credentials.install())
    vos = LARGE_VOS.split()
    ads = "\n".join(f'JobUniverse = 5\nOwner = "pilot"\nx509UserProxyVOName = "{vo}"\n' for vo in vos)
    done = schedd.run(
        "condor_transform_ads", "-jobtransforms", "BackfillRoute", "-in:long", "-", input=ads, check=False
    )
    numbers = {line.partition(" = ")[2] for line in done.stdout.splitlines() if line.startswith("BackfillRoute =")}
    assert len(numbers) == len(vos)
    assert numbers <= set(map(str, range(31)))
