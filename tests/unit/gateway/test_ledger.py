"""The ledger's format, and what two GAHPs can do to one row."""

import asyncio
import contextlib
import dataclasses
import sqlite3
import time
from pathlib import Path

import pytest

from blahp_py.job.attempt import Attempt, End, Outcome, State
from blahp_py.ledger.ledger import Ledger, LedgerUnavailable

FORMAT_1 = Path(__file__).with_name("ledger-format-1.sql")


@pytest.fixture
def in_ledger(tmp_path):
    def run(work):
        async def opened():
            return await work(Ledger(lambda: tmp_path, on_new_file=lambda: None))

        return asyncio.run(opened())

    return run


def execute(folder, script):
    with contextlib.closing(sqlite3.connect(folder / "ledger.sqlite")) as connection:
        connection.executescript(script)


def test_a_stale_copy_undoes_nothing(in_ledger):
    fresh = Attempt("tag", 1, "key", "/home/\udcff", 5, slurm_id="42", gahp_id="id", named_at=2, state=State.ENDED)
    fresh.outcome = Outcome(End.EXITED, "Exited", 0)
    stale = Attempt("tag", 1, "key", "/home/\udcff", 4, state=State.PENDING, outcome=Outcome(End.UNKNOWN, "?", None, 9))

    async def save_both(ledger):
        for copy in fresh, stale:
            ledger.save(copy)
            assert await ledger.flush()
        return await ledger.with_gahp_id("id")

    [stored] = in_ledger(save_both)
    stored_fields = [field.name for field in dataclasses.fields(Attempt) if field.init]
    assert [getattr(stored, name) for name in stored_fields] == [getattr(fresh, name) for name in stored_fields]


def test_only_what_was_closed_long_ago_is_pruned(in_ledger):
    async def prune(ledger):
        for tag, closed_at in ("old", 10), ("open", None), ("recent", time.time()):
            ledger.save(Attempt(tag, 1, "key", closed_at=closed_at), "created")
        ledger.prune(before=time.time() - 100)
        await ledger.flush()
        return await ledger.with_job_key("key")

    assert {attempt.tag for attempt in in_ledger(prune)} == {"open", "recent"}


def test_format_1_opens(in_ledger, tmp_path):
    execute(tmp_path, FORMAT_1.read_text())
    [attempt] = in_ledger(lambda ledger: ledger.with_gahp_id("slurm/20270115/1"))
    assert (attempt.slurm_id, attempt.outcome.end, attempt.outcome.exit_code) == ("1", End.EXITED, 1)


def test_a_later_releases_file_is_left_untouched(in_ledger, tmp_path):
    execute(tmp_path, "PRAGMA journal_mode = WAL; CREATE TABLE future (x); PRAGMA user_version = 99")
    before = (tmp_path / "ledger.sqlite").read_bytes()
    with pytest.raises(LedgerUnavailable, match="format 99"):
        in_ledger(lambda ledger: ledger.with_gahp_id("id"))
    assert (tmp_path / "ledger.sqlite").read_bytes() == before
