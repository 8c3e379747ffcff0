"""The Slurm side of the kit, with plain sbatch: preemption, priority and the fence."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.support import routes, site, slurm

pytestmark = pytest.mark.both_suites

SHIPPED = routes.KIT / "slurm"


def pilot(command, *options):
    return slurm.sbatch(command, "--partition=backfill", *options, user="pilot")


def refusal(*options, user="pilot"):
    done = site.run("sbatch", "-o", "/dev/null", *options, "--wrap", "true", user=user, check=False)
    assert done.returncode, f"sbatch {options} was accepted"
    return done.stderr


def time_of(job, name):
    return datetime.fromisoformat(slurm.field(job, name))


def test_a_pilot_hears_of_its_preemption_as_the_grace_time_starts():
    slurm.configure(f"Include {SHIPPED}/backfill.conf", without="backfill")
    ready, warned, leave = (Path("/home/pilot", name) for name in ("ready", "warned", "leave"))
    script = f"trap 'touch {warned}' TERM; touch {ready}; until [ -e {leave} ]; do sleep 0.2; done"
    job = pilot(script, "--signal=B:TERM@0")
    site.wait(ready.exists, "the pilot's start")

    owner = slurm.claim_nodes()
    site.wait(warned.exists, "the signal")
    assert (slurm.field(job, "State"), slurm.field(owner, "State")) == ("RUNNING", "PENDING")
    assert time_of(job, "EndTime") - time_of(job, "PreemptTime") == timedelta(seconds=300)

    leave.touch()
    slurm.await_state(owner, "RUNNING")


def test_without_preemption_a_later_owner_goes_first_and_nobody_is_preempted():
    owners = "PartitionName=hpc Nodes=ALL Default=YES"
    slurm.configure(f"Include {SHIPPED}/backfill-weighted.conf", owners, without="backfill|^PartitionName")
    running = pilot("sleep 600", "--exclusive", "-N4")
    slurm.await_state(running, "RUNNING")
    waiting = pilot("sleep 600", "--exclusive")
    owner = slurm.claim_nodes()
    site.wait(lambda: slurm.field(owner, "Reason") == "Resources", "the owner to head the queue")
    assert (slurm.field(running, "State"), slurm.field(running, "TimeLimit")) == ("RUNNING", "4:00:00")

    site.run("scancel", running)
    slurm.await_state(owner, "RUNNING")
    assert slurm.field(waiting, "State") == "PENDING"


@pytest.mark.site("slurm", "dbd", old_bash=True)
def test_the_fence_holds_a_pilot_that_calls_sbatch_itself():
    site.sh("sacctmgr -i add account owners && sacctmgr -i add user hpc pilot2 account=owners")
    fence = SHIPPED / "fence.sh"
    site.run(fence, "9", "pilot")
    leak = site.run(fence, "3", "pilot", "pilot2", check=False)
    assert leak.returncode == 1
    assert "pilot2 can still charge owners" in leak.stderr
    site.sh("sacctmgr -i add account atlas parent=grid && sacctmgr -i add user pilot account=atlas")
    site.run(fence, "3", "pilot")

    site.sh("blahp-py init /root/kit --user=pilot && cp /root/kit/slurm/*.conf /etc/slurm")
    site.sh("patch -d /etc/slurm -p0 </root/kit/slurm/slurm.patch")
    slurm.configure("EnforcePartLimits=ALL")  # Slurm then refuses what it would otherwise never start.
    slurm.await_state(slurm.sbatch("sleep 600"), "RUNNING")
    for options in [(), ("-p", "hpc"), ("-p", "backfill,hpc"), ("-p", "hpc", "-A", "atlas"), ("-A", "owners")]:
        assert "Invalid account" in refusal(*options), options

    held = pilot("true", "--hold")
    site.run("scontrol", "update", f"job={held}", "partition=hpc", user="pilot", check=False)
    assert slurm.field(held, "Partition") == "backfill"

    for account in ("grid", "atlas"):
        slurm.await_state(pilot("sleep 600", "-A", account), "RUNNING")
    assert "AssocGrpSubmitJobsLimit" in refusal("-p", "backfill")
