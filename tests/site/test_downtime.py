"""A downtime is announced, pilots are fitted to it or kept back, and service resumes by itself."""

import json
import time

import pytest

from tests.support import ce, condor, factory, routes, site, slurm
from tests.support.groups import await_reasons

pytestmark = pytest.mark.both_suites

REASON = 'new "UPS" $(SPOOL) $ENV(HOME) C:\\n, für 5$ \\'


def downtime(schedd, *words, **options):
    return schedd.run("blahp-py", "downtime", *words, **options)


def schedds_ad(schedd, name):
    return schedd.run("condor_status", "-schedd", "-direct", ce.HOST, "-af", name).stdout.rstrip("\n")


def slurm_job(schedd, job, state):
    gahp_id = schedd.gahp_id(schedd.await_ad(job, 'RoutedToJobId != ""')["RoutedToJobId"])
    slurm.await_state(gahp_id, state)
    return gahp_id


def end_of(job):
    return int(site.sh(f"squeue -hj {slurm.job_id(job)} -o %e", env={"SLURM_TIME_FORMAT": "%s"}))


@pytest.mark.site("slurm", timeout=600)
def test_pilots_are_fitted_to_end_before_it():
    schedd, start = routes.start_schedd("ce"), int(time.time()) + 3600
    slurm.await_state(owner := slurm.claim_nodes("n2", "n3", "n4"), "RUNNING")
    old = slurm_job(schedd, schedd.submit("sleep 600", "+xcount = 7"), "RUNNING")
    short = slurm_job(schedd, schedd.submit("sleep 600", "+maxWallTime = 5"), "RUNNING")
    waiting = schedd.submit("echo ran >>/tmp/runs; sleep 600")
    first_try, short_end = slurm_job(schedd, waiting, "PENDING"), end_of(short)
    others = slurm.sbatch("sleep 600", "-p", "parked", user="pilot")

    assert downtime(schedd, "announce", start, "+2h", "--reason", REASON).stderr == ""
    assert (start - 180 < end_of(old) < start, end_of(short)) == (True, short_end)
    assert slurm.field(others, "Deadline") == "N/A"
    slurm.await_state(first_try, "DEADLINE")
    site.wait(lambda: len(slurm.jobs("PENDING")) == 2, "the waiting pilot to be routed anew")

    site.run("scancel", owner)
    reservation = f"reservationname=work starttime=uts{start} duration=120 nodes=ALL flags=maint,ignore_jobs users=root"
    site.run("scontrol", "create", "reservation", *reservation.split())
    new = schedd.submit('cat "$JOBFEATURES/shutdowntime_job" >/tmp/told; sleep 600')
    for job in waiting, new:
        assert start - 600 < end_of(slurm_job(schedd, job, "RUNNING")) < start
    assert start - 600 < int(site.wait(lambda: site.sh("cat /tmp/told", check=False), "the pilot's features")) < start
    assert site.wait(lambda: site.sh("cat /tmp/runs", check=False), "the pilot that waited") == "ran"

    long = schedd.submit("sleep 600", "+minWallTime = 90")
    assert REASON in await_reasons(schedd, long, downtime=1)["downtime"]["cause"]
    assert (schedds_ad(schedd, "BackfillDowntimeStart"), schedds_ad(schedd, "BackfillInDowntime")) == (
        str(start),
        "false",
    )
    assert "overlaps" in downtime(schedd, "announce", "+90m", "+1d", check=False).stderr
    downtime(schedd, "cancel")
    site.run("scontrol", "delete", "reservationname=work")
    assert end_of(slurm_job(schedd, long, "RUNNING")) > start
    assert json.loads(downtime(schedd, "--json").stdout) == []


@pytest.mark.site("dbd", "slurm", timeout=600)
def test_no_pilot_that_was_routed_before_starts_in_it():
    site.run(routes.KIT / "slurm/fence.sh", 2, "pilot")
    site.sh("sacctmgr -i add account owners && sacctmgr -i add user hpc account=owners")
    slurm.configure("AccountingStorageEnforce=associations,limits")
    schedd = routes.start_schedd("ce")
    saving = "cat state >>/tmp/runs; trap 'echo saved >state; exit 85' TERM; echo run >>/tmp/runs; sleep 600 & wait"
    resuming = schedd.submit(saving, "checkpoint_exit_code = 85", "transfer_checkpoint_files = state")
    first, plain = slurm_job(schedd, resuming, "RUNNING"), slurm_job(schedd, schedd.submit("sleep 600"), "RUNNING")
    unsent = schedd.submit("true")
    await_reasons(schedd, unsent, submit_limit=1)

    downtime(schedd, "announce", "now", "+1h", "--spare-running")
    downtime(schedd, "announce", "+30d", "+1h")
    assert end_of(plain) > time.time() + 20 * 3600
    slurm.claim_nodes()
    for job in resuming, unsent:
        await_reasons(schedd, job, downtime=1)
    assert (slurm.jobs("PENDING"), slurm.field(first, "RestartCnt")) == ([], "0")

    site.run("scancel", "--user=hpc")
    downtime(schedd, "cancel", json.loads(downtime(schedd, "--json").stdout)[0]["starts_at"])
    site.wait(lambda: site.sh("cat /tmp/runs").split() == ["run", "saved", "run"], "the job to go on")
    assert "within" in downtime(schedd, "announce", "+999999999w", "+0s", check=False).stderr


@pytest.mark.site("slurm", timeout=600)
def test_a_factory_is_told_the_reason_and_service_resumes_by_itself():
    schedd = routes.start_schedd("ce")
    factory.start()
    kept = schedd.submit("true", "hold = true", spool=False)
    downtime(schedd, "announce", "now", "+1h", "--refuse", "--reason", REASON)
    site.wait(lambda: schedds_ad(schedd, "BackfillAcceptsJobs") == "false", "the schedd's ad to say so")
    assert schedds_ad(schedd, "BackfillDowntimeReason") == REASON
    assert f"UTC ({REASON})." in routes.refusal(schedd)
    assert "this site is down until" in condor.await_status(factory.send("true"), condor.HELD)["HoldReason"]
    schedd.run("condor_release", kept)
    await_reasons(schedd, kept, downtime=1)

    [announced] = json.loads(downtime(schedd, "--json").stdout)
    end = int(time.time()) + 15
    downtime(schedd, "announce", announced["starts_at"], end)
    site.wait(lambda: schedds_ad(schedd, "BackfillAcceptsJobs") == "true", "the schedd to take jobs")
    accepted = schedd.submit("true", spool=False)
    for job in kept, accepted:
        assert schedd.await_history(job)["ExitCode"] == 0
        assert schedd.ad(schedd.routed_id(job))["QDate"] >= end
    assert schedds_ad(schedd, "BackfillInDowntime") == "false"
