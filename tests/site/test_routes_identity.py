"""Who a pilot is, by a real token or a real VOMS proxy, and which Slurm accounts it may charge."""

import pytest

from tests.support import ce, credentials, routes
from tests.support.routes import routed_with_token, submit_with_token

pytestmark = [pytest.mark.both_suites, pytest.mark.site("slurm", shared=True)]

ACCOUNTS = """'user:pilot2' = "own, spare"; 'vo:atlas' = "atlas, atlas_test"; 'vo:cms' = "cms";"""


def start_schedd(host, *settings):
    trust = [credentials.COPY_PROXIES] if host == "ce" else credentials.install()
    return routes.start_schedd(host, *trust, *settings)


@pytest.fixture(scope="module", params=routes.HOSTS)
def schedd(request):
    return start_schedd(request.param, f"BACKFILL_ACCOUNTS = {ACCOUNTS}")


def test_a_token_names_the_pilot_and_its_vo(schedd):
    login = credentials.token_login("factory", ["/atlas/pilots", "/cms"])
    expected = {
        "JobOwner": "pilot",
        "JobIdentity": f"{credentials.ISSUER},factory",
        "VirtualOrganisation": "atlas",
        "BatchProject": "atlas",
        "JobAccountingGroup": "atlas",
        "x509UserProxySubject": None,
    }
    assert routes.pick(routed_with_token(schedd, login, '+orig_AuthTokenGroups = "/cms"'), expected) == expected
    assert routed_with_token(schedd, login, "accounting_group = atlas_test")["batchproject"] == "atlas_test"

    proxy = f"x509userproxy = {credentials.voms_proxy('cms', 'pilot2')}"
    refused = submit_with_token(schedd, login, "accounting_group = cms", proxy).stderr
    assert "pilot may not charge 'cms'; name no accounting group, or one of: atlas, atlas_test." in refused

    imitation = ["universe = grid", "grid_resource = batch slurm", '+RoutedBy = "someone"']
    assert "submit a vanilla-universe job" in submit_with_token(schedd, login, *imitation).stderr


def test_a_proxy_names_the_pilot_and_its_vo(schedd):
    proxy = f"x509userproxy = {credentials.voms_proxy('atlas')}"
    expected = {
        "JobIdentity": credentials.PROXY_SUBJECT,
        "x509UserProxySubject": credentials.PROXY_SUBJECT,
        "x509UserProxyFQAN": f"{credentials.PROXY_SUBJECT},/atlas/Role=pilot",
        "VirtualOrganisation": "atlas",
        "BatchProject": "atlas_test",
    }
    job = schedd.submit("true", proxy, "accounting_group = atlas_test")
    assert routes.pick(routes.routed_ad(schedd, job), expected) == expected
    assert "may not charge 'cms'" in routes.refusal(schedd, proxy, "accounting_group = cms")


def test_a_proxy_that_arrives_after_its_job_is_checked_then(schedd):
    login = credentials.token_login("groupless")
    proxy = f"x509userproxy = {credentials.voms_proxy('atlas', 'pilot2')}"
    forbidden = submit_with_token(schedd, login, proxy, "accounting_group = cms").stdout.split()[0]
    assert routed_with_token(schedd, login, proxy, "accounting_group = atlas_test")["batchproject"] == "atlas_test"
    assert "RoutedToJobId" not in schedd.await_ad(forbidden, "regexp(\"may not charge 'cms'\", HoldReason)")


def test_the_map_decides_the_account(schedd):
    proxy = f"x509userproxy = {credentials.voms_proxy('atlas', 'pilot2')}"
    changing = '+BatchProject = JobUniverse == 5 ? "spare" : "cms"'
    imitation = 'universe = grid | grid_resource = batch slurm | +RoutedBy = 1 | +remote_VirtualOrganisation = "cms"'
    wishes = {proxy: "own", "accounting_group = Spare": "spare", '+BatchProject = "spare"': "spare", changing: "own"}
    jobs = {wish: schedd.submit("true", wish, user="pilot2") for wish in wishes}
    unmapped = schedd.submit("true")
    imitated = schedd.submit("true", *imitation.split("|"), "batch_project = cms", user="pilot2", spool=False)

    assert {wish: routes.routed_ad(schedd, job)["batchproject"] for wish, job in jobs.items()} == wishes
    assert "batchproject" not in routes.routed_ad(schedd, unmapped)
    assert routes.submit_ad(schedd, imitated, "pilot2")["batchproject"] == "own"
    for wish in ["accounting_group = atlas", '+BatchProject = "atlas"', '+AccountingGroup = "atlas"']:
        assert "pilot2 may not charge 'atlas'" in routes.refusal(schedd, wish, proxy, user="pilot2")
    assert "pilot may not charge 'own'; name no accounting group." in routes.refusal(schedd, "accounting_group = own")


def test_tables_name_the_vo_of_an_issuer_and_the_account_of_everyone_else(schedd):
    tables = [f"BACKFILL_ISSUER_VOS = '{credentials.ISSUER}' = \"lhcb\";", "BACKFILL_ACCOUNTS = '*' = \"grid\";"]
    start_schedd("ce" if schedd is ce.SCHEDD else "plain", *tables)
    ad = routed_with_token(schedd, credentials.token_login("factory", ["/atlas"]))
    assert (ad["virtualorganisation"], ad["batchproject"]) == ("lhcb", "grid")
