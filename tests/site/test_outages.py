"""Slurm or a file system stops answering."""

import re
import signal
import time

import pytest

from tests.support import ads, faults, site, slurm
from tests.support.gridmanager import IDLE, REMOVED, RUNNING, Gahp, ad_text


def await_result(gahp, number):
    """The result of a request made with `send`."""
    [result] = gahp.results()
    assert result[0] == number
    return result[1:]


def requests_from_pilot():
    counted = re.search(r"^\s*pilot\s.*?count:(\d+)", site.sh("sdiag"), re.MULTILINE)
    return int(counted[1])


@pytest.mark.both_suites
def test_with_the_controller_down_states_stay_and_requests_are_kept():
    slurm.configure("MessageTimeout=2")
    with Gahp() as gahp:
        running, parked = gahp.submit(ads.job_ad("sleep 600")), gahp.submit(ads.job_ad(Queue="parked"))
        gahp.await_status(running, RUNNING)
    site.stop("slurmctld")

    with Gahp() as gahp:
        assert (gahp.status(running)["JobStatus"], gahp.status(parked)["JobStatus"]) == (RUNNING, IDLE)
        assert gahp.status("slurm/20260101/77")["JobStatus"] == 0
        code, message = gahp.call("BLAH_PING", "slurm")
        assert (code, "Unable to contact" in message) == ("1", True)
        gahp.cancel(parked)
        gahp.crash()

    with Gahp() as gahp:
        submission = gahp.send("BLAH_JOB_SUBMIT", ad_text(ads.job_ad(Queue="parked")))
        time.sleep(4)
        site.start("slurmctld")
        code, _, new = await_result(gahp, submission)
        assert code == "0"
        slurm.await_state(parked, "CANCELLED")
        assert gahp.final_status(parked)["JobStatus"] == REMOVED
    assert slurm.jobs("pending,running") == [slurm.job_id(running), slurm.job_id(new)]


@pytest.mark.both_suites
def test_a_frozen_controller_loses_answers_but_no_job_is_doubled():
    slurm.configure("MessageTimeout=2")
    with Gahp() as gahp:
        gahp.call("BLAH_PING", "slurm")  # by when the ledger has its tables
        site.send_signal("slurmctld", signal.SIGSTOP)
        numbers = {gahp.send("BLAH_JOB_SUBMIT", ad_text(ads.job_ad(Queue="parked"))) for _ in range(5)}
        calls = "SELECT * FROM slurm_calls WHERE operation = 'jobs' AND errors > 0"
        site.wait(lambda: gahp.ask("VERSION") and faults.ledger_rows(calls), "time-outs")
        site.send_signal("slurmctld", signal.SIGCONT)
        results = []
        while len(results) < len(numbers):
            results += gahp.results()
        assert [code for _, code, _, _ in results] == ["0"] * 5
        ids = sorted((slurm.job_id(job) for *_, job in results), key=int)
        site.wait(lambda: slurm.jobs("pending") == ids, "Slurm to hold those five jobs alone")


@pytest.mark.both_suites
@pytest.mark.site("dbd", "slurm")
def test_a_submit_limit_and_a_full_queue_are_sat_out():
    site.sh("sacctmgr -i add account grid; sacctmgr -i add user pilot account=grid MaxSubmitJobs=1")
    site.sh("sacctmgr -i add user hpc account=grid")
    slurm.configure("AccountingStorageEnforce=associations,limits", "MaxJobCount=5", "MinJobAge=2", without="MaxJobC")
    with Gahp() as gahp:
        first = gahp.submit(ads.job_ad(Queue="parked"))
        second = gahp.send("BLAH_JOB_SUBMIT", ad_text(ads.job_ad(Queue="parked")))
        refusals = "SELECT * FROM slurm_calls WHERE operation = 'submit' AND errors > 1"
        site.wait(lambda: faults.ledger_rows(refusals), "Slurm to refuse twice")
        site.sh("sacctmgr -i modify user pilot set MaxSubmitJobs=-1")
        assert await_result(gahp, second)[0] == "0"

        # Releases differ by one in how many jobs MaxJobCount lets in.
        flood = "timeout 5 sbatch --parsable -p parked -o /dev/null --wrap true"
        owners = site.sh(f"while {flood}; do :; done", "hpc").split()
        third = gahp.send("BLAH_JOB_SUBMIT", ad_text(ads.job_ad(Queue="parked")))
        site.wait(lambda: site.processes("pilot", "sbatch"), "sbatch to wait for room")
        assert gahp.status(first)["JobStatus"] == IDLE
        site.run("scancel", *owners)
        assert await_result(gahp, third)[0] == "0"
    assert len(slurm.jobs("pending")) == 3


