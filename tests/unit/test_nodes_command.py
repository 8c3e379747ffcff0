"""`blahp-py nodes`, as far as it needs no Slurm."""

import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from blahp_py.admin import nodes
from blahp_py.admin.nodes import monitoring
from blahp_py.backfill import orders
from blahp_py.errors import BadRequest

MANUAL = Path(__file__).parents[2] / "docs/node-guard.md"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Returns the orders so far. The table is the manual's, as Windows saves it."""
    monkeypatch.setattr(orders, "PATH", tmp_path / "orders.jsonl")
    monkeypatch.setattr(monitoring, "CHECKS", tmp_path / "node-checks.toml")
    monitoring.CHECKS.write_text(
        re.search("```toml\n(.*?)```", MANUAL.read_text(), re.S)[1], "utf-8-sig", newline="\r\n"
    )

    def invoke(*words):
        assert CliRunner().invoke(nodes.command, words, catch_exceptions=False).exit_code == 0
        return [(each.action, each.subject, each.scope) for each in orders.read(orders.PATH)]

    return invoke


def test_a_recovery_lifts_its_block_even_if_the_table_is_broken(run):
    blocked = [("block", "wn01@beta", "vo:cms")]
    assert run("event", "WN01.example.org@Beta", "CVMFS-cms", "Critical", "hard") == blocked
    assert run("event", "wn01@beta", "cvmfs-cms", "CRITICAL", "HARD", "--help") == blocked
    monitoring.CHECKS.write_text("[")
    with pytest.raises(BadRequest, match=r"node-checks\.toml: it is not TOML"):
        run("event", "wn02", "host", "DOWN", "HARD")
    assert run("event", "wn01@beta", "cvmfs-cms", "OK", "SOFT") == [*blocked, ("unblock", "wn01@beta", "vo:cms")]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["block", "n[1-", "--reason", "x"], "no node or range"),
        (["block", "", "--reason", "x"], "names no nodes"),
        (["block", "n1@", "--reason", "x"], "names no nodes"),
        (["block", "n1", "--reason", "x", "--vo", ""], "--vo is empty"),
        (["block", "n1", "--reason", "x", "--hours", "nan"], "--hours must"),
        (["unblock", "n1", "--reason", " "], "--reason is empty"),
        (["event", "n[1-2]", "host", "DOWN", "HARD"], "one host"),
        (["event", "n1", "host", "HARD", "DOWN"], "STATE must be"),
    ],
)
def test_bad_input_gives_no_order(run, words, cause):
    with pytest.raises(BadRequest, match=cause):
        run(*words)
    assert not orders.PATH.exists()
