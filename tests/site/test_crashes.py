"""No death of a GAHP duplicates or strands a job."""

import contextlib
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest

from tests.support import ads, condor, faults, site, slurm
from tests.support.gridmanager import IDLE, Gahp, ad_text

TRACED = "echo $SLURM_JOB_ID >>~/{}.trace"


def runs(name):
    trace = Path(f"/home/pilot/{name}.trace")
    return trace.read_text().split() if trace.exists() else []


def kill(processes):
    """The death of one may end the next first."""
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


def test_a_kill_at_any_instant_runs_each_payload_once():
    chance, jobs = random.Random(1), {}
    for round_ in range(6):
        batch = {f"{round_}-{n}": ads.job_ad(TRACED.format(f"{round_}-{n}")) for n in range(6)}
        doomed = Gahp()
        doomed.call("BLAH_PING", "slurm")
        for ad in batch.values():
            doomed.send("BLAH_JOB_SUBMIT", ad_text(ad))
        time.sleep(chance.uniform(0, 0.25))
        doomed.crash(with_children=round_ % 2 == 0)
        jobs |= batch

    with Gahp() as gahp:
        names = {ad_text(ad): name for name, ad in jobs.items()}
        ids = {names[request[1]]: result[2] for request, result in gahp.stream(("BLAH_JOB_SUBMIT", t) for t in names)}
        assert {gahp.final_status(job)["ExitCode"] for job in ids.values()} == {0}
        site.wait(lambda: not any(map(faults.leftovers, jobs.values())), "every attempt's folder to go")
    assert {name: runs(name) for name in jobs} == {name: [slurm.job_id(job)] for name, job in ids.items()}


def test_an_sbatch_that_outlives_its_gahp_runs_nothing_and_is_cancelled():
    late = "[[ -e /tmp/go ]] || { touch /tmp/waits-$$; until [[ -e /tmp/land ]]; do sleep 0.1; done; }"
    faults.wrap_command("sbatch", f'{late}\nexec /usr/bin/sbatch "$@"')
    runnable, parked, doomed = ads.job_ad(TRACED.format("late")), ads.job_ad(Queue="parked"), Gahp()
    for ad in runnable, parked:
        doomed.send("BLAH_JOB_SUBMIT", ad_text(ad))
    site.wait(lambda: len(list(Path("/tmp").glob("waits-*"))) == 2, "both sbatch commands to start")
    doomed.crash(with_children=False)
    site.write("/tmp/go", "")

    with Gahp() as gahp:
        ran, waits = gahp.submit(runnable), gahp.submit(parked)
        site.write("/tmp/land", "")
        site.wait(lambda: len(slurm.jobs()) == 4, "the late jobs to land")
        site.wait(lambda: slurm.jobs("pending,running") == [slurm.job_id(waits)], "the strays to go")
        assert gahp.final_status(ran)["ExitCode"] == 0
    assert runs("late") == [slurm.job_id(ran)]


def test_a_wrapper_that_submits_twice_runs_the_payload_once():
    sbatch = '/usr/bin/sbatch "$@" <<<"$script"'
    faults.wrap_command("sbatch", f"script=$(cat); {sbatch} >/dev/null; sleep 2; {sbatch}")
    with Gahp() as gahp:
        assert gahp.run(ads.job_ad(TRACED.format("twice") + "; sleep 4; exit 8"))["ExitCode"] == 8
    assert (len(slurm.jobs()), len(runs("twice"))) == (2, 1)


def test_a_repeated_submission_adopts_until_the_job_is_cancelled(gahp):
    ad = ads.job_ad(Queue="parked")
    first = gahp.submit(ad)
    assert gahp.submit(ad) == first
    assert gahp.status(first)["JobStatus"] == IDLE
    assert gahp.submit(ad) == first, "as from a schedd that was restored from a backup"
    assert gahp.submit({**ad, "Arguments": "another job with a forged JobDirectory"}) != first
    gahp.cancel(first)
    released = gahp.submit(ad)
    assert released != first
    assert slurm.field(released, "State") == "PENDING"


