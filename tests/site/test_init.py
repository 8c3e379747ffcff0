"""`blahp-py init` on clusters that have rules of their own, which must come through the set-up unchanged."""

import itertools
import re
from pathlib import Path

import pytest

from tests.support import site, slurm
from tests.support.doctor import Report

EVERY_SLURM = pytest.mark.suites("bookworm", "trixie", "forky")
# The set-up of the first release, which admins have copied into their own notes.
INCLUDE_WITH_SED = (
    r"sed -i '0,/^PartitionName/s||Include /etc/slurm/backfill.conf\nInclude /etc/slurm/fence.conf\n&|' slurm.conf"
)
RULE_KEYS = "Preempt|Priority|AccountingStorageEnforce|EnforcePartLimits|SlurmctldParameters|MaxJobCount"
_kits = itertools.count()


def owners_cluster(*lines):
    """Starts Slurm anew with these lines, and nothing of ours."""
    site.sh("scancel --user=pilot; scancel --user=hpc")
    site.run("sed", "-i", "-E", f"/^(#|Include|Partition|{RULE_KEYS})/Id", slurm.CONFIG)
    site.wait(lambda: not site.sh("squeue -ah"), "an empty queue")
    slurm.configure(*lines)


def give_owners_associations():
    site.sh("sacctmgr -i add account owners && sacctmgr -i add user hpc account=owners")


def set_up(*options, include="patch -p0 <$kit/slurm/slurm.patch"):
    """Returns the kit's folder, and what init printed."""
    kit = Path(f"/root/kit{next(_kits)}")
    said = site.run("blahp-py", "init", kit, "--user=pilot", *options).stdout
    steps = f"kit={kit}; $kit/slurm/fence.sh 10000 pilot; cp $kit/slurm/*.conf .; {include}"
    site.run("bash", "-ec", steps, cwd="/etc/slurm")
    slurm.configure()
    return kit, said


def running():
    """The controller's rules. A partition's are named as "hpc PreemptMode"."""
    rules = dict(
        re.findall(rf"^((?:{RULE_KEYS}|Sched\w+Parameters)\w*) *= (.*)", site.sh("scontrol show config"), re.M)
    )
    for line in site.sh("scontrol -ao show partition").splitlines():
        keys = dict(re.findall(r"(\w+)=(\S*)", line))
        rules |= {f"{keys['PartitionName']} {key}": value for key, value in keys.items()}
    return rules


def changes(before):
    """Outside the pilots' partition."""
    after = running()
    return {key: value for key, value in after.items() if value != before.get(key) and not key.startswith("backfill ")}


def grace_signal(suite, kept=""):
    if suite == "bookworm":
        return {"SlurmctldParameters": f"{kept}preempt_send_user_signal"}
    return {"PreemptParameters": "send_user_signal"}


def await_reason(job, *reasons):
    site.wait(lambda: slurm.field(job, "Reason") in reasons, f"job {job} to wait for {' or '.join(reasons)}")


def assert_each_change_is_shown(changed, said):
    shown = said.partition("Changes to the whole cluster")[2]
    assert all(key.split()[-1] in shown for key in changed), said


def assert_an_owner_preempts_a_pilot(*owners_options):
    ready, warned = Path("/home/pilot/ready"), Path("/home/pilot/warned")
    site.sh(f"rm -f {ready} {warned}")
    script = f"trap 'touch {warned}; exit' TERM; touch {ready}; while :; do sleep 0.2; done"
    slurm.sbatch(script, "-p", "backfill", "-w", "n1", "--exclusive", "--signal=B:TERM@0", user="pilot")
    site.wait(ready.exists, "the pilot's start")
    owner = slurm.sbatch("sleep 600", "-w", "n1", "--exclusive", *owners_options)
    slurm.await_state(owner, "RUNNING")
    site.wait(warned.exists, "the pilot to note its signal")  # Under GANG, the owner can start first.
    return owner


