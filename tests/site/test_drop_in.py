"""A blahpd site switches by one line, and can switch back."""

import re
import stat
from pathlib import Path

import pytest

from tests.support import ads, condor, faults, site, slurm
from tests.support.gridmanager import IDLE, REMOVED, RUNNING, Gahp

UNTIL_GO = "until [[ -e /tmp/go ]]; do sleep 0.1; done"


@pytest.mark.both_suites
@pytest.mark.site("dbd", "slurm")
def test_jobs_in_flight_survive_a_switch_either_way():
    commands = (site.STOCK_GAHP, site.GAHP)
    jobs = {}
    for command in commands:
        with Gahp(command) as gahp:
            ad = ads.job_ad(f"{UNTIL_GO}; echo made >result; exit 5", TransferOutput="result")
            jobs[command] = (ad, gahp.submit(ad), gahp.submit(ads.job_ad(Queue="parked")))
    site.write("/tmp/go", "")
    for command, (ad, ending, parked) in zip(reversed(commands), jobs.values(), strict=True):
        slurm.accounting(ending, "State")
        with Gahp(command) as successor:
            assert (successor.final_status(ending)["ExitCode"], ads.output(ad, "result")) == (5, "made\n")
            assert successor.status(parked)["JobStatus"] == IDLE
            successor.cancel(parked)
        assert slurm.field(parked, "State") == "CANCELLED"


@pytest.mark.both_suites
@pytest.mark.site("slurm", "beta")
def test_the_same_job_number_on_two_clusters(gahp):
    here, there = (gahp.submit(ads.job_ad("sleep 600", Queue=queue)) for queue in ("parked", "hpc@beta"))
    assert there == f"{here}@beta"
    assert gahp.await_status(there, RUNNING)["WorkerNode"].startswith("m")
    gahp.cancel(there)
    assert (gahp.final_status(there)["JobStatus"], gahp.status(here)["JobStatus"]) == (REMOVED, IDLE)
    assert (slurm.field(there, "State"), slurm.field(here, "State")) == ("CANCELLED", "PENDING")
    assert gahp.run(ads.job_ad("exit 3", Queue="hpc@beta"))["ExitCode"] == 3
    assert "No cluster 'gamma'" in gahp.refusal(ads.job_ad(Queue="hpc@gamma"))


@pytest.mark.both_suites
@pytest.mark.site("slurm", "condor")
def test_another_batch_system_is_refused_with_the_way_to_keep_blahpd():
    condor.configure(f"BATCH_GAHP = {site.GAHP}", f"PBS_GAHP = {site.GAHP}")
    job = condor.submit_to_grid("true", "grid_resource = batch pbs")
    assert re.search("only Slurm, not pbs.*SLURM_GAHP", condor.await_status(job, condor.HELD)["HoldReason"])


def test_a_refreshed_proxy_reaches_only_its_job(gahp):
    def reader(**attributes):
        script = f'{UNTIL_GO}; cat "$X509_USER_PROXY"; stat -c " %a" "$X509_USER_PROXY"'
        return (ad := ads.job_ad(script, **attributes)), gahp.submit(ad)

    shared = site.write("/home/pilot/x509up", "old", "pilot", 0o600)
    spooled = site.write("/home/pilot/spool/x509up", "old", "pilot", 0o600)
    jobs = [reader(x509userproxy=str(shared)) for _ in range(3)] + [reader(x509userproxy="x509up", folder="spool")]
    for _, job in jobs:
        slurm.await_state(job, "RUNNING")
    for proxy in shared, spooled:
        proxy.write_text("renewed")
    other = site.write("/home/pilot/other", "other", "pilot", 0o644)
    for (_, job), proxy in zip(jobs[1:], (shared, other, spooled), strict=True):
        assert gahp.call("BLAH_JOB_REFRESH_PROXY", job, str(proxy))[0] == "0"
    assert "No such file" in gahp.call("BLAH_JOB_REFRESH_PROXY", jobs[0][1], "/no/such/proxy")[1]
    site.write("/tmp/go", "")

    assert [gahp.final_status(job)["ExitCode"] for _, job in jobs] == [0] * 4
    assert [ads.output(ad) for ad, _ in jobs] == [f"{text} 600\n" for text in ("old", "renewed", "other", "renewed")]
    assert (shared.read_text(), spooled.read_text()) == ("renewed", "renewed")
    assert gahp.call("BLAH_JOB_REFRESH_PROXY", jobs[0][1], str(shared))[0] == "0"
    assert not any(faults.leftovers(ad) for ad, _ in jobs)


@pytest.mark.site("slurm", "syslog")
def test_a_submission_is_mapped_in_the_ledger_syslog_slurm_and_apels_log():
    logs = site.make_folder("/var/log/apel")
    logs.chmod(0o1777)
    site.sh(
        f"printf '%s\\n' BLAHPD_ACCOUNTING_INFO_LOG={logs}/blahp.log blah_accounting_log_umask=0 >>/etc/blah.config"
    )
    subject = '/DC=org/CN=Robot, "pilots"'
    identity = {"x509UserProxySubject": subject, "VirtualOrganisation": "atlas", "Environment": "TOKEN=s3cret"}
    identity["x509UserProxyFQAN"] = f"{subject.replace(',', '&comma;')},/atlas/Role=pilot,/atlas/Role=NULL"
    jobs = []
    for cluster, user in enumerate(("pilot", "pilot2"), 41):
        with Gahp(user=user) as gahp:
            directory = ads.job_directory(cluster, 7)
            jobs.append(gahp.submit(ads.job_ad(user=user, folder="a b", JobDirectory=directory, **identity)))

    [row] = faults.ledger_rows("SELECT * FROM attempts JOIN submissions USING (tag)")
    assert (row["condor_id"], row["slurm_id"], row["gahp_id"], row["vo"]) == ("41.7", "1", jobs[0], "atlas")
    assert slurm.field(jobs[0], "Name") == row["tag"]
    assert (row["tag"][:5], slurm.field(jobs[0], "Comment")) == ("41.7_", "condor=41.7 vo=atlas")
    [line] = site.wait(lambda: site.syslog("condor_id=41.7"), "the mapping in syslog")
    assert "slurm_id=1 cluster=alpha user=pilot " in line
    assert line.endswith(f'run_folder="{row["run_folder"]}"')

    [log] = logs.iterdir()
    assert (bool(re.fullmatch(r"blahp\.log-\d{8}", log.name)), stat.S_IMODE(log.stat().st_mode)) == (True, 0o666)
    first, second = Path(log).read_text().splitlines()
    assert re.fullmatch(
        r'"timestamp=\d{4}-\d\d-\d\d \d\d:\d\d:\d\d" "userDN=/DC=org/CN=Robot, \'pilots\'" '
        r'"userFQAN=/atlas/Role=pilot" "userFQAN=/atlas/Role=NULL" "ceID=gateway:2119/blah-slurm-backfill" '
        r'"jobID=41.7" "lrmsID=1" "localUser=\d+"',
        first,
    )
    assert '"lrmsID=2"' in second
