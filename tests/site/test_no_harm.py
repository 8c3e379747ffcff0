"""Ordinary accidents on the real daemons. None may cost a healthy job. The simulator has their orderings."""

import contextlib
import pwd
import shutil
from pathlib import Path

import pytest

from tests.support import ads, condor, faults, site, slurm
from tests.support.gridmanager import IDLE, REMOVED, RUNNING, Gahp

EVERY_SLURM = pytest.mark.suites("bookworm", "trixie", "forky")


@contextlib.contextmanager
def name_unknown(user):
    """As while LDAP is away."""
    passwd = Path("/etc/passwd")
    accounts = passwd.read_text()
    passwd.write_text("".join(line for line in accounts.splitlines(keepends=True) if not line.startswith(f"{user}:")))
    try:
        yield
    finally:
        passwd.write_text(accounts)


def await_look_at_the_schedd(action):
    query = "SELECT reason FROM decisions WHERE policy = 'orphans' AND action = ?"
    return site.wait(lambda: faults.LEDGER.exists() and faults.ledger_rows(query, action), "the GAHP's verdict")


def stop_condor():
    site.stop("condor")
    site.wait(lambda: not site.pgrep("-f", "^condor_gridmanager|blahp-py-gahp"), "the GAHP to end")


@EVERY_SLURM
def test_a_user_whose_name_does_not_resolve_keeps_its_jobs():
    ad = ads.job_ad("sleep 600")
    with Gahp() as gahp:
        job = gahp.submit(ad)
        gahp.await_status(job, RUNNING)
        with name_unknown("pilot"):
            gahp.call("BLAH_JOB_RESUME", job)  # which waits for a new listing
            assert gahp.status(job)["JobStatus"] == RUNNING
        assert faults.leftovers(ad)
        gahp.cancel(job)
        assert gahp.final_status(job)["JobStatus"] == REMOVED
    assert slurm.field(job, "State") == "CANCELLED"


def test_a_gahp_that_starts_while_its_users_name_does_not_resolve_waits_for_it():
    uid = str(pwd.getpwnam("pilot").pw_uid)
    as_pilot = ["setpriv", "--reuid", uid, "--regid", uid, "--clear-groups", site.GAHP]
    with contextlib.ExitStack() as stack:
        with name_unknown("pilot"):
            gahp = stack.enter_context(Gahp(as_pilot, user=None))
            number = gahp.send("BLAH_PING", "slurm")
            assert gahp.ask("RESULTS") == ["S", "0"]
        assert [result[:2] for result in gahp.results()] == [[number, "0"]]


@EVERY_SLURM
def test_a_listing_that_is_empty_by_mistake_ends_no_job():
    faults.wrap_command("squeue", '[[ -e /tmp/mute && $* == *--me* ]] || exec /usr/bin/squeue "$@"')
    with Gahp() as gahp:
        running, parked = gahp.submit(ads.job_ad("sleep 600")), gahp.submit(ads.job_ad(Queue="parked"))
        gahp.await_status(running, RUNNING)
    site.write("/tmp/mute", "")
    with Gahp() as gahp:
        assert (gahp.status(running)["JobStatus"], gahp.status(parked)["JobStatus"]) == (RUNNING, IDLE)
        gahp.cancel(running)
        assert gahp.final_status(running)["JobStatus"] == REMOVED
    assert (slurm.field(running, "State"), slurm.field(parked, "State")) == ("CANCELLED", "PENDING")


@EVERY_SLURM
def test_a_cancel_spares_the_job_that_has_the_number_now(gahp):
    old = gahp.submit(ads.job_ad(Queue="parked"))
    assert gahp.status(old)["JobStatus"] == IDLE
    site.stop("slurmctld")
    site.sh("rm -r /var/spool/slurmctld/*")
    site.start("slurmctld")
    assert slurm.sbatch("true", "-p", "parked", user="pilot") == slurm.job_id(old)
    gahp.cancel(old)
    assert gahp.final_status(old)["JobStatus"] == REMOVED
    assert slurm.field(old, "State") == "PENDING"


@pytest.mark.both_suites
@pytest.mark.site("dbd", "slurm", "condor")
def test_neither_a_lost_ledger_nor_an_empty_spool_makes_orphans():
    faults.configure("[pools.grid]", 'targets = ["parked@alpha"]')
    jobs = [condor.submit_to_grid("true", "batch_queue = grid") for _ in range(3)]
    ids = [condor.gahp_id(job) for job in jobs]
    stop_condor()
    faults.delete_ledger()
    site.start("condor")
    named = "SELECT tag FROM attempts WHERE named_at NOTNULL AND job_key != ''"
    site.wait(lambda: faults.LEDGER.exists() and len(faults.ledger_rows(named)) == 3, "the jobs to be found again")

    stop_condor()
    site.sh("cd /var/spool/condor && rm -rf job_queue.log* history* [0-9]*")
    site.start("condor")
    newcomer = condor.gahp_id(condor.submit_to_grid("true", "batch_queue = parked"))
    [verdict] = await_look_at_the_schedd("left")
    assert verdict["reason"].startswith("3 jobs")
    stop_condor()  # The last round waits out no grace.
    assert set(slurm.jobs("pending")) == {slurm.job_id(each) for each in (*ids, newcomer)}


@pytest.mark.site("slurm", "beta")
def test_two_ces_of_one_user_leave_each_others_jobs_alone():
    on_beta = {"SLURM_CONF": "/etc/slurm/beta.conf"}
    with Gahp(**on_beta) as gahp:
        ad = ads.job_ad("until [[ -e ~/go ]]; do sleep 0.2; done; exit 4")
        job = gahp.submit(ad)
        gahp.await_status(job, RUNNING)
    with Gahp() as other:
        other.call("BLAH_PING", "slurm")
        assert other.run(ads.job_ad("sleep 12"))["ExitCode"] == 0
    site.write("/home/pilot/go", "")
    with Gahp(**on_beta) as gahp:
        assert gahp.final_status(job)["ExitCode"] == 4


@pytest.mark.site("slurm", "condor", "syslog")
def test_the_folders_of_lost_jobs_leave_staging_dir():
    staging = site.make_folder("/srv/staging")
    staging.chmod(0o1777)
    faults.configure(f'staging_dir = "{staging}"')
    slurm.configure("MinJobAge=2")
    lost = condor.submit_to_grid("until [[ -e ~/go ]]; do sleep 0.2; done")
    condor.await_status(lost, condor.RUNNING)
    waiting = condor.submit_to_grid("true", "batch_queue = parked")
    condor.gahp_id(waiting)
    stop_condor()
    site.write("/home/pilot/go", "")
    site.wait(lambda: len(slurm.jobs()) == 1, "Slurm to forget the job", 150)
    shutil.rmtree(faults.LEDGER.parent)
    condor.configure("GRIDMANAGER = /bin/false")
    site.start("condor")
    site.sh(f"condor_rm {lost}; condor_rm -forcex {lost}")
    stop_condor()
    condor.configure("GRIDMANAGER = $(SBIN)/condor_gridmanager")
    site.start("condor")
    site.wait(lambda: len(list(staging.glob("pilot/.blahp-*"))) == 1, "the lost job's folder to go", 150)
    assert site.syslog(f"the schedd has job {lost} as removed")
    assert (len(slurm.jobs("pending")), condor.ad(waiting)["JobStatus"]) == (1, condor.IDLE)
