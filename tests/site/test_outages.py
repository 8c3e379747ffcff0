"""Slurm or a file system stops answering."""

import re
import signal
import time
from pathlib import Path

import pytest

from tests.support import ads, condor, faults, site, slurm, transports
from tests.support.gridmanager import IDLE, REMOVED, RUNNING, STDERR_LOG, Gahp, ad_text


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


def limit_submissions(count):
    site.sh("sacctmgr -i add account grid; sacctmgr -i add user hpc account=grid")
    site.sh(f"sacctmgr -i add user pilot account=grid MaxSubmitJobs={count}")


@pytest.mark.both_suites
@pytest.mark.site("dbd", "slurm")
def test_a_submit_limit_and_a_full_queue_are_sat_out():
    limit_submissions(1)
    slurm.configure("AccountingStorageEnforce=associations,limits", "MaxJobCount=5", "MinJobAge=2", without="MaxJobC")

    def refusals():
        return sum(row["errors"] for row in faults.ledger_rows("SELECT * FROM slurm_calls WHERE operation = 'submit'"))

    with Gahp() as gahp:
        first = gahp.submit(ads.job_ad(Queue="parked"))
        second = gahp.send("BLAH_JOB_SUBMIT", ad_text(ads.job_ad(Queue="parked")))
        site.wait(lambda: refusals() > 1, "Slurm to refuse twice")
        site.sh("sacctmgr -i modify user pilot set MaxSubmitJobs=-1")
        assert slurm.field(await_result(gahp, second)[2], "State") == "PENDING"

        # Releases differ by one in how many jobs MaxJobCount lets in.
        flood = "timeout 5 sbatch --parsable -p parked -o /dev/null --wrap true"
        owners, before = site.sh(f"while {flood}; do :; done", "hpc").split(), refusals()
        third = gahp.send("BLAH_JOB_SUBMIT", ad_text(ads.job_ad(Queue="parked")))
        site.wait(lambda: refusals() > before, "sbatch to be stopped, where it would wait for room")
        assert gahp.status(first)["JobStatus"] == IDLE
        site.run("scancel", *owners)
        assert await_result(gahp, third)[0] == "0"
    site.wait(lambda: len(slurm.jobs("pending")) == 3, "the three jobs")


@pytest.mark.site("dbd", "slurm")
def test_a_submit_limit_is_told_from_a_refusal_on_the_other_transports():
    limit_submissions(0)
    slurm.configure("AccountingStorageEnforce=associations,limits")
    for transport in ["slurmrestd", *["pyslurm"] * transports.has_pyslurm()]:
        transports.choose(transport)
        assert transports.attempt()[0] == "QueueFull"


@pytest.mark.both_suites
@pytest.mark.site("dbd", "slurm", "condor", timeout=500)
def test_at_a_submit_limit_no_job_is_held_and_a_removal_gets_through():
    limit_submissions(1)
    slurm.configure("AccountingStorageEnforce=associations,limits")
    running = condor.submit_to_grid("sleep 600")
    in_slurm = condor.gahp_id(running)
    parked = "universe = grid\ngrid_resource = batch slurm\nbatch_queue = parked\nexecutable = /bin/true\nqueue 70"
    cluster = site.run("condor_submit", "-terse", user="pilot", cwd="/home/pilot", input=parked).stdout.partition(".")[
        0
    ]
    has_id = f'ClusterId == {cluster} && regexp(" slurm/", GridJobId)'
    site.wait(lambda: len(condor.queue(has_id)) >= 60, "all but ten jobs to have an id")

    site.run("condor_rm", running, f"{cluster}.69")
    slurm.await_state(in_slurm, "CANCELLED")
    for process in condor.gridmanager_and_gahp():
        site.run("kill", "-KILL", process, check=False)
    site.wait(lambda: len(condor.queue(has_id)) >= 59 and slurm.jobs("pending"), "one job to take the free place")
    site.sh("sacctmgr -i modify user pilot set MaxSubmitJobs=-1")
    site.wait(lambda: len(slurm.jobs("pending")) == len(condor.queue(has_id)) == 69, "all jobs to reach Slurm", 200)
    assert {job["JobStatus"] for job in condor.queue()} == {condor.IDLE}
    assert len(set(site.sh("squeue -ah -t pending -o %j").split())) == 69

    site.run("condor_rm", cluster)
    site.wait(lambda: not slurm.jobs("pending") and not condor.queue(), "the jobs to go")


def test_submissions_go_on_after_a_time_in_which_no_thread_can_start(gahp):
    gahp.call("BLAH_PING", "slurm")
    site.run("prlimit", f"--pid={gahp.process.pid}", "--nproc=1:", user="pilot")
    numbers = {gahp.send("BLAH_JOB_SUBMIT", ad_text(ads.job_ad(Queue="parked"))) for _ in range(5)}
    site.wait(lambda: "no thread can be started" in Path(STDERR_LOG).read_text(), "the limit to bite")
    site.run("prlimit", f"--pid={gahp.process.pid}", "--nproc=5000:", user="pilot")
    results = []
    while len(results) < len(numbers):
        results += gahp.results()
    assert [code for _, code, _, _ in results] == ["0"] * 5
    assert gahp.run(ads.job_ad("exit 3"))["ExitCode"] == 3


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
