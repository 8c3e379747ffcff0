"""Holds the stand-ins for the batch script, the folders and the locks to the real ones.

tests/site/test_simulator_contracts.py does the same for Slurm, the schedd and the gridmanager.
"""

import asyncio
import dataclasses
import signal
import subprocess
import sys

import pytest

from blahp_py.adapters.folders import HostFolders
from blahp_py.adapters.site import HostSite
from blahp_py.job.attempt import Attempt, End, InCondor
from blahp_py.job.tag import Tag
from blahp_py.ledger.locks import Locks
from blahp_py.translate.destination import Destination
from tests.simulation import host
from tests.simulation.batch_script import BatchScript
from tests.simulation.folders import Folders
from tests.simulation.plan import Plan
from tests.simulation.slurm_port import PARKED
from tests.simulation.world import World
from tests.support import ads, site
from tests.support.translation import NODE_ENVIRONMENT, SiteFiles, ad_text, write

PAYLOADS = {
    "exits 0": ("exit 0", 0, 0),
    "exits 75": ("exit 75", 75, 0),
    "exits 139": ("exit 139", 139, 0),
    "dies of a signal": ("kill -SEGV $$", 0, 11),
    "is stopped": ("trap 'exit 0' TERM; touch {started}; sleep 600 & wait", 0, 0),
    "saves": ("trap 'echo >>state; exit 0' TERM; touch {started}; while :; do sleep 0.1; done", 0, 0),
}
LIVES = {
    **{f"a payload that {name}": [("run", "42", name)] for name in PAYLOADS if name != "saves"},
    "withdrawn in time": [("withdraw",), ("run", "42", "exits 0")],
    "withdrawn too late": [("run", "42", "exits 0"), ("withdraw",), ("mark",)],
    "a second job": [("run", "42", "exits 139"), ("run", "43", "exits 0")],
    "requeued": [("run", "42", "is stopped"), ("run", "42", "exits 139")],
    "removed": [("run", "42", "exits 0"), ("remove",), ("run", "42", "exits 0"), ("withdraw",)],
}


async def live_through(steps, its_site, folders, ad, run_script):
    """All that the gateway can see after each step."""
    job, seen = await its_site.read(ad), []
    tag = Tag(job.condor_id, job.key, "abcdef")
    attempt = Attempt(str(tag), 0, job.key, job.workdir, condor=InCondor(cancel_cause=End.REMOVED))
    script = await its_site.script(job, tag, Destination())
    await folders.prepare(job, attempt, script, "backfill@beta")
    await folders.keep_ad(attempt, "the ad")
    seen.append((await folders.kept_ad(attempt), await folders.job_directory(attempt) != ""))
    actions = {"withdraw": folders.withdraw, "mark": folders.mark_spent, "remove": folders.remove}
    for name, *arguments in [("begin",), *steps]:
        if name == "run":
            seen.append(run_script(attempt, script, *arguments))
        elif name in actions:
            seen.append(await actions[name](attempt))
        evidence = await folders.evidence(attempt)
        record = evidence.record
        seen.append((await folders.phase(attempt), await folders.claimant(attempt)))
        seen.append((evidence.exists, evidence.claimed_by, evidence.is_complete, evidence.cancel_cause))
        seen.append((record.runs, record.node, record.exit_code, record.exit_signal, record.stop_signal))
        seen.append((evidence.asks_to_resume, evidence.is_resumable, bool(record.checkpoint)))
        seen.append([(each.queue, each.is_spent, each.is_orphaned) for each in await folders.traces(job)])
    return seen


def in_reality(steps, folder, **attributes):
    command, started = folder / "iwd/job.sh", folder / "started"

    def run_script(_attempt, script, slurm_id, payload):
        write(command, f"#!/bin/bash\n{PAYLOADS[payload][0].format(started=started)}\n", 0o755)
        environment = NODE_ENVIRONMENT | {"SLURM_JOB_ID": slurm_id}
        process = subprocess.Popen(["/bin/bash", write(folder / "script", script.text)], env=environment)
        if payload in ("is stopped", "saves"):
            site.wait(started.exists, "the payload to start")
            started.unlink()
            process.send_signal(signal.SIGTERM)
        return process.wait(120)

    async def story():
        its_site = HostSite(SiteFiles(folder).places)
        ad = ad_text(ads.submit_ad(Cmd=str(write(command, "")), Iwd=str(command.parent), **attributes))
        return await live_through(steps, its_site, HostFolders(its_site), ad, run_script)

    return asyncio.run(story())


def in_the_simulator(steps, resumes=""):
    async def story(world):
        def run_script(attempt, _script, slurm_id, payload):
            script = BatchScript(world.disk, attempt.tag, slurm_id, "n1")
            refusal = script.start(1)
            if refusal is not None:
                return refusal
            if payload in ("is stopped", "saves"):
                script.pass_on_sigterm(2)
            if payload == "saves":
                return script.save_and_leave(3, 1)
            return script.finish(3, *PAYLOADS[payload][1:])

        job = world.schedds[0].submit(dataclasses.replace(PARKED, resumes=resumes))
        return await live_through(steps, host.Site(world, "alpha"), Folders(world), f"{job.directory} 0", run_script)

    return World(0, Plan()).play(story)


@pytest.mark.parametrize("life", LIVES)
def test_the_batch_script_and_its_folder(life, tmp_path):
    assert in_the_simulator(LIVES[life]) == in_reality(LIVES[life], tmp_path)


@pytest.mark.parametrize(("resumes", "attributes"), [("always", {"SuccessCheckpointExitCode": 85}), ("once saved", {})])
@pytest.mark.parametrize("payloads", [["exits 0"], ["saves", "saves", "exits 139"]])
def test_a_job_that_resumes(payloads, resumes, attributes, tmp_path):
    steps = [("run", "42", payload) for payload in payloads]
    real = in_reality(steps, tmp_path, WhenToTransferOutput="ON_EXIT_OR_EVICT", **attributes)
    assert in_the_simulator(steps, resumes) == real


async def contend(locks, holders_session, kill_holder):
    """Whether the holder lives, and whether its lock and another can be had: before and after its death."""

    async def can_hold(name):
        try:
            async with asyncio.timeout(2), locks.hold(name):
                return True
        except TimeoutError:
            return False

    before = locks.is_alive(holders_session), await can_hold("job"), await can_hold("another job")
    kill_holder()
    return before, (locks.is_alive(holders_session), await can_hold("job"))


HOLDER = """
import asyncio, pathlib, sys
from blahp_py.ledger.locks import Locks

async def hold():
    locks = Locks(lambda: pathlib.Path(sys.argv[1]))
    async with locks.hold("job"):
        print(locks.session, flush=True)
        await asyncio.sleep(600)

asyncio.run(hold())
"""


def test_the_locks(tmp_path):
    async def story(world):
        its_host, holder = world.schedds[0].host, world.loop.new_process("holder")
        holders_locks = host.Locks(its_host, holder)
        holding = holders_locks.hold("job")
        await holding.__aenter__()
        return await contend(host.Locks(its_host, world.loop.new_process("other")), holders_locks.session, holder.kill)

    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], stdout=subprocess.PIPE) as holder:
        session = int(holder.stdout.readline())
        real = asyncio.run(contend(Locks(lambda: tmp_path), session, lambda: (holder.kill(), holder.wait())))
    assert real == World(0, Plan()).play(story) == ((True, False, True), (False, True))
