"""Who may read and who may change. These portals only show an archive, so a change that is allowed ends in 409."""

import json
import re
import stat
import subprocess
from pathlib import Path

import pytest

from blahp_py.errors import GatewayError
from blahp_py.portal.access.roles import Caller
from blahp_py.portal.access.settings import Settings, read_settings
from blahp_py.portal.access.tokens import Tokens
from blahp_py.portal.web import entrance
from tests.support.archive import BLAHP_PY
from tests.support.portal import Client, Service, write_settings

pytestmark = pytest.mark.xdist_group("portal")

DOCS = Path(__file__).parents[2] / "docs"
ROLES = ("viewer", "manager:atlas", "manager:atlas.production", "manager:atl", "admin")
PAGES = ("/", "/jobs", "/jobs.csv", "/job?id=1.0", "/script?id=1.0", "/waiting", "/nodes", "/standby", "/shares")
BLOCK = {"action": "block", "nodes": "n1", "reason": "a test"}
SHARES = {"version": "1", "shares": {}, "reason": "a test"}
CHANGES = [
    ("/api/nodes/block", {"nodes": "n1", "reason": "a test"}, {"admin"}),
    ("/api/nodes/unblock", {"nodes": "n1", "reason": "a test"}, {"admin"}),
    ("/api/standby", {"standby": True, "reason": "a test"}, {"admin"}),
    ("/api/shares", {"parent": "", **SHARES}, {"admin"}),
    ("/api/shares", {"parent": ".", **SHARES}, {"admin"}),
    ("/api/shares", {"parent": "cms", **SHARES}, {"admin"}),
    ("/api/shares", {"parent": "ATLAS", **SHARES}, {"admin", "manager:atlas"}),
    ("/api/shares", {"parent": "atlas.production", **SHARES}, {"admin", "manager:atlas", "manager:atlas.production"}),
    ("/api/groups/atlas/members", {"add": ["user:pilot"], "reason": "a test"}, {"admin"}),
    ("/api/groups/atlas.production/members", {"add": ["user:pilot"], "reason": "a test"}, {"admin", "manager:atlas"}),
]
PROVIDER = """url = "https://ce1.example.org/portal"
[oidc]
issuer = "https://iam.example.org"
client_id = "portal"
client_secret = "open-sesame"
[roles]
admin = ["groups=site/admins", "email=root@example.org"]
"manager:atlas" = "groups=atlas/managers"
"""


@pytest.fixture(scope="module")
def tokens(portal):
    return {role: portal.tokens("create", f"robot{number}", "--role", role) for number, role in enumerate(ROLES)}


@pytest.fixture
def serve(gateway, tmp_path):
    gateway.ledger().run(1)
    gateway.sync()
    return lambda *words, **options: Service(tmp_path / "log", "--archive", str(gateway.archive), *words, **options)


def test_every_change_needs_its_role_and_a_reason(portal, tokens):
    paths = portal.get("/api/openapi.json").text
    posted = {path.replace("{group}", "atlas") for path, each in json.loads(paths)["paths"].items() if "post" in each}
    assert posted <= {path for path, _, _ in CHANGES}
    for path, order, allowed in CHANGES:
        statuses = {role: Client(portal.port, tokens[role]).post(path, json=order).status_code for role in ROLES}
        assert statuses == {role: 409 if role in allowed else 403 for role in ROLES}, (path, order)
        assert [Client(portal.port, token).post(path, json=order).status_code for token in (None, "x")] == [401, 401]
        without_a_reason = Client(portal.port, tokens["admin"]).post(path, json=order | {"reason": " "})
        assert (without_a_reason.status_code, without_a_reason.json()) == (400, {"detail": "reason: say why."})


def test_another_site_cannot_use_a_browser_s_login(portal, tokens):
    browser, other = Client(portal.port).log_in(tokens["admin"]), Client(portal.port)
    for path in "/nodes", "/standby", "/shares", "/logout", "/login":
        for csrf in {}, {"csrf": ""}, {"csrf": other.csrf("/login")}:
            assert browser.post(path, data=BLOCK | csrf).status_code == 403, path
    assert browser.post("/api/nodes/block", json=CHANGES[0][1]).status_code == 401
    assert browser.send_form("/nodes", **BLOCK).status_code == 409
    assert other.post("/nodes", data={"csrf": other.csrf("/login"), **BLOCK}).status_code == 401
    assert Client(portal.port).log_in(tokens["viewer"]).send_form("/nodes", **BLOCK).status_code == 403


