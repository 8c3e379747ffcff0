"""What most sites run: an older Slurm than ours, and EL8's bash 4.4."""

import signal

import pytest

from tests.support import ads, site, slurm
from tests.support.gridmanager import COMPLETED, HELD, REMOVED
from tests.support.site_plugin import CHECKOUT

# The unit tests that run the batch script, or have bash source a site's files.
SHELL_TESTS = [
    "test_batch_script.py",
    "test_config.py",
    "test_job_features.py",
    "test_resume.py",
    "test_site_script.py",
]


def start(gahp, node, script="", **attributes):
    """Returns the id and the ad of a job that has run the script, and now waits for a signal."""
    payload = f"{script}\necho ready; while :; do sleep 2 & wait; done"
    ad = ads.job_ad(payload, BatchExtraSubmitArgs=f"--nodelist={node}", **attributes)
    job = gahp.submit(ad)
    site.wait(lambda: "ready" in ads.output(ad), "the payload to start")
    return job, ad


def assert_ends_are_told(gahp):
    with_files = ads.job_ad("cat input >result; exit 3", files={"input": "text"}, TransferInput="input")
    failed = gahp.submit(with_files | {"BatchExtraSubmitArgs": "--nodelist=n4"})
    exited_139, crashed = (
        gahp.submit(ads.job_ad(script, BatchExtraSubmitArgs="--nodelist=n4"))
        for script in ("exit 139", "kill -SEGV $$")
    )
    preempted, saver = start(gahp, "n1", "trap 'echo saved >state; exit 0' TERM")
    (removed, _), (cancelled, _) = start(gahp, "n2"), start(gahp, "n2")
    slurm.claim_nodes("n1")
    gahp.cancel(removed)
    site.run("scancel", slurm.job_id(cancelled))

    assert (gahp.final_status(failed)["ExitCode"], ads.output(with_files, "result")) == (3, "text")
    assert gahp.final_status(exited_139)["ExitCode"] == 139
    assert gahp.final_status(crashed)["ExitSignal"] == signal.SIGSEGV
    assert gahp.final_status(removed)["JobStatus"] == REMOVED
    slurm.await_state(removed, "CANCELLED")
    status = gahp.final_status(cancelled)
    assert (status["JobStatus"], "Cancelled in Slurm" in status["HoldReason"]) == (HELD, True), status
    status = gahp.final_status(preempted)
    assert (status["JobStatus"], "Preempted" in status["ExitReason"]) == (COMPLETED, True), status
    assert ads.output(saver, "state") == "saved\n"


@pytest.mark.suites("bookworm")
@pytest.mark.site("slurm", "dbd")
def test_ends_are_told_on_slurm_22(gahp):
    assert site.sh("sinfo --version").split()[1].startswith("22.05")
    assert_ends_are_told(gahp)


@pytest.mark.suites("bookworm")
@pytest.mark.site("slurm", old_bash=True)
def test_ends_are_told_under_the_old_bash(gahp):
    assert site.sh("/bin/bash -c 'echo $BASH_VERSION'").startswith("4.4.")
    assert_ends_are_told(gahp)


@pytest.mark.suites("bookworm")
@pytest.mark.site("slurm", old_bash=True, timeout=900)
def test_the_unit_tests_of_shell_code_pass_under_the_old_bash():
    """The batch script finds this site's squeue, which would wait ten seconds each time for a controller."""
    tests = [CHECKOUT / "tests/unit" / name for name in SHELL_TESTS]
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp=/tmp/unit"]
    done = site.run("python", "-m", "pytest", *options, *tests, cwd=CHECKOUT, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
