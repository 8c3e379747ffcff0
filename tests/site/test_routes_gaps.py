"""The whole chain, from a vanilla job to its payload: gaps, preemption, and where the job lands in Slurm."""

from datetime import datetime

import pytest

from tests.support import condor, routes, site, slurm

pytestmark = pytest.mark.both_suites


def slurm_job(job):
    return condor.gahp_id(condor.routed_id(job))


def epoch(job, name):
    return int(datetime.fromisoformat(slurm.field(job, name)).timestamp())


def await_text(path):
    return site.wait(lambda: path.exists() and path.read_text().strip(), f"the payload to write {path}")


@pytest.mark.site("slurm", "condor")
def test_a_pilot_fits_before_a_reservation_and_leaves_with_warning():
    site.run("scontrol", "update", "partition=backfill", "GraceTime=300")
    reservation = ["starttime=now+60minutes", "duration=600", "nodes=ALL", "flags=maint", "users=hpc"]
    site.run("scontrol", "create", "reservation", *reservation)
    report, warned, leave = (site.make_folder("/home/pilot/seen", "pilot") / n for n in ("report", "warned", "leave"))
    payload = f"""
        trap 'echo TERM >{warned}' TERM
        echo "$BLAHP_DEADLINE $BLAHP_CORES $BLAHP_MEMORY_MB" >{report}
        until [[ -e {leave} ]]; do sleep 0.2; done
    """
    request = ["+xcount = 3", "+maxMemory = 1500", "+maxWallTime = 240"]
    rigid = condor.submit("true", *request)
    flexible = condor.submit(payload, *request, "+minWallTime = 10")

    deadline, cores, memory = map(int, await_text(report).split())
    job = slurm_job(flexible)
    assert (deadline, cores, memory) == (epoch(job, "EndTime"), 3, 1500)
    assert 10 * 60 <= deadline - epoch(job, "StartTime") <= 60 * 60
    waiting = slurm_job(rigid)
    site.wait(lambda: "maintenance" in slurm.field(waiting, "Reason").lower(), "Slurm to put off the rigid job")

    owner = slurm.sbatch("sleep 600", "--exclusive", "-N4", "--time=5")
    await_text(warned)
    assert (slurm.field(job, "State"), slurm.field(owner, "State")) == ("RUNNING", "PENDING")
    assert epoch(job, "EndTime") - epoch(job, "PreemptTime") == 300
    leave.touch()
    assert "preempt" in condor.collect(flexible)["ExitReason"].lower()


@pytest.mark.site("slurm", "beta")
def test_cluster_account_and_whole_node_reach_slurm():
    schedd = routes.start_schedd(
        "ce", "BACKFILL_PARTITION = backfill@beta", "BACKFILL_ACCOUNTS = 'user:pilot' = \"grid, atlas\";"
    )
    elsewhere = ['+BatchQueue = "hpc@alpha"', '+BatchExtraSubmitArgs = "-p hpc"', "environment = SBATCH_PARTITION=hpc"]
    pilot = schedd.submit("sleep 600", "+WantWholeNode = true", "accounting_group = atlas", *elsewhere)
    job = schedd.gahp_id(schedd.routed_id(pilot))
    assert job.endswith("@beta")
    slurm.await_state(job, "RUNNING")
    expected = {"Partition": "backfill", "Account": "atlas", "NumNodes": "1", "NumCPUs": "8", "TimeLimit": "1-00:00:00"}
    assert {name: slurm.field(job, name) for name in expected} == expected
    assert schedd.routed_id(pilot) in slurm.field(job, "Name")