def test_a_login_ends_with_its_logout_or_its_token(portal):
    token = portal.tokens("create", "passing")
    first, second = (Client(portal.port).log_in(token) for _ in range(2))
    copied_cookie = "; ".join(f"{name}={value}" for name, value in first.cookies.items())
    assert "You are token:passing" in portal.get("/", Cookie=copied_cookie).text
    first.post("/logout", data={"csrf": first.csrf("/")})
    assert "You are" not in portal.get("/", Cookie=copied_cookie).text
    assert "You are token:passing" in second.get("/").text
    portal.tokens("revoke", "PASSING")
    assert "You are" not in second.get("/").text
    assert Client(portal.port, token).get("/api/me").status_code == 401


@pytest.mark.parametrize(
    ("asked", "reached"),
    [("./nodes?node=n07", "/nodes?node=n07"), ("//127.0.0.1:1/", "/"), (".///127.0.0.1:1", "/"), ("./logout", "/")],
)
def test_a_login_leads_only_to_a_page_of_the_portal(portal, tokens, asked, reached):
    answer = Client(portal.port).send_form("/login", token=tokens["viewer"], next=asked)
    assert answer.url == f"http://127.0.0.1:{portal.port}{reached}"


def test_a_reader_on_loopback_needs_no_login_and_gets_no_cookie(portal):
    answers = [portal.get(path) for path in ("/", "/jobs", "/nodes", "/metrics")]
    assert [(each.status, each.headers["Set-Cookie"]) for each in answers] == [(200, None)] * 4


def test_a_setting_closes_every_page_but_the_health(serve):
    with serve(settings="require_login = true") as service:
        for path in *PAGES, "/metrics", "/api/jobs":
            answer = service.get(path)
            assert (answer.status, "ce1" in answer.text) == (401, False), path
        assert "ce1" not in service.get("/no/such/page?gateway=ce2").text
        assert service.get("/health").status == 200
        token = service.tokens("create", "prometheus")
        assert Client(service.port, token).get("/metrics").status_code == 200
        assert "Job 1.0" in Client(service.port).log_in(token).get("/job?id=1.0").text


def test_the_link_logs_one_browser_in(serve):
    with serve("--login-link") as service:
        link = re.search(r"http://\S+link=\S+", service.log)[0]
        assert Client(service.port).get(link[:-1]).status_code == 401
        assert Client(service.port).head(link).status_code == 200, "as a program does that previews links"
        answer = Client(service.port).get(link)
        assert (answer.url.query, bool(re.search(r"You are link:\w+, as admin", answer.text))) == (b"", True)
        assert {"httponly", "samesite=lax"} <= set(answer.history[0].headers["Set-Cookie"].lower().split("; "))
        assert "That link has been used" in Client(service.port).get(link).text


def test_no_link_works_unless_one_was_asked_for(portal):
    assert "link=" not in portal.log
    assert ["You are" in Client(portal.port).get(f"/login?link={each}").text for each in ("", "x")] == [False, False]


def test_links_and_logins_run_out(monkeypatch):
    monkeypatch.setattr(entrance, "LINK_SECONDS", -1)
    monkeypatch.setattr(entrance, "SESSION_SECONDS", -1)
    door = entrance.Entrance(Settings(), "http://localhost/", is_loopback=False, with_link=True)
    assert door.use_link(door.login_link.partition("=")[2]) is None
    assert door.session(door.begin(entrance.Session(Caller("someone", ())))) is None
    assert door.requires_login


def test_a_large_request_is_refused(portal, tokens):
    order = {"nodes": "n1", "reason": "x" * 100_000}
    assert Client(portal.port, tokens["admin"]).post("/api/nodes/block", json=order).status_code == 413
    assert Client(portal.port).post("/login", data=order).status_code == 413


