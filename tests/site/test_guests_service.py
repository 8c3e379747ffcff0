"""The whole gateway on the guests: a spooled pilot on NFS, and `blahp-py serve` under the unit that we ship."""

import shutil

import pytest

from tests.support import condor, guests, site
from tests.support.portal import SHIPPED, Client, request, samples

PORT = 8618
BLAHP_PY = "/usr/local/bin/blahp-py"


def unit(name):
    return site.run("systemctl", "show", "--value", "--property", name, "blahp-py").stdout.strip()


def get(path):
    return site.wait(lambda: request(PORT, path), "the service to listen", 180)


def await_running_cores(cores):
    def is_shown():
        return sum(samples(get("/metrics").text, "cores", state="running")) == cores

    site.wait(is_shown, f"the metrics to show {cores} running cores", 180)


def change_through_the_api():
    """The unit keeps most of /etc from the service, but not what it has to change."""
    token = site.run(BLAHP_PY, "tokens", "create", "robot", "--role", "admin").stdout.strip()
    with Client(PORT, token) as api:
        block = {"nodes": guests.NODE, "vo": ["cms"]}
        for path, order in ("standby", {"standby": True}), ("standby", {"standby": False}), ("nodes/block", block):
            answer = api.post(f"/api/{path}", json=order | {"reason": "a test"})
            assert (answer.status_code, answer.json().get("is_complete")) == (200, True), answer.text
    assert "token:robot" in site.run(BLAHP_PY, "nodes", "--json").stdout


@pytest.mark.site("slurm", "condor", guests=True, timeout=900)
def test_systemd_runs_the_service_while_a_spooled_pilot_runs():
    # First on systemd's path.
    site.write("/usr/local/sbin/blahp-py", "#!/bin/sh\nexit 1\n", mode=0o755)
    shutil.copy(SHIPPED / "blahp-py.service", "/etc/systemd/system")
    site.run("systemctl", "enable", "--now", "blahp-py")
    pilot = condor.submit(f"{guests.awaiting('go')}; hostname; echo made >result; exit 3", "request_cpus = 2")
    await_running_cores(2)
    # Only the pilot's ledger knows this, and the service reads that as the pilot.
    site.wait(lambda: samples(get("/metrics").text, "slurm_poll_age_seconds", username="pilot"), "a poll's age")
    assert unit("NRestarts") == "0"
    assert site.pgrep("-u", "nobody", "-P", unit("MainPID")), "the web process"
    change_through_the_api()

    site.run("systemctl", "kill", "--kill-whom=main", "--signal=KILL", "blahp-py")
    site.wait(lambda: unit("NRestarts") == "1", "systemd to start the service again")
    guests.raise_flag("go")
    assert condor.collect(pilot)["ExitCode"] == 3
    assert [(pilot.folder / name).read_text() for name in ("out", "result")] == [f"{guests.NODE}\n", "made\n"]
    await_running_cores(0)
    site.wait(lambda: get("/health").status == 200, "the service to be healthy")

    site.run("systemctl", "stop", "blahp-py")
    assert (unit("ActiveState"), unit("Result")) == ("inactive", "success")
    assert "Traceback" not in site.run("journalctl", "--unit=blahp-py").stdout
