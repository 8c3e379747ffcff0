"""Threads that hang or cannot start, which mount a path is on, and what a host's files prove."""

import asyncio
import shutil
import threading
from unittest import mock

import pytest

from blahp_py.adapters.folders import HostFolders
from blahp_py.adapters.mounts import Mounts
from blahp_py.adapters.schedd import LocalSchedd
from blahp_py.concurrency.threads import Threads
from blahp_py.job.attempt import Attempt
from blahp_py.job.orphans import Caller
from blahp_py.ledger import location


@pytest.mark.parametrize("short_calls", [False, True])
def test_a_call_that_hangs_holds_up_no_other(short_calls):
    async def story():
        threads, gate = Threads("test", 2, short_calls), threading.Event()
        before, hanging, after = threads.run(int, "1"), threads.run(gate.wait), threads.run(int, "x")
        assert await before == 1
        with pytest.raises(ValueError, match="invalid literal"):
            await after
        assert not hanging.done()
        gate.set()
        assert await hanging

    asyncio.run(asyncio.wait_for(story(), 60))


@pytest.mark.parametrize("short_calls", [False, True])
def test_a_call_waits_until_a_thread_can_start(short_calls):
    async def story():
        with mock.patch.object(threading.Thread, "start", side_effect=RuntimeError("can't start new thread")) as start:
            answer = Threads("test", 1, short_calls).run(int, "1")
            while start.call_count < 3:
                await asyncio.sleep(0.01)
        assert await answer == 1

    asyncio.run(asyncio.wait_for(story(), 60))


def test_a_path_belongs_to_the_mount_that_its_links_lead_to(tmp_path):
    mounts, link = Mounts(), tmp_path / "scratch"
    link.symlink_to("/proc/sys")
    assert mounts.mount_point("/proc/no/such/folder") == "/proc" != mounts.mount_point(f"{link}/a")
    mounts.learn_links(f"{link}/a")
    assert mounts.threads_for(f"{link}/b") is mounts.threads_for("/proc/sys") is not mounts.threads_for(str(tmp_path))


def test_a_deleted_sandbox_is_evidence_but_a_missing_file_system_is_none(tmp_path):
    sandbox = tmp_path / "sandbox/0a1b/0a1b2c3d/ce_9619_ce_12.0_99"

    def is_deleted(workdir=sandbox):
        attempt = Attempt("1.0_bp1_0123456789abcdef_abcdef", 1, "key", str(workdir))
        return asyncio.run(HostFolders(None).is_sandbox_deleted(attempt))

    sandbox.mkdir(parents=True)
    assert not is_deleted()
    shutil.rmtree(tmp_path / "sandbox")
    assert not is_deleted()
    (tmp_path / "sandbox").mkdir()
    assert is_deleted()
    assert not is_deleted(tmp_path / "sandbox/an/ordinary/iwd")


@pytest.mark.parametrize(
    ("variable", "caller"), [("CONDOR_PARENT_ID", Caller.SCHEDD), ("BLAHPD_LOCATION", Caller.HOSTED_CE)]
)
def test_time_never_decides_in_a_ledger_that_has_served_a_ce(tmp_path, monkeypatch, variable, caller):
    monkeypatch.setattr(location, "SITE_FOLDER", tmp_path)
    for name in "CONDOR_PARENT_ID", "BLAHPD_LOCATION":
        monkeypatch.delenv(name, raising=False)
    assert asyncio.run(LocalSchedd().caller()) is Caller.GRIDMANAGER
    monkeypatch.setenv(variable, "set")
    assert asyncio.run(LocalSchedd().caller()) is caller
    monkeypatch.delenv(variable)
    assert asyncio.run(LocalSchedd().caller()) is Caller.HOSTED_CE