@EVERY_SLURM
@pytest.mark.site("dbd", "slurm", timeout=900)
def test_a_cluster_without_preemption_keeps_its_rules(suite):
    give_owners_associations()
    site.sh("sacctmgr -i add account grid && sacctmgr -i add account atlas parent=grid")
    site.sh("sacctmgr -i add account guests && sacctmgr -i add user pilot account=grid,atlas")
    site.write("/etc/slurm/parts.conf", "  partitionname=low Nodes=ALL \\\r\n DenyAccounts=guests  # few\r\n")
    owners_cluster(
        'accountingstorageenforce = "QOS"',
        "EnforcePartLimits=NO",
        "PriorityWeightPartition=7",
        "SlurmctldParameters=idle_on_node_suspend",
        "MaxJobCount=400",
        "include parts.conf",
        "PartitionName=DEFAULT MaxTime=60",
        "PartitionName=hpc Nodes=ALL Default=YES PriorityTier=10",
        "PartitionName=debug Nodes=ALL PriorityTier=5 PreemptMode=REQUEUE",
        "PreemptType=preempt/none",
    )
    before = running()
    kit, said = set_up()

    denied = "grid,atlas" if suite == "bookworm" else "grid"
    signal = grace_signal(suite, kept="idle_on_node_suspend,")
    if suite != "bookworm":
        signal["PreemptParameters"] += ",youngest_first"
    assert changes(before) == {
        "AccountingStorageEnforce": "associations,limits,qos",
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "CANCEL",
        **signal,
        "debug PreemptMode": "OFF",
        "low DenyAccounts": f"guests,{denied}",
        "hpc DenyAccounts": denied,
        "debug DenyAccounts": denied,
    }
    assert_each_change_is_shown(changes(before), said)
    assert running()["backfill MaxTime"] == "UNLIMITED"
    assert "more than once" not in Path("/var/log/slurm/slurmctld.log").read_text()

    # The pilots' share of the job table.
    assert "BACKFILL_MAX_JOBS = 100\n" in (kit / "condor/80-backfill-site.conf").read_text()
    assert site.sh("sacctmgr -nP list associations account=grid format=GrpSubmitJobs").split() == ["100"]

    # A higher tier takes a pilot's node, and waits for an owner's.
    low = assert_an_owner_preempts_a_pilot("-p", "low")
    high = slurm.claim_nodes("n1")
    await_reason(high, "Resources")
    assert slurm.field(low, "State") == "RUNNING"
    site.run("scancel", low, high)

    # The fence holds without EnforcePartLimits, under which an owner's job that is too long would be refused.
    assert slurm.field(slurm.sbatch("true", "--time=61"), "State") == "PENDING"
    for options in ("-p", "hpc"), ("-p", "low", "-A", "atlas"):
        outside = slurm.sbatch("true", *options, user="pilot")
        # The reason that Slurm gives depends on which of its passes saw the job last. So a later job has to pass it.
        slurm.await_state(slurm.sbatch("true", *options[:2]), "COMPLETED")
        assert slurm.field(outside, "State") == "PENDING"
    either = slurm.sbatch("sleep 600", "-p", "hpc,backfill", user="pilot")
    slurm.await_state(either, "RUNNING")
    assert slurm.field(either, "Partition") == "backfill"

    # As at an upgrade.
    settled = running()
    kit, said = set_up()
    assert (running(), (kit / "slurm/slurm.patch").read_text()) == (settled, "")
    assert "Changes" not in said


@EVERY_SLURM
@pytest.mark.site("dbd", "slurm", timeout=900)
def test_the_owners_preemption_stays_theirs(suite):
    give_owners_associations()
    tiers = ("PartitionName=hpc Nodes=ALL Default=YES PriorityTier=10", "PartitionName=low Nodes=ALL")
    fenced = {"hpc DenyAccounts": "grid", "low DenyAccounts": "grid"}
    enforcement = "AccountingStorageEnforce=associations,limits,qos,safe"
    for mode in "REQUEUE", "SUSPEND,GANG":
        owners_cluster(enforcement, "PreemptType=preempt/partition_prio", f"preemptmode={mode}", *tiers)
        before = running()
        _, said = set_up(include=INCLUDE_WITH_SED)
        assert changes(before) == grace_signal(suite) | fenced
        assert_each_change_is_shown(changes(before), said)
    assert_an_owner_preempts_a_pilot()

    site.sh("sacctmgr -i add qos cheap urgent && sacctmgr -i modify qos urgent set Preempt=cheap")
    owners_cluster(enforcement, "PreemptType=preempt/qos", "PreemptMode=REQUEUE", *tiers)
    before = running()
    kit, said = set_up(include=INCLUDE_WITH_SED)
    assert "Account grid, QOS: normal -> grid_pilots" in said
    assert site.run(kit / "slurm/fence.sh", 50, "pilot").stderr == "fence.sh: account grid, GrpSubmitJobs: 2500 -> 50\n"
    assert "GrpSubmitJobs: 50 -> 2500" in site.run(kit / "slurm/fence.sh", 2500, "pilot").stderr
    assert changes(before) == grace_signal(suite) | fenced
    assert "Preempt+=grid_pilots" in said
    assert set(site.sh("sacctmgr -nP list qos format=Name,Preempt,PreemptMode,GraceTime").split()) == {
        "normal|grid_pilots|cluster|00:00:00",
        "cheap|grid_pilots|cluster|00:00:00",
        "urgent|cheap,grid_pilots|cluster|00:00:00",
        "grid_pilots||cancel|00:05:00",
    }
    assert_an_owner_preempts_a_pilot()


