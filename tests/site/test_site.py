"""The site itself: what every other test takes for granted."""

import signal

import pytest

from tests.support import ads, site, slurm
from tests.support.gridmanager import Gahp
from tests.support.site_plugin import CANNOT_BOOT, CHECKOUT


@pytest.mark.site(shared=True)
def test_the_site_has_no_way_out():
    assert [line.split()[1] for line in site.sh("ip -o address").splitlines() if " lo " not in line] == []


@pytest.mark.site(shared=True)
def test_grid_users_run_the_checkouts_source():
    found = site.sh("python -c 'import blahp_py; print(blahp_py.__file__)'", user="pilot2")
    assert found == "/opt/blahp-py/blahp_py/__init__.py"


@pytest.mark.both_suites
@pytest.mark.site("slurm", "beta", "syslog")
def test_two_clusters_account_for_jobs_across_restarts(suite):
    assert suite in site.sh("cat /etc/apt/sources.list* /etc/apt/sources.list.d/*", check=False)
    site.send_signal("slurmctld", signal.SIGKILL)
    site.restart("slurmdbd", "slurmd-n1")
    site.start("slurmctld")
    first, second = slurm.sbatch("exit 3", "-w", "n1"), slurm.sbatch("logger from beta", "-M", "beta")
    assert slurm.accounting(first, "Cluster", "ExitCode") == {"Cluster": "alpha", "ExitCode": "3:0"}
    assert slurm.accounting(second, "Cluster", "State") == {"Cluster": "beta", "State": "COMPLETED"}
    site.wait(lambda: site.syslog("from beta"), "the job's line in syslog")


@pytest.mark.both_suites
@pytest.mark.site("slurm", "dbd")
def test_stock_blahpd_is_there_to_compare_with():
    slurm.configure("JobRequeue=0")
    ad = ads.job_ad("cat input; exit 3", files={"input": "text\n"}, TransferInput="input")
    with Gahp(site.STOCK_GAHP) as stock:
        job = stock.submit(ad)
        slurm.await_end(job)
        assert stock.final_status(job)["ExitCode"] == 3
    assert (ads.output(ad), slurm.field(job, "Requeue")) == ("text\n", "0")


@pytest.mark.site("slurm", stock_timers=True)
def test_stock_timers_are_the_defaults():
    shown = site.sh("scontrol show config; scontrol show partition backfill").split()
    settings = " ".join(shown).replace(" = ", "=").split()
    assert {"KillWait=30", "MaxJobCount=10000", "SchedulerParameters=(null)", "GraceTime=300"} <= set(settings)
    assert site.sh("condor_config_val PERIODIC_EXPR_INTERVAL") == "60"


@pytest.mark.suites("forky")
@pytest.mark.site
def test_guests_that_cannot_boot_say_why():
    site.write("/usr/local/bin/linux.uml", "#!/bin/sh\necho seccomp is refused\nexit 1\n", mode=0o755)
    done = site.run(CHECKOUT / "container/guests", "true", check=False)
    assert done.returncode == CANNOT_BOOT, done.stderr
    assert done.stderr.splitlines()[-1].startswith("The guests cannot boot here: ")
