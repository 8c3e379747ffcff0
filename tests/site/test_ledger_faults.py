"""Whatever happens to the ledger, jobs stay tracked."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from tests.support import ads, faults, site, slurm
from tests.support.faults import LEDGER, delete_ledger
from tests.support.gridmanager import IDLE, REMOVED, Gahp, ad_text

GARBAGE = b"not a database " * 5000


def corrupt():
    LEDGER.with_name("ledger.sqlite-wal").unlink(missing_ok=True)
    with LEDGER.open("r+b") as file:
        file.write(GARBAGE)


def outcomes():
    return {row["gahp_id"]: row["outcome"] for row in faults.ledger_rows("SELECT gahp_id, outcome FROM attempts")}


@pytest.mark.parametrize("damage", [corrupt, delete_ledger])
def test_jobs_are_recovered_from_slurm_and_their_folders(damage):
    gahp, unsaved_ad, ended_ad = Gahp(), ads.job_ad(Queue="parked"), ads.job_ad(TransferInput="absent.dat")
    parked, ended = gahp.submit(ads.job_ad(Queue="parked")), gahp.submit(ended_ad)
    gahp.send("BLAH_JOB_SUBMIT", ad_text(unsaved_ad))
    site.wait(lambda: len(slurm.jobs()) == 3, "the third job")
    gahp.crash()
    damage()

    with Gahp() as gahp:
        assert gahp.status(parked)["JobStatus"] == IDLE
        assert "absent.dat" in gahp.final_status(ended)["HoldReason"]
        adopted = gahp.submit(unsaved_ad)
        gahp.cancel(parked)
        assert gahp.final_status(parked)["JobStatus"] == REMOVED
    assert (slurm.jobs("pending"), len(slurm.jobs())) == ([slurm.job_id(adopted)], 3)
    assert outcomes() == {parked: "removed", ended: "input_failure", adopted: None}
    assert faults.leftovers(ended_ad) == []
    if damage is corrupt:
        assert any(path.read_bytes().startswith(GARBAGE) for path in LEDGER.parent.glob("*.damaged-*"))


@pytest.mark.parametrize("damage", [corrupt, delete_ledger])
def test_a_ledger_lost_under_a_gahp_is_written_again(gahp, damage):
    first = gahp.submit(ads.job_ad(Queue="parked"))
    damage()
    second = gahp.submit(ads.job_ad("exit 2"))
    assert gahp.final_status(second)["ExitCode"] == 2
    assert outcomes() == {first: None, second: "exited"}


@contextlib.contextmanager
def locked():
    with contextlib.closing(sqlite3.connect(LEDGER, timeout=30)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        yield


@contextlib.contextmanager
def disk_full():
    filler = faults.fill_disk(LEDGER.parent)
    yield
    filler.unlink()


@pytest.mark.parametrize("fault", [locked, disk_full])
def test_jobs_go_on_while_the_ledger_takes_no_writes(fault):
    faults.small_disk(LEDGER.parent)
    with Gahp() as gahp:
        before, ad = gahp.submit(ads.job_ad(Queue="parked")), ads.job_ad("exit 3")
        with fault():
            during = gahp.submit(ad)
            gahp.cancel(before)
            assert (gahp.final_status(during)["ExitCode"], gahp.final_status(before)["JobStatus"]) == (3, REMOVED)
            assert faults.leftovers(ad), "the only record of the outcome was removed"
        site.wait(lambda: outcomes() == {before: "removed", during: "exited"}, "the ledger to catch up")
        site.wait(lambda: gahp.status(during) and not faults.leftovers(ad), "the folder to go")


def test_a_signal_is_told_again_after_a_crash_and_the_loss_of_the_ledger():
    gahp, ad = Gahp(), ads.job_ad("kill -ABRT $$")
    job = gahp.submit(ad)
    assert gahp.final_status(job)["ExitSignal"] == 6
    gahp.crash()
    delete_ledger()
    with Gahp() as gahp:
        assert gahp.final_status(job)["ExitSignal"] == 6
    assert faults.leftovers(ad) == []


def test_a_folder_that_another_user_made_is_not_used():
    site.make_folder(LEDGER.parent, "hpc").chmod(0o777)
    with Gahp() as gahp:
        assert gahp.run(ads.job_ad("exit 3"))["ExitCode"] == 3
    assert list(LEDGER.parent.iterdir()) == []


def test_the_ledger_moves_to_the_sites_folder_with_jobs_in_flight():
    with Gahp() as gahp:
        job = gahp.submit(ads.job_ad("exit 3"))
        gahp.final_status(job)
    site.make_folder("/var/lib/blahp-py").chmod(0o1777)
    with Gahp() as gahp:
        assert gahp.status(job)["ExitCode"] == 3
    moved = Path("/var/lib/blahp-py/pilot/ledger.sqlite")
    assert faults.ledger_rows("SELECT gahp_id, exit_code FROM attempts", path=moved) == [
        {"gahp_id": job, "exit_code": 3}
    ]


@pytest.mark.parametrize("loss", ["locked", "deleted"])
def test_a_release_runs_the_job_again_though_the_ledger_lost_its_cancel(loss):
    ad = ads.job_ad("echo ready; sleep 600")
    with Gahp() as gahp:
        cancelled = gahp.submit(ad)
        site.wait(lambda: ads.output(ad), "the payload to start")
        with locked() if loss == "locked" else contextlib.nullcontext():
            # The controller's answer is late, as when it is busy, so only the gateway knows of the cancel.
            if loss == "locked":
                faults.wrap_command("scancel", "exit 0")
                gahp.submit(ads.job_ad(Queue="parked"))
            gahp.cancel(cancelled)
            gahp.crash()
    if loss == "deleted":
        delete_ledger()
    faults.wrap_command("scancel", 'exec /usr/bin/scancel "$@"')
    with Gahp() as gahp:
        assert gahp.submit(ad) != cancelled
        assert slurm.field(cancelled, "State") == "CANCELLED", "two runs of the job overlap"
