"""The setting `pools`, the choice of a target, the admins' orders, and retirement."""

import dataclasses
import json
import tomllib
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blahp_py.backfill import orders
from blahp_py.backfill.pools import Standing, choose, next_turn
from blahp_py.backfill.standby import Retirement, gateway_standby, targets_on_standby
from blahp_py.config.pools import Pool, Target, read_pools
from blahp_py.errors import GatewayError
from blahp_py.ledger.records import Decision

turns = st.floats(0, 1, exclude_max=True)
DAY = 86400


def read(text):
    return read_pools(tomllib.loads(text))


def test_a_pool_in_each_spelling():
    targets = (Target("a", "x"), Target("b"), Target("c", "y", 1, True))
    expected = (Pool("grid", targets),)
    assert read('[grid]\ntargets = { "a@x" = 1, b = 1 }\noverflow = { "c@y" = 1 }') == expected
    assert read('[Grid]\nTargets = ["a@X", " b"]\noverflow = "c@y"') == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("grid = 1", "a table for each pool"),
        ("[grid]", "from 1 to 32 targets"),
        ("[grid]\ntargets = ['a']\noverflow = ['a']", "each once"),
        ("[grid]\ntargets = 'a, b'", "pool grid has 'a, b'"),
        ("[grid]\ntargets = 'a@all'", "pool grid has 'a@all'"),
        ("[grid]\ntargets = { a = 0 }", "weights above 0"),
        ("[grid]\ntargets = { a = nan }", "weights above 0"),
        ("[grid]\ntarget = 'a'", "pool grid has target"),
        ("[grid]\ntargets = 'a'\nmax_pending = 0", "max_pending"),
        ("['a b']\ntargets = 'a'", "named with"),
    ],
)
def test_a_wrong_pool_names_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_a_later_file_replaces_only_the_pools_that_it_names(site_files):
    site_files.write("config.d/1.toml", "[pools.one]\ntargets = 'a'\n[pools.two]\ntargets = 'b@x'")
    site_files.write("config.d/2.toml", "[pools.one]\ntargets = 'c'")
    assert site_files.translate(Queue="ONE").options["partition"] == "c"
    first, second = site_files.translate(Queue="two").directives[:2]
    assert (first.text, second.text, first.origin) == ("--partition=b", "--clusters=x", "Queue, setting pools")
    assert site_files.translate(Queue="two@y").options["partition"] == "two"


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), turns, st.integers(1, 300))
def test_even_a_short_run_follows_the_weights(weights, turn, jobs):
    targets, got = [Target(f"p{number}", weight=weight) for number, weight in enumerate(weights)], Counter()
    for _ in range(jobs):
        turn = next_turn(turn)
        got[choose(dict.fromkeys(targets, Standing.OPEN), turn)] += 1
    assert all(abs(got[target] - jobs * target.weight / sum(weights)) < 4 for target in targets)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(Standing)), min_size=1, max_size=6), turns)
def test_a_worse_target_is_chosen_only_for_want_of_a_better(kinds, turn):
    standings = {Target(f"p{n}", is_overflow=is_overflow): each for n, (is_overflow, each) in enumerate(kinds)}
    chosen = choose(standings, turn)
    assert standings[chosen] is Standing.OPEN or Standing.OPEN not in standings.values()
    assert standings[chosen] is not Standing.UNREACHABLE or Standing.FULL not in standings.values()
    assert not (chosen.is_overflow and (False, standings[chosen]) in kinds)


def test_the_latest_order_holds(tmp_path):
    path, follower = tmp_path / "orders.jsonl", orders.Orders(tmp_path / "orders.jsonl")
    assert follower.current() == []
    resting, leaving = Decision(1, "pool", "standby", "a", "line\nbreak"), Decision(2, "gateway", "standby", "", "")
    orders.append(path, [resting, Decision(1, "pool", "standby", "b", ""), leaving])
    orders.append(path, [Decision(3, "pool", "in_service", "b", "")])
    assert (targets_on_standby(follower.current()), gateway_standby(follower.current())) == ({"a": resting}, leaving)


def test_a_bad_line_costs_no_other_order(tmp_path, caplog):
    order, path = Decision(1, "gateway", "standby", "", ""), tmp_path / "orders.jsonl"
    line = {"version": 1, **dataclasses.asdict(order)}
    bad = [line | {"version": 2}, line | {"at": "noon"}, line | {"subject": 1}, line | {"colour": ""}, []]
    bad += [line | {"until": 1.8e12}, line | {"at": -1e300}]
    path.write_text("\r\n".join(["\ufeff" + json.dumps(line), "", *map(json.dumps, bad), '{"version": 1, "a']))
    orders.append(path, [order])
    assert (orders.read(path), len(caplog.records)) == ([order, order], 8)


def test_a_full_file_takes_no_order(tmp_path, monkeypatch):
    monkeypatch.setattr(orders, "MAX_SIZE", 100)
    with pytest.raises(GatewayError, match="is full"):
        orders.append(tmp_path / "orders.jsonl", [Decision(1, "gateway", "standby", "", "")])


@pytest.mark.parametrize(
    ("change", "possible_at"),
    [
        ({}, 5 * DAY + 50), ({"last_job_ended_at": None}, 100), ({"standby": None}, None), ({"running": 1}, None),
        ({"idle": 1}, None), ({"in_schedd": 1}, None), ({"unread_sources": ["ledger of pilot"]}, None),
    ],
)  # fmt: skip
def test_retirement(change, possible_at):
    found = dataclasses.replace(Retirement(Decision(100, "gateway", "standby", "", ""), 0, 0, 0, [], 50, 5), **change)
    assert found.possible_at == possible_at
    assert not found.is_possible((possible_at or 1e12) - 1)
    assert found.is_possible(1e12) == (possible_at is not None)