def test_two_gahps_at_once_share_their_jobs():
    batch = [ads.job_ad(TRACED.format(n) + "; exit 2") for n in range(12)]
    with Gahp() as one, Gahp() as two:
        numbers = [[gahp.send("BLAH_JOB_SUBMIT", ad_text(ad)) for gahp in (one, two)] for ad in batch]
        results = [{}, {}]
        for gahp, found in zip((one, two), results, strict=True):
            while len(found) < len(batch):
                found |= {number: job for number, _, _, job in gahp.results()}
        for first, second in numbers:
            assert results[0][first] == results[1][second]
            assert [gahp.final_status(results[0][first])["ExitCode"] for gahp in (one, two)] == [2, 2]
    assert [len(runs(n)) for n in range(12)] == [1] * 12


def test_without_a_schedd_only_an_undelivered_job_is_an_orphan():
    doomed = Gahp()
    known = doomed.submit(ads.job_ad(Queue="parked"))
    doomed.send("BLAH_JOB_SUBMIT", ad_text(ads.job_ad(Queue="parked")))
    site.wait(lambda: len(slurm.jobs()) == 2, "the second job")
    with Gahp() as beside:
        beside.call("BLAH_PING", "slurm")
    assert len(slurm.jobs("pending")) == 2, "a living GAHP's job was cancelled"
    doomed.crash()
    with Gahp() as successor:
        successor.call("BLAH_PING", "slurm")
        site.wait(lambda: slurm.jobs("pending") == [slurm.job_id(known)], "the orphan to be cancelled", 150)
        assert successor.status(known)["JobStatus"] == IDLE


@pytest.mark.both_suites
@pytest.mark.site("slurm", "condor")
def test_a_job_removed_while_the_gahp_is_down_is_cancelled():
    faults.wrap_command("sbatch", '/usr/bin/sbatch "$@"; while [[ -e /tmp/stall ]]; do sleep 0.1; done')
    saved = condor.submit_to_grid("true", "batch_queue = parked")
    saved_in_slurm = slurm.job_id(condor.gahp_id(saved))
    stall = site.write("/tmp/stall", "")
    removed, wanted = (condor.submit_to_grid("true", "batch_queue = parked") for _ in range(2))
    site.wait(lambda: len(slurm.jobs()) == 3, "the jobs to reach Slurm")
    kill(condor.gridmanager_and_gahp())
    site.run("condor_rm", removed)
    stall.unlink()

    expected = {saved_in_slurm, slurm.job_id(condor.gahp_id(wanted))}
    site.wait(lambda: set(slurm.jobs("pending")) == expected, "the orphan to be cancelled")
    assert len(slurm.jobs()) == 3


def test_an_upgrade_does_not_reach_a_running_gahp():
    release = Path("/opt/release")
    for name in "blahp_py", "templates":
        shutil.copytree(f"/opt/blahp-py/{name}", release / name)
    with Gahp(PYTHONPATH=str(release)) as gahp:
        for path in [*release.rglob("*.py"), *release.rglob("*.j2")]:
            path.write_text("{% raise SystemExit('a later release') %}")
        assert "partition" in gahp.refusal(ads.job_ad(Queue="nosuch"))
        gahp.cancel(gahp.submit(ads.job_ad(Queue="parked")))
        assert gahp.run(ads.job_ad("exit 3"))["ExitCode"] == 3
    with pytest.raises(AssertionError, match="exited"):
        Gahp(PYTHONPATH=str(release))


@pytest.mark.site("slurm", "condor")
@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_a_job_that_left_the_schedd_without_a_cancel_is_cancelled(ledger):
    gone, wanted = (condor.submit_to_grid("sleep 600") for _ in range(2))
    wanted_in_slurm = slurm.job_id(condor.gahp_id(wanted))
    condor.await_status(gone, condor.RUNNING)
    doomed = condor.gridmanager_and_gahp()
    site.run("kill", f"-{signal.SIGSTOP}", *doomed)  # so that no successor starts before the ledger is gone
    if ledger == "lost":
        faults.delete_ledger()
    kill(doomed)
    site.sh(f"condor_rm {gone}; condor_rm -forcex {gone}")
    site.wait(lambda: slurm.jobs("pending,running") == [wanted_in_slurm], "the orphan to be cancelled")
    assert condor.ad(wanted)["JobStatus"] in (condor.IDLE, condor.RUNNING)
