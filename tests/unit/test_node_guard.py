"""The node guard's cores: lists of nodes, the fold over decisions, the detector, and the monitor's table."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from blahp_py.errors import BadRequest
from blahp_py.guard import checks, hostlist
from blahp_py.guard.avoidance import Layout, Wishes, avoidance
from blahp_py.guard.black_holes import LONGEST_BLOCK, Detector, Rules, Run
from blahp_py.guard.blocks import TRIAL_SECONDS, Blocks, is_own, scopes_of
from blahp_py.guard.node_guard import run_of
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.ledger.records import Decision

NODES = [f"n{number}" for number in range(1, 9)]
nodes = st.sampled_from(NODES)
node_sets = st.frozensets(nodes)


def order(action, subject, scope="", by="root", at=1, until=0):
    return Decision(at, "node", action, subject, "why", scope, by, until)


def own_block(node):
    return order("block", node, "user:pilot", "", until=600)


def blocked(blocks, vo="", account="", user="pilot", cluster="", now=10):
    return hostlist.compress(node for node, _ in blocks.binding(cluster, scopes_of(user, vo, account), now))


@pytest.mark.parametrize(
    ("text", "names"),
    [("n[08-10,3]", "n08 n09 n10 n3"), ("r[1-2]n[1-2]", "r1n1 r1n2 r2n1 r2n2"),
     (" a, b\r\nn[1, 2]-ib a", "a b n1-ib n2-ib")],
)  # fmt: skip
def test_a_list_of_nodes(text, names):
    assert hostlist.expand(text) == names.split()


@pytest.mark.parametrize("text", ["n[1", "n1]", "n[]", "n[3-1]", "n[a]", "n;1", "-n", "n[1-999999999]", "n[0-999]" * 3])
def test_what_is_no_list_of_nodes(text):
    with pytest.raises(BadRequest):
        hostlist.expand(text)


@given(st.sets(st.from_regex(r"(n|r1n)[019]{0,3}(-ib)?", fullmatch=True)))
@example({"n09", "n10", "n9", "n099", "n100", "n99"})
def test_compressing_loses_and_adds_no_node(names):
    assert sorted(hostlist.expand(hostlist.compress(names))) == sorted(names)


def test_a_block_binds_its_group_on_its_cluster_until_it_lapses():
    given = [order("block", "n1", "vo:CMS"), order("block", "n2", "account:a"), order("block", "n3", until=20)]
    blocks = Blocks([*given, order("block", "n4@beta"), own_block("n5"), order("block", "n[")])
    assert blocked(blocks, vo="cms") == "n[1,3,5]"
    assert blocked(blocks, account="a", user="other", now=20) == "n2"
    assert blocked(blocks, cluster="beta") == "n4"


def test_who_lifts_what():
    given = [order("block", "n[1-3]", "vo:cms", by) for by in ("root", "check:a", "check:b")] + [own_block("n1")]

    def left(*lifts):
        return {(each.range, each.decision.by) for each in Blocks([*given, *lifts]).standing(10) if "1" in each.range}

    assert left(order("unblock", "n1", "vo:cms", "check:A", 2)) == {
        ("n[1-3]", "root"),
        ("n[1-3]", "check:b"),
        ("n1", ""),
    }
    assert left(order("unblock", "n1", "user:pilot", "", 2)) == left() - {("n1", "")}
    assert left(order("unblock", "n1", "vo:cms", at=2)) == {("n1", "")}
    assert left(order("unblock", "n1", at=2)) == set()


@given(node_sets, node_sets, node_sets, node_sets)
def test_orders_bind_and_the_guards_blocks_never_strand_a_job(ordered, own, required, excluded):
    binding = [(node, order("block", node)) for node in (*ordered, "gone")] + [(node, own_block(node)) for node in own]
    usable, required = set(NODES[:6]) - excluded, required & set(NODES[:6]) - excluded
    layout = Layout({"backfill": frozenset(NODES[:6]), "other": frozenset(NODES)})
    found = avoidance(binding, layout, Wishes("backfill", ",".join(required), ",".join(excluded)))
    assert ordered & usable <= found.nodes <= (ordered | own) & usable
    assert found.leaves_room == (not ordered & required and not (usable and usable <= ordered))
    if usable - ordered - (own - required):
        assert found.nodes == (ordered | own - required) & usable


def test_a_node_is_spelled_as_slurm_spells_it():
    layout = Layout({"p": frozenset({"WN1.example.org", "wn2"})})
    assert avoidance([("wn1", order("block", "wn1"))], layout, Wishes()).nodes == {"WN1.example.org"}


class World:
    def __init__(self, size=8):
        self.now, self.blocks, self.decisions, self._runs = 1000, Blocks(), [], {}
        self.detector, self.rules = Detector("pilot", ""), Rules(5, 600, size)

    def run(self, node, count=1, fails=True, seconds=1):
        for _ in range(count):
            self.now += 1
            self._runs[str(len(self._runs)), self.now] = Run(node, self.now, seconds, fails)
        return self

    def after(self, seconds=1):
        self.now += seconds
        self.detector.observe(self._runs, self.now)
        decisions = self.detector.decide(self.blocks, self.rules, self.now)
        for decision in decisions:
            self.blocks.apply(decision)
        self.decisions += decisions
        return [f"{each.action} {each.subject}" for each in decisions]

    @property
    def blocked(self):
        return {node for node, _ in self.blocks.in_force("", self.now)}


def test_it_takes_several_failures_in_a_row_and_in_a_short_time():
    assert World().run("n1", 4).after() == []
    assert World().run("n1", 4).run("n1", fails=False).run("n1", 4).after() == []
    assert World().run("n1", 5).after(600) == []
    assert World().run("n1", fails=False).run("n1", 5).after() == ["block n1"]


def test_a_payload_that_often_fails_needs_a_longer_streak():
    world = World()
    for node in "n2", "n3":
        world.run(node, 2).run(node, 2, fails=False)
    assert world.run("n1", 9).after() == []
    assert world.run("n1").after() == ["block n1"]


def test_a_broken_rack_is_blocked_while_jobs_do_well_elsewhere():
    world = World().run("n7", fails=False).run("n8", fails=False)
    assert sorted(world.run("n1", 12).run("n2", 12).run("n3", 12).after()) == ["block n1", "block n2", "block n3"]


def test_a_broken_payload_is_found_out_and_not_held_against_the_nodes_once_it_is_mended():
    world = World()
    assert [world.run(node, 50).after() for node in NODES[:4]] == [
        ["block n1"],
        ["block n2"],
        ["unblock n1", "unblock n2"],
        [],
    ]
    assert world.run("n5", fails=False).after() == []


def test_failed_trials_double_the_block_and_a_passed_one_ends_it():
    world = World()
    world.run("n1", 5).after()
    for _ in range(7):
        assert world.after(world.decisions[-1].until - world.now - 1) == []
        assert (world.after(), world.blocked) == (["trial n1"], set())
        assert world.run("n1").after() == []
        assert world.run("n1").after() == ["block n1"]
    lengths = [each.until - each.at for each in world.decisions if each.action == "block"]
    assert lengths == [600, 1200, 2400, 4800, 9600, 19200, LONGEST_BLOCK, LONGEST_BLOCK]
    world.after(LONGEST_BLOCK)
    assert world.run("n1", fails=False).after() == ["unblock n1"]
    assert world.run("n1", 5).after() == ["block n1"]
    assert world.after(600 + TRIAL_SECONDS) == ["unblock n1"]


def test_an_admins_unblock_forgives_the_failures_so_far():
    world = World()
    world.run("n1", 9).after()
    world.blocks.apply(order("unblock", "n1", at=world.now))
    assert world.after() == []


steps = st.lists(st.tuples(nodes, st.integers(1, 12), st.booleans(), st.sampled_from([1, 1, 1, 700])), max_size=25)


@given(steps, st.integers(1, 8))
def test_whatever_happens_half_the_nodes_stay_and_a_restart_changes_nothing(steps, size):
    world, failed = World(size), set()
    for node, count, fails, pause in steps:
        node = NODES[NODES.index(node) % size]
        failed |= {node} if fails else set()
        world.run(node, count, fails).after(pause)
        assert len(world.blocked) <= size // 2
        assert world.blocked <= failed
    assert all(is_own(each) and each.reason for each in world.decisions)
    assert Blocks(world.decisions).standing(world.now) == world.blocks.standing(world.now)


@given(st.permutations(NODES), st.integers(1, 30))
def test_a_payload_that_fails_everywhere_leaves_nothing_blocked(order, count):
    world = World()
    for node in order:
        world.run(node, count).after()
        assert len(world.blocked) <= 2
    assert world.blocked == set()


@given(st.sampled_from(["FAILED", "PREEMPTED", "CANCELLED", "TIMEOUT", "COMPLETED"]), st.booleans(), st.integers(0, 99))
def test_only_a_quick_failure_of_its_own_counts(state, was_preempted, elapsed):
    run = run_of(SlurmJob("1", "job", state, was_preempted=was_preempted, elapsed=elapsed, node="n1"))
    assert bool(run and run.has_failed) == (state == "FAILED" and not was_preempted and elapsed <= 60)


TABLE = checks.parse_table('["CVMFS-*"]\ngroups = ["VO: cms", "account:a"]\n[host]\ngroups = "everyone"\nsoft = true')


def handle(blocks, check, state, is_hard=True):
    event = checks.Event("n1", "", check, state, is_hard, "")
    changes = checks.orders_for(event, checks.rules_for(check, TABLE), blocks, 1)
    for change in changes:
        blocks.apply(change)
    return [f"{each.action} {each.scope}".strip() for each in changes]


def test_a_monitors_events():
    blocks = Blocks()
    assert handle(blocks, "cvmfs-cms", "critical", is_hard=False) == handle(blocks, "other", "critical") == []
    assert handle(blocks, "cvmfs-cms", "critical") == ["block account:a", "block vo:cms"]
    assert handle(blocks, "cvmfs-cms", "critical") == handle(blocks, "cvmfs-cms", "unknown") == []
    assert handle(blocks, "host", "down", is_hard=False) == ["block"]
    assert handle(blocks, "host", "up", is_hard=False) == ["unblock"]
    assert (blocked(blocks, vo="cms"), blocked(blocks)) == ("n1", "")
    assert handle(blocks, "cvmfs-cms", "warning") == ["unblock account:a", "unblock vo:cms"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[a", "not TOML"), ("a = 1", "must be a table"), ("[a]", "list of strings"), ("[a]\ngroups = ['cms']", "vo:NAME"),
     ("[a.b]\ngroups = 'everyone'", "needs quotes"), ("[a]\ngroups = 'everyone'\nstates = ['ok']", "the states are")],
)  # fmt: skip
def test_a_wrong_table_says_why(text, cause):
    with pytest.raises(BadRequest, match=cause):
        checks.parse_table(text)
