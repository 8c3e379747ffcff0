"""`init` and `doctor` on stubbed clusters: no rule of the owners' changes or is lost without a word."""

from types import SimpleNamespace

import pytest

from blahp_py.admin import init
from blahp_py.admin.common import cluster as cluster_module
from blahp_py.admin.common.associations import Accounting, Association
from blahp_py.admin.common.cluster import Cluster
from blahp_py.admin.doctor.checks.accounts import accounts
from blahp_py.admin.init.slurm_files import slurm_files
from blahp_py.errors import BadRequest, GatewayError


def association(account, user="", partition="", **limits):
    return Association(account, user, "" if user else "root", partition, ["normal"], "", "1", limits)


def database(*associations, jobs=()):
    accounting = Accounting("alpha", lambda program, *_: list(jobs) if program == "sacct" else [])
    accounting.associations = list(associations)
    accounting.default_accounts = {each.user: each.account for each in associations if each.user}
    return accounting


def cluster_with(folder, installed="", associations=(), **settings):
    (folder / "slurm.conf").write_text("Include backfill.conf\nPartitionName=hpc Nodes=ALL\n")
    (folder / "backfill.conf").write_text(installed)
    cluster = Cluster(SimpleNamespace(environment={}))
    cluster._local_settings = {
        "slurm_version": "24.11.5",
        "slurm_conf": str(folder / "slurm.conf"),
        "accountingstoragetype": "accounting_storage/slurmdbd",
        "maxjobcount": "10000",
        **settings,
    }
    cluster.nodes = []
    cluster.partitions = {"hpc": {"OverSubscribe": "NO", "PriorityTier": "1"}}
    cluster.accounting = database(*associations)
    return cluster


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("NodeName=old1 CPUs=4", "NodeName=old1"),
        ("partitionname=scavenge Nodes=ALL", "partitionname=scavenge"),
        ("PartitionName=DEFAULT PreemptMode=OFF MaxTime=60", "MaxTime=60"),
        ("PartitionName=DEFAULT DenyAccounts=grid,guests", "DenyAccounts=grid,guests"),
        ("Include more.conf", "Include more.conf"),
    ],
)
def test_a_line_that_the_kit_would_lose_is_named(tmp_path, line, named):
    (tmp_path / "more.conf").write_text("NodeName=old2\n")
    with pytest.raises(BadRequest) as refusal:
        slurm_files(cluster_with(tmp_path, f"# Ours.\r\n{line}\r\n"), "backfill", True, [])
    assert f"would lose {named} ({tmp_path}/backfill.conf:2)." in str(refusal.value)


def test_cluster_wide_keys_and_the_pilots_partition_are_carried_over(tmp_path):
    keys = ["SlurmctldHost=first", "SlurmctldHost=second", 'RebootProgram="/sbin/shutdown -r"']
    ours = ["PartitionName=backfill Nodes=n1", "PartitionName=DEFAULT PreemptMode=OFF DenyAccounts=grid"]
    text = slurm_files(cluster_with(tmp_path, "\n".join(keys + ours)), "backfill", True, []).texts["backfill.conf"]
    assert [line for line in text.splitlines() if line in keys] == keys
    assert "PartitionName=backfill Nodes=n1 " in text


@pytest.mark.parametrize("silent", ["slurmctld", "slurmdbd"])
def test_no_kit_is_written_over_a_merged_one_while_slurm_is_silent(tmp_path, monkeypatch, silent):
    def fail(*_, **__):
        raise GatewayError("It does not answer.")

    first_kit = slurm_files(cluster_with(tmp_path), "backfill", True, [])
    cluster = cluster_with(tmp_path, first_kit.texts["backfill.conf"])
    cluster.accounting = Accounting("alpha", fail)
    if silent == "slurmctld":
        cluster = Cluster(SimpleNamespace(environment={}))
        cluster._run = fail
    monkeypatch.setattr(cluster_module, "USUAL_CONF", str(tmp_path / "slurm.conf"))
    monkeypatch.setattr(init, "Cluster", lambda _: cluster)
    monkeypatch.setattr(init, "HTCondor", lambda _: SimpleNamespace(config_folder="config.d", knob=fail))

    with pytest.raises(GatewayError, match=r"would replace .*/backfill\.conf"):
        init.command(tmp_path / "kit")
    assert not (tmp_path / "kit").exists()

    (tmp_path / "backfill.conf").write_text("PartitionName=backfill Nodes=ALL\n")
    init.command(tmp_path / "kit")
    assert "incomplete" in (tmp_path / "kit/slurm/backfill.conf").read_text()


def test_changes_to_an_existing_account_are_shown(tmp_path):
    def shown(*associations, **settings):
        changes = slurm_files(cluster_with(tmp_path, "", associations, **settings), "backfill", True, []).changes
        return [change.what for change in changes if change.what.startswith("Account grid")]

    assert shown(association("grid", GrpSubmitJobs="20"), preempttype="preempt/qos") == [
        "Account grid, GrpSubmitJobs: 20 -> 2500, by fence.sh",
        "Account grid, QOS: normal -> grid_pilots, by fence.sh",
        "Account grid, DefaultQOS: unset -> grid_pilots, by fence.sh",
    ]
    assert shown(association("grid", GrpSubmitJobs="2500")) == []
    assert shown(preempttype="preempt/qos") == []


@pytest.mark.parametrize(
    ("job", "locked_out"),
    [
        ("ann|physics|a", []),
        ("ann||A", []),
        ("ann|physics|b", ["ann"]),
        ("ann||a,b", ["ann"]),
        ("bob|Physics|b", []),
        ("bob|biology|b", ["bob"]),
        ("eve||a", ["eve"]),
        ("pilot||a", []),
    ],
)
def test_an_association_must_fit_the_jobs_account_and_partition(job, locked_out):
    accounting = database(association("physics", "ann", "a"), association("physics", "bob"), jobs=[job])
    assert accounting.users_without_association(["pilot"]) == locked_out


@pytest.mark.parametrize(
    ("is_switched_only", "named", "level"),
    [(True, [], "warning"), (True, ["no-such-user"], "fault"), (False, [], "fault")],
)
def test_an_unused_map_line_is_no_fault_after_only_a_switch(tmp_path, is_switched_only, named, level):
    survey = SimpleNamespace(
        cluster=cluster_with(tmp_path, accountingstorageenforce="associations"),
        is_switched_only=is_switched_only,
        has_routes=not is_switched_only,
        named_users=named,
        mapped_users={"no-such-user": "map:3"},
        grid_users=["no-such-user"],
        account_map={},
        charging_users={},
        knob_place=str,
    )
    assert [(each.level, each.place) for each in accounts(survey)] == [(level, "map:3")] * 2
