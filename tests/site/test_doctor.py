"""`blahp-py doctor` on real sites, each broken in many ways at once."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import condor, site, slurm
from tests.support.doctor import Report
from tests.support.routes import KIT

PARTITION = Path("/etc/slurm/backfill.conf")
SETTINGS = "/etc/blahp-py/config.d/50-site.toml"
TEMPLATE = "/etc/blahp-py/templates/directives.j2"
SITE_SCRIPT = "/etc/blahp/slurm_local_submit_attributes.sh"
EXTENDS = '{% extends "default/directives.j2" %}\n'
# blahp-py, with a probe that waits for a second and not for three minutes.
IMPATIENT = (
    sys.executable,
    "-c",
    "from blahp_py.admin import main; from blahp_py.admin.doctor import probe; probe.WAIT_SECONDS = 1; main.main()",
)


def set_condor(*lines):
    """In the files only: the daemons are not told."""
    site.write(condor.OVERRIDES, "\n".join([*lines, ""]))


def set_partition(*lines):
    site.write(PARTITION, "\n".join([*lines, ""]))
    site.restart("slurmctld")


@pytest.mark.site("dbd", "slurm", timeout=600)
def test_faults_of_slurm():
    Report().expect(
        ("schedd fault", "does not answer", "/var/log/condor"),
        ("partition warning", "admits 128, and Slurm has 8", "BACKFILL_MAX_CORES"),
        ("preemption warning", "partition parked", "PartitionName=parked"),
        ("grace warning", "5 s", "GraceTime=5"),
        ("fence fault", "no account grid", "database"),
        ("ledger warning", "/var/tmp", "/var/lib/blahp-py"),
    )

    site.run(KIT / "slurm/fence.sh", 50, "pilot")
    site.sh("sacctmgr -i add account physics; sacctmgr -i add user pilot account=physics")
    site.sh(f"sed -i '/AccountingStoreFlags/d' {slurm.CONFIG}")
    set_condor("""BACKFILL_ACCOUNTS = 'user:pilot2' = "grid"; '*' = "physics, absent";""")
    set_partition(
        "PreemptType=preempt/partition_prio",
        "PreemptMode=CANCEL",
        "PreemptParameters=youngest_first",
        "SchedulerType=sched/builtin",
        "PartitionName=backfill Nodes=ALL Default=YES State=DOWN PriorityTier=1 PreemptMode=OFF"
        " MaxTime=60 DenyAccounts=grid",
        "PartitionName=lowest Nodes=n1 PriorityTier=0 AllowAccounts=grid",
    )
    Report().expect(
        ("partition fault", "is DOWN", "State=DOWN"),
        ("partition fault", "names no partition", "backfill Nodes=ALL Default=YES"),
        ("partition fault", "Slurm has 60", "BACKFILL_MAX_MINUTES"),
        ("partition warning", "gaps", "sched/builtin"),
        ("tiers fault", "parked (tier 1)", "PriorityTier=1 "),
        ("tiers fault", "lowest (tier 0)", "PriorityTier=1 "),
        ("preemption fault", "never frees", "PartitionName=backfill"),
        ("grace fault", "0 s", "PartitionName=backfill"),
        ("grace fault", "no signal", "youngest_first"),
        ("accounting warning", "sacct", "slurm.conf"),
        ("fence fault", "does not enforce", "slurm.conf"),
        ("fence fault", "hpc admits", "PartitionName=hpc"),
        ("fence fault", "lowest admits", "AllowAccounts=grid"),
        ("entry fault", "does not admit the account grid", "DenyAccounts=grid"),
        ("fence fault", "pilot can charge physics", "database"),
        ("fence warning", "past 50", "BACKFILL_MAX_JOBS"),
        ("accounts fault", "no account absent", "BACKFILL_ACCOUNTS"),
        ("accounts fault", "physics is outside", "BACKFILL_ACCOUNTS"),
        ("accounts fault", "pilot2 charge grid", "BACKFILL_ACCOUNTS"),
        ("accounts fault", "pilot2 has no account", "database"),
    )

    site.sh("sacctmgr -i modify account grid set GrpSubmitJobs=-1")
    set_partition(
        "PriorityWeightAge=10", "PriorityWeightPartition=5", "PartitionName=backfill Nodes=ALL PriorityJobFactor=0"
    )
    Report().expect(
        ("tiers fault", "can be ahead", "PartitionName=backfill"),
        ("preemption fault", "never preempted", "slurm.conf"),
        ("fence fault", "no submit limit", "database"),
    )

    set_condor("BACKFILL_MAX_MINUTES = 240")
    set_partition((KIT / "slurm/backfill-weighted.conf").read_text())
    assert Report().having("ok") >= {"tiers", "preemption", "grace"}

    set_partition("PreemptType=preempt/qos", "PreemptMode=CANCEL", "PartitionName=backfill Nodes=ALL")
    Report().expect(
        ("preemption fault", "No QOS of the owners' preempts the pilots' QOS, normal", "database"),
        ("grace fault", "modify qos normal set GraceTime=300", "database"),
    )

    set_partition("PartitionName=backfill")
    site.sh("sacctmgr -i delete cluster alpha")
    Report().expect(
        ("partition fault", "has no nodes", "PartitionName=backfill"),
        ("accounting fault", "does not know this cluster", "database"),
    )


@pytest.mark.site("slurm", "condor", timeout=600)
def test_faults_of_htcondor_and_of_the_gateway():
    set_condor(
        f"SLURM_GAHP = {site.STOCK_GAHP}",
        "GRIDMANAGER_JOB_PROBE_INTERVAL = 300",
        "JOB_ROUTER_ROUTE_NAMES = Backfill Old",
        "JOB_TRANSFORM_NAMES = Mine",
        "DAEMON_LIST = MASTER SCHEDD",
        "BACKFILL_MAX_MEMORY = 32GB",
        "BACKFILL_ISSUER_VOS = 'a' \"b\"",
        "BACKFILL_PARTITION = absent",
        "SYSTEM_PERIODIC_HOLD = JobStatus ==",
    )
    site.write(SETTINGS, 'staging_dir = "/absent"\ntypo = 1\n', mode=0o600)
    site.write(TEMPLATE, EXTENDS + "{% block site %}\n{% iff %}\n{% endblock %}")
    site.write("/etc/blahp-py/templates/directive.j2", "")
    site.write(SITE_SCRIPT, 'true\necho "#SBATCH -p hpc"\necho "#SBATCH --signal=USR1"\n')
    site.sh("mount --mkdir -t tmpfs -o size=1m none /var/lib/blahp-py && mkdir /var/lib/blahp-py/hpc")
    site.write("/var/lib/blahp-py/pilot/ledger.sqlite", "not a database", "pilot")
    site.write("/var/lib/blahp-py/pilot2/ledger.sqlite", "", "pilot2")
    site.run("python3", "-m", "sqlite3", "/var/lib/blahp-py/pilot2/ledger.sqlite", "PRAGMA user_version = 99")
    report = Report()
    report.expect(
        ("gahp fault", "not a working blahp-py", site.STOCK_GAHP),
        ("polling warning", "300 s", "= 300"),
        ("routes fault", "lacks BackfillUniverse BackfillSeal", "= Mine"),
        ("routes fault", "lacks JOB_ROUTER", "MASTER SCHEDD"),
        ("routes fault", "32GB", "32GB"),
        ("routes fault", "not ClassAd syntax", "BACKFILL_ISSUER_VOS"),
        ("routes warning", "route Old", "Backfill Old"),
        ("policies warning", "not ClassAd syntax", "JobStatus =="),
        ("schedd fault", "older", "config.d"),
        ("partition fault", "no partition absent", "= absent"),
        ("accounting warning", "no accounting", "slurm.conf"),
        ("settings fault", "unknown setting", "typo = 1"),
        ("settings fault", "cannot read", SETTINGS),
        ("settings fault", "/absent", "staging_dir"),
        ("templates fault", "iff", "{% iff %}"),
        ("templates warning", "Nothing uses", "directive.j2"),
        ("site-script fault", "leave the pilots' partition", "-p hpc"),
        ("site-script fault", "no SIGTERM", "USR1"),
        ("ledger fault", "not hpc's alone", "blahp-py/hpc"),
        ("ledger fault", "0 MiB left", "/var/lib/blahp-py"),
        ("ledger fault", "damaged", "pilot/ledger"),
        ("ledger fault", "format 99", "pilot2/ledger"),
    )
    assert report.having("skipped") == {"entry", "tiers", "preemption", "grace"}

    # A CE's own HTCondor is found, and preferred to the host's.
    folder = site.make_folder("/etc/condor-ce/config.d")
    site.write("/etc/condor-ce/condor_config", f"LOCAL_CONFIG_DIR = {folder}\nDAEMON_LIST = MASTER SCHEDD JOB_ROUTER\n")
    shutil.copy(KIT.parent / "tests/support/ce_stand_in.conf", folder / "01-ce.conf")
    site.sh(f"cp {KIT}/condor/*.conf {folder}; rm {SETTINGS} {TEMPLATE} {SITE_SCRIPT}")
    assert Report().having("ok") >= {"gahp", "polling", "routes", "policies", "settings", "site-script"}

    site.write(
        folder / "99-local.conf",
        "SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) Big\nSUBMIT_REQUIREMENT_Big = xcount > 1\n",
    )
    site.sh("cd /var/lib/blahp-py/pilot && mv ledger.sqlite old && ln -s old ledger.sqlite")
    # The site can mount no network file system, so `stat` only says that it has.
    liar = site.write("/usr/local/bin/stat", "#!/bin/sh\necho nfs\n", mode=0o755)
    Report().expect(
        ("routes fault", "is not routed", "NAMES) Big"),
        ("ledger fault", "not a plain file", "pilot/ledger"),
        ("ledger fault", "locks do not hold on nfs", "/var/lib/blahp-py"),
    )
    liar.unlink()

    site.write(
        folder / "99-local.conf",
        "SLURM_GAHP = /root/blahp-py-gahp\n"
        "ROUTED_JOB_MAX_TIME = 4320\n"
        "HOLD_CLAUSE_2 = JobStatus == 1 && time() - EnteredCurrentStatus > 1800\n"
        "SYSTEM_PERIODIC_HOLD = $(HOLD_CLAUSE_2)\n"
        "ENABLE_JOB_RETRIES = False\n"
        "SYSTEM_PERIODIC_REMOVE_NAMES = Retry\n"
        "SYSTEM_PERIODIC_REMOVE_Retry = !$(ENABLE_JOB_RETRIES) && JobStatus == 1 && NumJobStarts > 0\n"
        "GRIDMANAGER_MAX_SUBMITTED_JOBS_PER_RESOURCE = 10\n"
        "JOB_ROUTER_POST_ROUTE_TRANSFORM_NAMES = After Big\n"
        "JOB_ROUTER_TRANSFORM_Big = SET remote_RequestMemory 9000\n",
    )
    site.sh(f"chmod 700 /root; ln -s {site.GAHP} /root/")
    site.write(SETTINGS, 'on_preemption = "requeue"')
    site.write(TEMPLATE, EXTENDS + "{% block preemption %}{% endblock %}")
    site.write(SITE_SCRIPT, "true\nif then\n")
    Report().expect(
        ("gahp fault", "cannot run", "/root/"),
        ("routes fault", "gets 9000M", "After Big"),
        ("policies fault", "idle cap", "> 1800"),
        ("policies fault", "10080 minutes", "= 4320"),
        ("policies fault", "on_preemption", "ENABLE_JOB_RETRIES = False"),
        ("policies warning", "only 10 jobs", "= 10"),
        ("preemption fault", "Slurm cancels", "PreemptMode=CANCEL GraceTime"),
        ("templates fault", "no --signal", TEMPLATE),
        ("site-script fault", "failed", "if then"),
    )

    site.sh(f"rm {folder}/[89]*")
    site.write(SETTINGS, 'slurm_binpath = "/nowhere"')
    report = Report()
    report.expect(("routes fault", "does not have", str(folder)), ("partition fault", "/nowhere/scontrol", ""))
    report.expect(("polling warning", "60 s", str(folder)))
    assert report.having("skipped") >= {"tiers", "accounting", "fence"}

    site.write(folder / "99-local.conf", "A = 1\nstray words\n")
    Report().expect(("gahp fault", "cannot read its configuration", "stray words"))


@pytest.mark.site("slurm", timeout=600)
def test_the_probe_finds_nodes_that_cannot_see_spool():
    nodes = [f"slurmd-n{number}" for number in range(1, 5)]
    site.stop(*nodes)
    site.make_folder("/var/spool/condor", "condor")
    hidden = f"mount -t tmpfs none /var/spool/condor && site start {' '.join(nodes)} >/dev/null 2>&1"
    site.run("unshare", "--mount", "sh", "-c", hidden)
    Report("--probe").expect(("probe fault", "could not run a job from /var/spool/condor", "config.d"))

    site.sh("install -d -m 1777 /shared")
    site.write(SETTINGS, 'staging_dir = "/shared"')
    assert "probe" in Report("--probe").having("ok")

    set_condor("BACKFILL_PARTITION = parked")
    Report("--probe", program=IMPATIENT).expect(("probe warning", "was cancelled", "PartitionName=parked"))
    assert slurm.jobs("CANCELLED")
    assert not slurm.jobs("PENDING")

    set_condor("SLURM_GAHP = /bin/true")
    Report("--probe").expect(("probe fault", "The GAHP ended", "= /bin/true"))

    set_condor("BACKFILL_PARTITION = absent")
    Report("--probe").expect(("probe fault", "Slurm refused", "slurm.conf"))
    assert not [path for path in Path("/var/spool/condor").iterdir() if re.match("blahp-py", path.name)]
