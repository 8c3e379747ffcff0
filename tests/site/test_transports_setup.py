"""What is particular to each way of reaching slurmrestd or PySlurm, and the cap on the submit rate."""

import contextlib
import http.client
import http.server
import re
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.support import ads, faults, site, slurm, transports
from tests.support.gridmanager import STDERR_LOG, Gahp, ad_text

CERTIFICATE, KEY, TOKENS = "/tmp/front.crt", "/tmp/front.key", Path("/tmp/tokens")
OFFERED = {"trixie": (40, 41, 42), "forky": (42, 43, 44, 45)}


@contextlib.contextmanager
def slurmrestd(address, *options, user="pilot", **environment):
    command = ["slurmrestd", "-s", "slurmctld", *options, address]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **site.as_user(user, **environment)) as server:
        try:
            site.wait(lambda: address.removeprefix("unix:") in site.sh("ss -Hlnxt"), "slurmrestd to listen")
            yield
        finally:
            server.kill()


class Front(http.server.BaseHTTPRequestHandler):
    """A site's TLS proxy, which serves slurmrestd under /rest. It can lose the next answer."""

    protocol_version = "HTTP/1.1"
    loses_next = False

    def do_POST(self):
        back = http.client.HTTPConnection("127.0.0.1", 6820)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        back.request("POST", self.path.removeprefix("/rest"), body, dict(self.headers))
        answer = back.getresponse()
        status, text = answer.status, answer.read()
        if Front.loses_next and status == 200:
            Front.loses_next, status, text = False, 504, f"Gateway timeout for {self.headers}".encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