@pytest.mark.suites("bookworm", "trixie")
@pytest.mark.site("dbd", "slurm", timeout=600)
def test_owners_jobs_still_take_turns_on_a_core(suite):
    rules = ("PreemptMode=GANG", "PartitionName=hpc Nodes=ALL Default=YES OverSubscribe=FORCE:2")
    if suite == "bookworm":
        owners_cluster(*rules, "PartitionName=high Nodes=ALL PriorityTier=2")
        refused = site.run("blahp-py", "init", "/root/none", check=False)
        assert (refused.returncode, Path("/root/none").exists()) == (2, False)
        assert "Use --no-preemption" in refused.stderr
    owners_cluster(*rules)
    set_up()
    for job in [slurm.sbatch("sleep 600", "-w", "n1", "-n8") for _ in range(2)]:
        slurm.await_state(job, "RUNNING", "SUSPENDED")


@pytest.mark.suites("bookworm", "trixie")
@pytest.mark.site("dbd", "slurm", timeout=900)
def test_nothing_is_enforced_that_would_bind_an_owner():
    hpc = "PartitionName=hpc Nodes=ALL Default=YES"
    owners_cluster("PriorityType=priority/basic", hpc)
    before = running()
    _, said = set_up("--no-preemption")
    assert changes(before) == {"hpc DenyAccounts": "grid"}
    assert "every owner" in said

    slurm.accounting(slurm.sbatch("true"), "State")
    site.sh("sacctmgr -i add account owners && sacctmgr -i add user pilot2 account=owners")
    _, said = set_up("--no-preemption")
    assert changes(before) == {"hpc DenyAccounts": "grid"}
    assert "lock out hpc" in said

    site.sh("sacctmgr -i add user hpc account=owners partition=backfill")
    assert "lock out hpc" in site.run("blahp-py", "init", "/root/elsewhere", "--user=pilot", "--no-preemption").stdout

    site.sh("sacctmgr -i add user hpc account=owners MaxJobs=0")
    _, said = set_up("--no-preemption")
    assert changes(before) == {"hpc DenyAccounts": "grid", "AccountingStorageEnforce": "associations"}
    assert "limits of user hpc" in said
    slurm.await_state(slurm.sbatch("sleep 600"), "RUNNING")


@pytest.mark.site("dbd", "slurm", timeout=900)
def test_a_new_kit_gives_back_what_the_first_release_overrode():
    give_owners_associations()
    site.write(
        "/etc/slurm/fence.conf",
        "AccountingStorageEnforce=associations,limits\nEnforcePartLimits=ALL\n"
        "PartitionName=DEFAULT DenyAccounts=grid\n",
    )
    site.sh("sed -i 's/Nodes=ALL/Nodes=n[1-2]/' /etc/slurm/backfill.conf")
    owners_cluster(
        "AccountingStorageEnforce=associations,limits,qos,safe",
        "EnforcePartLimits=ANY",
        "PreemptType=preempt/partition_prio",
        "PreemptMode=REQUEUE",
        "Include /etc/slurm/backfill.conf",
        "Include /etc/slurm/fence.conf",
        "PartitionName=hpc Nodes=ALL Default=YES",
    )
    Report().expect(
        ("rules fault", "Set AccountingStorageEnforce=associations,limits,qos,safe.", "=associations,limits"),
        ("rules fault", "EnforcePartLimits=ANY of /etc/slurm/slurm.conf:", "EnforcePartLimits=ALL"),
        ("rules fault", "drops requeue", "PreemptMode=CANCEL"),
    )
    before = running()
    _, said = set_up()
    assert changes(before) == {
        "AccountingStorageEnforce": "associations,limits,qos,safe",
        "EnforcePartLimits": "ANY",
        "PreemptMode": "REQUEUE",
        "hpc PreemptMode": "REQUEUE",
    }
    assert said.count("holds again") == 3
    assert running()["backfill Nodes"] == "n[1-2]"
    assert not Report().findings("rules", "preemption", "entry")

    # A partition of the site's own is neither defined twice nor fenced off.
    owners_cluster(
        "PartitionName=hpc Nodes=ALL Default=YES", "PartitionName=spare Nodes=n4 MaxTime=90 MaxCPUsPerNode=6"
    )
    before = running()
    kit, said = set_up("--partition=spare", "--set", "backfill_max_jobs = 7")
    assert changes(before) == {"hpc DenyAccounts": "grid", "AccountingStorageEnforce": "associations,limits"}
    assert "as it is" in said
    settings = (kit / "condor/80-backfill-site.conf").read_text()
    assert all(f"BACKFILL_MAX_{each}\n" in settings for each in ("MINUTES = 90", "CORES = 6", "JOBS = 7"))
