"""`blahp-py serve` under the real condor_master, on a real PostgreSQL, while a real job runs."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import condor, postgresql, site
from tests.support.portal import SHIPPED, request, samples

PORT = 8618
RELEASE = Path("/tmp/release")


def get(path):
    return site.wait(lambda: request(PORT, path), "the service to listen")


def await_health(status):
    site.wait(lambda: get("/health").status == status, f"/health to answer {status}")


def await_metric(name, value, **labels):
    site.wait(lambda: sum(samples(get("/metrics").text, name, **labels)) == value, f"{name} {labels} to be {value}")


def await_page(path, *parts):
    try:
        site.wait(lambda: all(map(get(path).text.__contains__, parts)), f"{path} to show {parts}")
    except AssertionError as error:
        error.add_note(get(path).text)
        raise


def service():
    """Its process id, in a list."""
    return site.pgrep("-P", site.sh("site pid condor"), "-f", "serve --syslog")


def await_log(words):
    site.wait(lambda: any(words in line for line in site.syslog("blahp-py-serve")), f"'{words}' in syslog")


@pytest.mark.site("syslog", "slurm", timeout=600)
def test_the_master_runs_a_service_that_follows_a_job_through_outages():
    with postgresql.Server("/tmp/postgresql") as database:
        url = database.url().render_as_string(hide_password=False)
        site.write("/etc/blahp-py/archive.url", url, mode=0o600)
        shutil.copy(SHIPPED / "90-blahp-py-serve.conf", "/etc/condor/config.d")
        site.start("condor")
        pilot = condor.submit(f"until [[ -e {RELEASE} ]]; do sleep 0.5; done", "request_cpus = 2", spool=False)
        await_health(200)
        started = service()
        await_metric("cores", 2, state="running")
        site.wait(lambda: samples(get("/metrics").text, "slurm_poll_age_seconds", username="pilot"), "a poll's age")
        gahp_id = condor.gahp_id(condor.routed_id(pilot))
        await_page(f"/job?id={gahp_id}", f"<h1>Job {pilot} ", f"CE job {pilot} <strong>running", "#SBATCH")

        site.run("condor_reconfig")
        database.stop()
        await_health(503)
        assert samples(get("/metrics").text, "archive_up") == [0]
        assert (get("/").status, "Jobs run on without it" in get("/").text) == (503, True)
        RELEASE.touch()
        condor.await_history(pilot)
        site.run("condor_off", "-fast", "-schedd")
        site.wait(lambda: not condor.is_running("schedd"), "the schedd to stop")

        database.start()
        await_health(200)
        await_metric("attempts_succeeded_total", 1)
        await_metric("jobs", 0)
        assert samples(get("/metrics").text, "slurm_call_seconds_count", operation="submit") == [1]
        await_page(f"/job?id={pilot}", f"CE job {pilot} <strong>completed")
        assert service() == started
        await_log("the archive works again")

        site.run("condor_off", "-daemon", "BLAHP_PY_SERVE")
        await_log("stopping on SIGTERM")
        site.wait(lambda: not service(), "the service to stop")
        site.run("condor_on", "-daemon", "BLAHP_PY_SERVE")
        await_metric("attempts_succeeded_total", 1)
        os.kill(int(site.sh("site pid condor")), signal.SIGQUIT)
        await_log("stopping on SIGQUIT")
        master_log = Path("/var/log/condor/MasterLog")
        site.wait(lambda: master_log.read_text().count("The BLAHP_PY_SERVE (pid") == 2, "the master to see it stop")
        ends = [line for line in master_log.read_text().splitlines() if "The BLAHP_PY_SERVE (pid" in line]
        assert all(line.endswith("exited with status 0") for line in ends)
    assert not [line for line in site.syslog("blahp-py-serve") if postgresql.PASSWORD in line or "Traceback" in line]