def start_front():
    subject = "-subj /CN=gateway -addext subjectAltName=DNS:gateway"
    site.sh(f"openssl req -x509 -newkey rsa:2048 -nodes {subject} -keyout {KEY} -out {CERTIFICATE}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE, KEY)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 8443), Front)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def new_jwt_key():
    """Every token made before is void once the controller has restarted."""
    site.write("/etc/slurm/jwt.key", site.sh("openssl rand -hex 32"), "slurm", 0o600)


@pytest.mark.both_suites
@pytest.mark.site
def test_https_with_a_token_that_is_renewed_and_kept_secret():
    new_jwt_key()
    with slurm.CONFIG.open("a") as config:
        print("AuthAltTypes=auth/jwt", "AuthAltParameters=jwt_key=/etc/slurm/jwt.key", sep="\n", file=config)
    site.start("syslog", "slurm")
    site.write(TOKENS, "", "pilot")
    faults.wrap_command("scontrol", f'/usr/bin/scontrol "$@" | tee -a {TOKENS}')
    start_front()
    transports.choose("slurmrestd", slurmrestd_url="https://gateway:8443/rest/")

    def tokens():
        return re.findall("SLURM_JWT=(.+)", TOKENS.read_text())

    shared = slurmrestd("127.0.0.1:6820", "-a", "rest_auth/jwt", user="hpc", SLURM_JWT="daemon")
    with shared, Gahp(SSL_CERT_FILE=CERTIFICATE) as gahp:
        kind, message = transports.attempt()
        assert (kind, "certificate verify failed" in message, tokens()) == ("Refused", True, [])

        ad = ads.job_ad("env; id -un")
        assert gahp.run(ad)["ExitCode"] == 0
        assert ads.output(ad).endswith("\npilot\n")
        gahp.submit(ads.submit_ad(Queue="parked"))
        assert len(tokens()) == 1

        new_jwt_key()
        site.restart("slurmctld")
        gahp.submit(ads.submit_ad(Queue="parked"))
        assert len(tokens()) == 2

        Front.loses_next = True
        gahp.submit(ads.submit_ad(Queue="parked"))
        assert (Front.loses_next, len(slurm.jobs("pending"))) == (False, 3)

        Front.loses_next = True
        kind, message = transports.attempt(SSL_CERT_FILE=CERTIFICATE)
        assert (kind, "X-SLURM-USER-TOKEN: (token)" in message) == ("AnswerLost", True)

    places = [STDERR_LOG, site.SYSLOG, "/var/tmp", "/home/pilot", "/var/spool/slurmctld"]
    assert not site.run("grep", "-rlF", "-f-", *places, input="\n".join(tokens()), check=False).stdout


@pytest.mark.both_suites
def test_a_sites_socket_with_each_api_version(suite, gahp):
    transports.choose("slurmrestd", slurmrestd_url="unix:/tmp/rest.socket")
    kind, message = transports.attempt()
    assert (kind, "unix:/tmp/rest.socket cannot be reached" in message) == ("Busy", True)

    shown = []
    # Up and down again, as when Slurm is upgraded or rolled back under a running GAHP.
    for version in (*OFFERED[suite], OFFERED[suite][0]):
        with slurmrestd("unix:/tmp/rest.socket", "-a", "rest_auth/local", "-d", f"v0.0.{version}"):
            job = gahp.submit(ads.submit_ad(Queue="parked", NodeNumber=4, BatchRuntime=600, BatchRuntimeMin=60))
            whole = gahp.submit(ads.submit_ad(Queue="parked", WholeNodes=True))
        Path("/tmp/rest.socket").unlink(missing_ok=True)
        columns = "cpus-per-task,TimeLimit,MinMemory,Requeue,OverSubscribe,Partition"
        shown.append([slurm.field(each, columns).split() for each in (job, whole)])
    assert shown[0][0][:4] == ["4", "10:00", "100M", "0"]
    assert shown[0][1][4] == "NO"
    assert shown == [shown[0]] * len(shown)


@pytest.mark.site("slurm", shared=True)
def test_a_transport_that_cannot_work_says_why(gahp):
    ad = ads.submit_ad(Queue="parked")
    packages = next(Path(sys.prefix).glob("lib/python3*/site-packages"))
    transports.choose("pyslurm")
    if not transports.has_pyslurm():
        assert "PySlurm is not installed for /opt/venv/bin/python" in gahp.refusal(ad)
    release = site.sh("scontrol --version").split()[-1]
    site.write("/tmp/other/pyslurm/__init__.py", "raise ImportError('libslurmfull.so: undefined symbol')")
    for version, cause in ("21.8.1", "is built for another Slurm"), (release, "cannot be loaded: libslurmfull.so"):
        site.write("/tmp/other/pyslurm-0.dist-info/METADATA", f"Name: pyslurm\nVersion: {version}\n")
        kind, message = transports.attempt(PYTHONPATH=f"/tmp/other:{packages}")
        assert (kind, f"PySlurm {version} {cause}" in message) == ("Refused", True), message

    transports.choose("slurmrestd")
    site.sh("mv /usr/sbin/slurmrestd /tmp")
    assert "slurmrestd is not installed" in gahp.refusal(ad)
    site.write("/usr/sbin/slurmrestd", "#!/bin/sh\necho 'fatal: no plugin' >&2\n", mode=0o755)
    assert "exited at its start: fatal: no plugin" in gahp.refusal(ad)
    site.sh("mv /tmp/slurmrestd /usr/sbin")
    gahp.submit(ad)

    gahp.crash(with_children=False)
    site.wait(lambda: not site.processes("pilot", "slurmrestd"), "slurmrestd to end with its GAHP")
    site.wait(lambda: not list(Path("/tmp").glob("blahp-py-slurmrestd-*")), "its folder to go")


@pytest.mark.site("slurm", shared=True)
@pytest.mark.parametrize("transport", ["commands", "slurmrestd"])
def test_the_submit_rate_can_be_capped(transport, gahp):
    transports.choose(transport, max_submits_per_second=2.5)
    requests = [("BLAH_JOB_SUBMIT", ad_text(ads.submit_ad(Queue="parked"))) for _ in range(11)]
    began = time.monotonic()
    assert [result[0] for _, result in gahp.stream(requests)] == ["0"] * 11
    assert time.monotonic() - began >= 4  # Load can only make it longer.
