"""The archive and its commands, against the real schedd, gridmanager and Slurm. With SQLite, and no set-up."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from blahp_py.archive import ads as archived_ads
from blahp_py.archive.copying.job_queue import QueueSource
from blahp_py.archive.copying.queue_log import Log, Snapshot
from blahp_py.archive.database import Archive
from blahp_py.archive.filters import JobFilter
from blahp_py.archive.jobs import list_condor_jobs
from tests.support import ads, condor, site, slurm
from tests.support.archive import Ledger, routed_records
from tests.support.gridmanager import Gahp


def ask(*words):
    done = site.run("blahp-py", *words, "--json", check=False)
    assert done.returncode < 2, done.stderr
    return json.loads(done.stdout)


def agrees_with(tool, place, *constraint):
    """Whether we print what HTCondor's tool prints, of strings, numbers, expressions and what is not there."""
    attributes = ["Owner", "JobStatus", "RoutedToJobId", "Note", "Half", "Half * 2", "ExitBySignal", "Pair", "QDate"]
    theirs = site.run(*tool, *constraint, "-af:jt", *attributes).stdout.splitlines()
    ours = site.run("blahp-py", "jobs", "--schedd", *constraint, "-af:jt", *attributes).stdout.splitlines()
    there = {job["condor_id"] for job in ask("jobs", "--schedd") if job["place"] == place}
    return theirs and sorted(line for line in ours if line.split()[0] in there) == sorted(theirs)


@pytest.mark.both_suites
@pytest.mark.site("slurm", "condor", timeout=600)
def test_a_routed_job_is_traced_by_every_id_and_the_schedd_is_mirrored():
    condor.configure("MAX_HISTORY_LOG = 1000", "MAX_HISTORY_ROTATIONS = 20")
    extras = ['environment = "TOKEN=hush-hush"', r'+Note = "a \"b\" c\d"', "+Half = 0.5", '+Pair = {1, "x"}']
    job = condor.submit("until [[ -e /tmp/done ]]; do sleep 1; done; exit 3", *extras)
    waiting = condor.submit("true", "hold = true", *extras, spool=False)
    routed = condor.routed_id(job)
    gahp_id = condor.gahp_id(routed)
    condor.await_status(job, condor.RUNNING)
    site.wait(lambda: agrees_with(["condor_q", "-allusers"], "queue"), "the queue's copy")
    assert [row["slurm_id"] for row in ask("jobs", "--state", "running")] == [slurm.job_id(gahp_id)]
    assert site.sh("blahp-py audit --grace 0") == "The archive, Slurm and the schedd agree."

    site.write("/tmp/done", "")
    condor.collect(job), condor.await_history(routed)
    # A schedd that starts writes its queue's log anew.
    site.run("condor_qedit", waiting, "Half", "2.25")
    site.restart("condor")
    assert agrees_with(["condor_q", "-allusers"], "queue")
    site.run("condor_rm", waiting)
    condor.await_history(waiting)
    assert agrees_with(["condor_history"], "history", "-constraint", 'Owner == "pilot" && Half > 0')
    assert list(Path("/var/spool/condor").glob("history.2*"))

    (traced,), *others = (ask("trace", each, "--script") for each in (job, routed, slurm.job_id(gahp_id), gahp_id))
    assert others == [[traced]] * 3
    assert (traced["ce_job_id"], traced["condor_ids"], traced["gahp_ids"]) == (job.id, [routed], [gahp_id])
    (attempt,) = traced["attempts"]
    assert (attempt["outcome"], attempt["exit_code"], attempt["node"]) == (
        "exited",
        3,
        slurm.field(gahp_id, "NodeList"),
    )
    kinds = [moment["kind"] for moment in traced["timeline"]]
    assert kinds == ["queued", "queued", "created", "submitted", "running", "ended", "completed", "completed"]
    assert "TOKEN" in attempt["script"]
    stored = [archived_ads.unpack(row.ad) for row in list_condor_jobs(Archive(), JobFilter())]
    assert not [text for text in (attempt["script"], *stored) if "hush-hush" in text]
    assert [(row["attempts"], row["failed"]) for row in ask("report", "--by", "vo")] == [(1, 1)]
    assert site.sh("find /var/tmp/blahp-py-pilot ! -user pilot") == ""