def test_a_token_is_kept_only_as_a_hash_and_runs_out(tmp_path):
    tokens = Tokens(tmp_path)
    secret, lapsed = tokens.create("robot", ["Manager:ATLAS"], "root", 1), tokens.create("old", ["admin"], "root", 0)
    assert (tokens.holder(f"{secret}\r\n"), tokens.holder(lapsed)) == (Caller("token:robot", ("manager:atlas",)), None)
    path = tmp_path / "tokens.json"
    assert (secret in path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (False, 0o600)
    for name, role, words in ("robot", "admin", "already"), ("a b", "admin", "no name"), ("new", "root", "no role"):
        with pytest.raises(GatewayError, match=words):
            tokens.create(name, [role], "root", 1)


def test_tokens_of_format_1_open_and_a_later_format_is_left_alone(tmp_path):
    digest = "2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881"
    token = {"name": "a", "roles": ["admin"], "sha256": digest, "by": "root", "created_at": 1, "expires_at": 1e11}
    (path := tmp_path / "tokens.json").write_text(json.dumps({"version": 1, "tokens": [token]}))
    assert Tokens(tmp_path).holder("x") == Caller("token:a", ("admin",))
    path.write_text(later := json.dumps({"version": 2, "tokens": [token]}))
    with pytest.raises(GatewayError, match="format 1"):
        Tokens(tmp_path).create("b", ["admin"], "root", 1)
    assert path.read_text() == later


def test_the_manual_has_the_real_requests_and_settings(portal, tmp_path):
    paths = json.loads(portal.get("/api/openapi.json").text)["paths"]
    described = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert set(re.findall(r"`((?:GET|POST) \S+)`", (DOCS / "api.md").read_text())) == described
    example = re.search("```toml\n(.*?)```", (DOCS / "login.md").read_text(), re.DOTALL)[1]
    assert settings_of(tmp_path, example).roles_for({"groups": ["cms"]}) == ("viewer",)


def settings_of(home, text):
    return read_settings(write_settings(home, text).parent)


def test_claims_give_roles(tmp_path):
    settings = settings_of(tmp_path, PROVIDER)
    assert settings.roles_for({"groups": ["atlas/managers", "site/admins"]}) == ("admin", "manager:atlas")
    assert settings.roles_for({"groups": ["site", "site/admins/former"], "name": "groups=site/admins"}) == ()
    assert settings.roles_for({"email": "root@example.org"}) == ()
    assert settings.roles_for({"email": "root@example.org", "email_verified": True}) == ("admin",)


def test_settings_as_people_save_them_mean_the_same(tmp_path):
    typed = PROVIDER.replace("[oidc]", "\n[OIDC]").replace("admin =", "Admin =").replace("groups=", "groups = ")
    assert settings_of(tmp_path, "\ufeff" + typed.replace("\n", "\r\n")) == settings_of(tmp_path, PROVIDER)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("require_logon = true", "require_logon: there is no such key"),
        ("require_login = ", "is not TOML"),
        (PROVIDER.replace("https://iam", "http://iam"), "oidc.issuer: .*without TLS"),
        (PROVIDER.partition("\n")[2], r"\[oidc\] needs url"),
        (PROVIDER.replace("admin =", "owner ="), "'owner' is no role"),
        (PROVIDER.replace("groups=atlas", "atlas"), "write CLAIM=VALUE"),
        (PROVIDER.replace('"open-sesame"', '["open-sesame"]'), "oidc.client_secret"),
        ("[roles]\nadmin = 'sub=1'", r"\[roles\] needs \[oidc\]"),
    ],
)
def test_a_mistake_in_the_settings_is_named_without_the_secret(tmp_path, text, words):
    with pytest.raises(GatewayError, match=words) as refusal:
        settings_of(tmp_path, text)
    assert "open-sesame" not in str(refusal.value)


def test_the_service_does_not_start_with_a_secret_that_others_can_read(tmp_path):
    write_settings(tmp_path, PROVIDER).chmod(0o644)
    command = [*BLAHP_PY, "serve", "--listen", "0", "--archive", tmp_path / "archive"]
    done = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "chmod 600" in done.stderr) == (2, True)
