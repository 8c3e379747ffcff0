"""Logging in at an OpenID Connect provider on loopback."""

import json
import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import site
from tests.support.portal import Client, Service

pytestmark = pytest.mark.xdist_group("portal")

PEOPLE = [
    {"sub": "1001", "preferred_username": "operator", "groups": ["site/admins"]},
    {"sub": "1002", "groups": ["atlas", "atlas/managers"]},
    {"sub": "1003", "email": "operator@example.org", "groups": ["atlas"]},
]
SETTINGS = """
url = "http://localhost/"
[oidc]
issuer = "{issuer}"
client_id = "portal"
client_secret = "open-sesame"
[roles]
admin = ["groups=site/admins", "email=operator@example.org"]
"manager:atlas" = "groups=atlas/managers"
"""


@pytest.fixture
def provider(tool, tmp_path):
    people = [word for claims in PEOPLE for word in ("--user-claims", json.dumps(claims))]
    command, log = [tool("oidc-provider-mock"), "--port", "0", "--require-nonce", "true", *people], tmp_path / "its-log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            process.url = site.wait(lambda: re.search(r"http://127.0.0.1:[1-9]\d*", log.read_text()), "its port")[0]
            yield process
        finally:
            process.kill()


@pytest.fixture
def service(provider, gateway, tmp_path):
    gateway.sync()
    settings = SETTINGS.format(issuer=provider.url)
    with Service(tmp_path / "log", "--archive", str(gateway.archive), settings=settings) as started:
        yield started
        assert not re.search("Traceback|open-sesame", started.log)


def way_back(browser, **answer):
    """Answers the provider's form. The portal's `url` is not its real one, so this gives only the path."""
    there = browser.get("/login/oidc?next=./nodes", follow_redirects=False).headers["Location"]
    asked = parse_qs(urlsplit(there).query)
    assert (asked["redirect_uri"], asked["code_challenge_method"]) == (["http://localhost/login/callback"], ["S256"])
    return browser.post(there, data=answer, follow_redirects=False).headers["Location"].removeprefix("http://localhost")


def test_the_provider_s_claims_decide_who_gets_in_and_as_what(service):
    admin, manager, stranger = (Client(service.port) for _ in PEOPLE)
    closed = admin.get("/nodes")
    assert (closed.status_code, "login/oidc?next=.%2Fnodes" in closed.text) == (401, True)
    answer = admin.get(way_back(admin, sub="1001"))
    assert (answer.url.path, "You are oidc:1001 (operator), as admin." in answer.text) == ("/nodes", True)
    assert "You are oidc:1002, as manager:atlas." in manager.get(way_back(manager, sub="1002")).text
    refusal = stranger.get(way_back(stranger, sub="1003"))
    assert (refusal.status_code, "sub=1003" in refusal.text, stranger.get("/").status_code) == (403, True, 401)


def test_a_login_that_was_denied_or_begun_elsewhere_is_none(service, provider):
    browser, other = Client(service.port), Client(service.port)
    assert browser.get(way_back(browser, action="deny")).status_code == 401
    way_back(browser, sub="1002")
    assert browser.get(theirs := way_back(other, sub="1001")).status_code == 401
    assert browser.get(re.sub("code=", "code=x", way_back(browser, sub="1001"))).status_code == 401
    assert browser.get("/").status_code == 401

    provider.kill()
    provider.wait()
    assert "The identity provider does not answer" in other.get(theirs).text
    assert "as viewer" in browser.log_in(service.tokens("create", "meanwhile")).get("/").text