@pytest.mark.site("slurm", "condor", timeout=600)
def test_audit_finds_orphans_and_cancels_them_only_when_asked():
    tracked = condor.submit_to_grid("sleep 600", user="pilot2")
    condor.await_status(tracked, condor.RUNNING)
    own_directory = ask("jobs")[0]["job_directory"].replace(f"_{tracked}_", "_900.0_")
    with Gahp() as gahp:
        orphan = gahp.submit(ads.job_ad("sleep 600", JobDirectory=own_directory))
        of_another_schedd = gahp.submit(ads.job_ad("sleep 600"))
        vanished = gahp.submit(ads.job_ad("sleep 600"))
        for job in orphan, of_another_schedd, vanished:
            gahp.await_status(job, 2)
    site.run("scancel", slurm.job_id(vanished))
    slurm.await_end(vanished)
    owners = slurm.sbatch("sleep 600")
    stranger = slurm.sbatch("sleep 600", "--job-name=5.0_bp1_0123456789abcdef_abcdef")

    assert site.run("blahp-py", "audit", check=False).returncode == 0
    of_a_user = site.run("blahp-py", "audit", "--grace", 0, user="hpc", check=False)
    assert (of_a_user.returncode, "as root" in of_a_user.stderr) == (2, True)
    assert "only root" in site.run("blahp-py", "report", user="hpc").stderr
    expected = [("orphan", slurm.job_id(orphan)), ("state", slurm.job_id(vanished)), ("unrecorded", stranger)]
    assert [(row["kind"], row["slurm_id"]) for row in ask("audit", "--grace", 0)] == expected
    assert slurm.field(orphan, "State") == "RUNNING"

    assert site.run("blahp-py", "audit", "--grace", 0, "--cancel-orphans", check=False).returncode == 1
    slurm.await_state(orphan, "CANCELLED")
    for job in condor.gahp_id(tracked), of_another_schedd, owners, stranger:
        assert slurm.field(job, "State") in slurm.LIVE_STATES

    site.stop("condor")
    blind = site.run("blahp-py", "audit", "--grace", 0, "--cancel-orphans", check=False)
    assert (blind.returncode, "condor_q failed" in blind.stderr) == (2, True)


@pytest.mark.site
def test_a_ledger_is_read_with_its_owner_s_rights_and_a_long_import_shows_a_bar():
    private = Ledger(site.make_folder("/root/private") / "ledger.sqlite")
    private.run(1)
    os.chmod("/root/private", 0o700)
    (site.make_folder("/var/tmp/blahp-py-pilot", "pilot") / "ledger.sqlite").symlink_to(private.source.path)
    site.write("/var/spool/condor/history", "".join(map(routed_records, range(1, 50_000, 2))))

    terminal, errors = pty.openpty()
    patch = "from blahp_py.admin import main; from blahp_py.admin.common import archive; archive.QUIET_SECONDS = 0"
    command = ["python", "-c", f"{patch}; main.main()", "jobs", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=os.environ | {"TERM": "xterm"}) as query:
        shown = b""
        while b"unable to open" not in shown:
            shown += os.read(terminal, 65536)
        assert json.load(query.stdout) == []
    assert b"Copying the schedd's history" in shown
    assert ask("trace", "49999.0")[0]["condor_ids"] == ["50000.0"]


@pytest.mark.both_suites
@pytest.mark.site
def test_the_service_follows_the_schedd_s_rewrites_and_trace_then_only_reads():
    def mirrored():
        return {
            job.condor_id: archived_ads.classad(job.ad).get("Turn") for job in list_condor_jobs(archive, JobFilter())
        }

    def position():
        with archive.selecting() as select:
            rows = select("SELECT position FROM sources WHERE name = ?", [QueueSource.name])
        return json.loads(rows[0][0]) if rows else {}

    def imports_of(job_id):
        return site.run("python", "-X", "importtime", shutil.which("blahp-py"), "trace", job_id, check=False).stderr

    condor.configure("QUEUE_CLEAN_INTERVAL = 3", "MAX_JOB_QUEUE_LOG_ROTATIONS = 1000")
    site.start("condor")
    archive = Archive()
    jobs = [condor.submit("true", "hold = true", spool=False).id for _ in range(3)]
    assert "sqlalchemy" in imports_of(jobs[0])
    with subprocess.Popen(["blahp-py", "serve"]) as service:
        try:
            for turn in 1, 2:
                before = position()
                site.run("condor_qedit", jobs[0], "Turn", turn)
                site.wait(lambda before=before: position()["number"] > before["number"], "a rewrite")
                with open(f"/var/spool/condor/job_queue.log.{before['number']}", "rb") as file:
                    assert Log(file).mark == before["log"]
                site.run("condor_qedit", jobs[1], "Turn", turn)
                expected = dict(zip(jobs, [turn, turn, None], strict=True))
                site.wait(lambda expected=expected: mirrored() == expected, "the mirror")
            with Path("/var/spool/condor/job_queue.log").open("rb") as file:
                log = Log(file)
                assert len(Snapshot(log).places) >= 2 * len(jobs) - 1
            site.wait(lambda: "sqlalchemy" not in imports_of(jobs[0]), "a look-up that only reads")
            assert f"CE job      {jobs[0]}" in site.sh(f"blahp-py trace {jobs[0]}")
            assert "no job with the id 99.0" in imports_of("99.0")
        finally:
            service.terminate()
