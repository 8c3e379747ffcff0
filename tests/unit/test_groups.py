"""The tree of groups, the words that change it, its file, and the times of a downtime."""

import time
from pathlib import Path

import pytest

from blahp_py.admin.common.associations import Accounting
from blahp_py.admin.groups import editing, routes
from blahp_py.admin.groups.accounts import Accounts
from blahp_py.backfill import group_file
from blahp_py.backfill.downtime import CANCEL, KEEP, POLICY, REFUSE, downtimes, subject_for
from blahp_py.backfill.groups import MAX_GROUPS, Group, Tree
from blahp_py.errors import BadRequest, GatewayError
from blahp_py.ledger.records import Decision
from blahp_py.notation.times import parse_coming_time, parse_time

FORMAT_1 = """{"version": 1, "groups": {
    "atlas": {"members": ["vo:atlas"], "share": 75, "max_cores": 8, "partition": "Idle@beta", "has_account": true}
}}"""


def tree_of(*lines):
    tree = Tree([])
    for line in lines:
        name, *words = line.split("|")
        tree = editing.with_assignments(tree, name, words)
    return tree


def test_a_subgroup_inherits_and_can_only_lower_a_limit():
    tree = tree_of("a|share=3|max_cores=8|default_cores=4|qos=x|members=vo:a", "a.b|max_cores=16|default_cores=8", "c")
    inner = tree.require("a.b")
    assert [tree.setting(inner, name) for name in ("max_cores", "default_cores", "qos", "max_gpus")] == [
        8,
        8,
        "x",
        None,
    ]
    assert (tree.fraction(inner), tree.members(inner)) == (0.75, ("vo:a",))


def test_a_members_default_is_the_highest_group_that_names_it():
    tree = tree_of("a|members=vo:a", "a.open", "a.shut|members=user:x", "b", "b.c|members=vo:a", "z|members=user:x")
    assert tree.memberships() == {"vo:a": ["a", "b.c", "a.open"], "user:x": ["z", "a.shut"]}


@pytest.mark.parametrize(
    "words",
    [
        "share=75|members=vo:atlas,subject:https://iam.example.org/,a-1",
        "Share = 75%|MEMBERS=VO:atlas, Subject:https://iam.example.org/,a-1,",
        "share=075|max-idle=3|max_idle=|member+=vo:atlas user:x|members+=subject:https://iam.example.org/,a-1|members-=USER:X",
    ],
)
def test_words_as_admins_type_them(words):
    assert list(tree_of(f"a|{words}")) == [
        Group("a", ("vo:atlas", "subject:https://iam.example.org/,a-1"), {"share": 75})
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x.y", "needs a group x above it"),
        ("a b", "no group's name"),
        ("a_b", "would both have the route"),
        ("c|account=a", "would both have the account"),
        ("a|share", "Write NAME=VALUE"),
        ("a|share=-1", "whole number"),
        ("a|share+=1", "Only members"),
        ("a|max_memory=2GB", "with no unit"),
        ("a|max_cores=0", "from 1 up"),
        ("a|shar=", "no setting 'shar'"),
        ("a|members=atlas", "no member"),
        ("a|members=subject:factory", "no member"),
        ("a|members-=vo:cms", "has no member vo:cms"),
        ("a|members=vo:$(SPOOL)", "no member"),
        ("a|members=vo:x'=1;'y", "no member"),
        ('a|partition=x"\nDAEMON_LIST=', "one name"),
        ("a|qos=x --partition=hpc", "one name"),
    ],
)
def test_a_wrong_change_is_refused_with_the_cause(line, cause):
    with pytest.raises(BadRequest, match=cause):
        tree_of("a", "a.b", line)


def test_a_manager_can_change_only_the_shares_below():
    tree = tree_of("a|share=5", "a.b", "c")
    assert [group.share for group in editing.with_division(tree, "a", ["b=7"])] == [5, 7, 1]
    for word in "c=9", "a=9", "share=9", "b=x":
        with pytest.raises(BadRequest):
            editing.with_division(tree, "a", [word])
    with pytest.raises(BadRequest, match=r"subgroup a\.b first"):
        tree.without("a")
    with pytest.raises(BadRequest, match="There can be"):
        Tree([Group(f"g{number}") for number in range(MAX_GROUPS + 1)])


def test_the_file_of_format_1(tmp_path, monkeypatch):
    monkeypatch.setattr(group_file, "PATH", tmp_path / "groups.json")
    assert not group_file.read()
    group_file.PATH.write_text(FORMAT_1)
    groups = [Group("atlas", ("vo:atlas",), {"share": 75, "max_cores": 8, "partition": "Idle@beta"}, has_account=True)]
    assert list(group_file.read()) == groups
    group_file.write(group_file.read())
    assert list(group_file.read()) == groups
    for damaged in (
        "",
        "[" * 10**5,
        FORMAT_1.replace("1,", "2,"),
        FORMAT_1.replace("75", "[]"),
        FORMAT_1.replace("mem", ""),
    ):
        group_file.PATH.write_text(damaged)
        with pytest.raises(GatewayError, match="cannot be used"):
            group_file.read()


def test_another_account_is_not_charged_until_slurm_has_it():
    tree = Tree([Group("a", has_account=True)])
    assert "BACKFILL_GROUP_ACCOUNT" in routes.configuration(editing.with_assignments(tree, "a", ["share=2"]))
    assert "BACKFILL_GROUP_ACCOUNT" not in routes.configuration(editing.with_assignments(tree, "a", ["account=b"]))


def test_where_slurm_cannot_be_asked_every_command_is_given():
    tree = tree_of("a|share=3|members=vo:a", "a.b|members=user:x|max_running=2")
    commands = Accounts(tree, Accounting("", lambda *_: []), ["mapped"]).commands(Tree([]))
    assert [" ".join(command[2:]) for command in commands] == [
        "add account grid",
        "add user mapped account=grid",
        "add user x account=grid",
        "add account a parent=grid",
        "modify account where name=a set Fairshare=3",
        "add user mapped account=a",
        "add account a.b parent=a",
        "modify account where name=a.b set Fairshare=1 GrpJobs=2",
        "add user x account=a.b",
    ]


def test_the_kits_numbered_routes_are_those_that_groups_replace():
    shipped = (Path(__file__).parents[2] / "job_router/condor/86-backfill-shares.conf").read_text()
    assert "".join(map(routes.numbered_route, range(routes.NUMBERED_ROUTES))) + "\ninclude" in shipped
    assert f"% {routes.NUMBERED_ROUTES}\n" in shipped


def test_the_latest_order_for_a_start_holds():
    def order(action, start, end):
        return Decision(0, POLICY, action, subject_for(start), "", until=end)

    given = [order(KEEP, 500, 600), order(KEEP, 10, 50), order(KEEP, 90, 200), order(REFUSE, 90, 300)]
    given += [order(KEEP, 700, 800), order(CANCEL, 700, 800), Decision(0, POLICY, KEEP, "soon", "", until=900)]
    assert [each[:3] for each in downtimes(given, now=100)] == [(90, 300, True), (500, 600, False)]


def test_a_length_of_time_counts_forward():
    assert {parse_coming_time(text, 1000) for text in ("+2h", "2h", "in 2 hours", "+ 120M")} == {8200}
    assert parse_coming_time("now+2h", 1000) > time.time() > parse_coming_time("2h ago", 1e10)
    assert parse_coming_time("2030/1/31 9:00", 0) == parse_time("2030-01-31 09:00")
    with pytest.raises(BadRequest, match="year first"):
        parse_coming_time("01/02/2030", 0)