def test_a_refusal_quotes_slurm_and_leaves_nothing(gahp):
    ad = ads.job_ad(Queue="nosuch")
    assert re.search("Slurm refused the job.*Invalid partition name.*release the job", gahp.refusal(ad))
    assert "/no/such/folder" in gahp.refusal(ads.submit_ad(Iwd="/no/such/folder"))
    site.wait(lambda: not faults.leftovers(ad), "the attempt's folder to go")
    faults.configure('slurm_binpath = "/opt/elsewhere"')
    assert "/opt/elsewhere/sbatch cannot be run" in gahp.refusal(ads.job_ad())


def test_status_costs_slurm_the_same_for_any_number_of_jobs(gahp):
    submissions = [("BLAH_JOB_SUBMIT", ad_text(ads.submit_ad(Queue="parked"))) for _ in range(100)]
    jobs = [result[2] for _, result in gahp.stream(submissions)]
    before, began = requests_from_pilot(), time.monotonic()
    assert {result[2] for _, result in gahp.stream(("BLAH_JOB_STATUS", job) for job in jobs * 3)} == {str(IDLE)}
    assert before >= len(jobs), "Slurm counts our requests"
    # A listing is two requests. The node guard makes one of its own after a burst of submissions.
    assert requests_from_pilot() - before <= 2 * (2 + (time.monotonic() - began) // 60)


def test_removing_all_jobs_of_a_hung_file_system_holds_up_no_submission(gahp):
    iwd = str(site.make_folder("/home/pilot/nfs/jobs", "pilot"))
    submissions = [("BLAH_JOB_SUBMIT", ad_text(ads.submit_ad(Queue="parked", Iwd=iwd))) for _ in range(210)]
    cancels = [("BLAH_JOB_CANCEL", result[2]) for _, result in gahp.stream(submissions)]
    with faults.hung_file_system("/home/pilot/nfs"):
        assert {result[0] for _, result in gahp.stream(cancels, window=len(cancels))} == {"0"}
        healthy = gahp.submit(ads.job_ad(Queue="parked"))
    assert slurm.jobs("pending") == [slurm.job_id(healthy)]


def test_a_hung_file_system_holds_up_only_its_own_jobs(gahp):
    stuck_ad, late_ad = (ads.job_ad("sleep 600", folder=f"nfs/{name}") for name in ("stuck", "late"))
    stuck = gahp.submit(stuck_ad)
    gahp.await_status(stuck, RUNNING)
    with faults.hung_file_system("/home/pilot/nfs"):
        time.sleep(0.5)
        assert gahp.status(stuck)["JobStatus"] == RUNNING
        gahp.cancel(stuck)
        assert gahp.run(ads.job_ad("exit 4"))["ExitCode"] == 4
        other = Gahp()
        other.send("BLAH_JOB_SUBMIT", ad_text(late_ad))
        assert other.ask("RESULTS") == ["S", "0"]
        assert other.run(ads.job_ad("exit 5"))["ExitCode"] == 5
    other.close()
    assert gahp.final_status(stuck)["JobStatus"] == REMOVED
    assert slurm.jobs("pending,running") == []
