"""Holds the simulator's Slurm, schedd and gridmanager to the real ones: one story on both, with the same sights."""

import asyncio
import re
from pathlib import Path
from unittest import mock

import pytest

from blahp_py.adapters.schedd import read_schedd
from blahp_py.config.loading import Config
from blahp_py.gateway.gateway import Gateway
from blahp_py.job.job_directory import job_directory
from blahp_py.slurm.commands import Commands
from blahp_py.slurm.interface import BatchJob, SlurmError
from tests.simulation.plan import Plan
from tests.simulation.schedd_port import ScheddPort
from tests.simulation.slurm_port import PARKED, SlurmPort
from tests.simulation.truth import ENDLESS, CondorJob, Payload, Try
from tests.simulation.world import World
from tests.support import condor, site, slurm

PAYLOADS = {
    "parked": (PARKED, "#SBATCH -p parked\ntrue"),
    "fails": (Payload(0.1, exit_code=3), "#SBATCH -p backfill\nexit 3"),
    "runs": (Payload(ENDLESS), "#SBATCH -p backfill --requeue\nsleep 600"),
}


async def until(probe):
    for _ in range(400):
        if found := await probe():
            return found
        await asyncio.sleep(0.3)
    raise AssertionError(f"waited in vain for {probe}")


async def slurm_story(port, submit, preempt, limit_submissions):
    seen = []

    async def reaches(slurm_id, state):
        async def has_state():
            job = (await port.jobs(""))[slurm_id]
            return job.state == state and job

        job = await until(has_state)
        seen.append((job.name, job.state, job.exit_code, job.was_preempted, job.restarts, bool(job.node)))

    parked, failing, running = [await submit(name) for name in PAYLOADS]
    await reaches(failing, "FAILED")
    await reaches(running, "RUNNING")
    await port.cancel("", [parked], name="another name")
    await port.cancel("", [running, failing, "999"], only_pending=True)
    await reaches(parked, "PENDING")
    await reaches(running, "RUNNING")
    seen += [sorted(await port.look_up("", ids)) for ids in (["999"], [parked], [running, "999"])]
    await port.cancel("", [parked], name="parked")
    await reaches(parked, "CANCELLED")
    preempt(running)
    await reaches(running, "PREEMPTED")

    async def accounted():
        jobs = await port.history("", [failing, running, "999"], since="2020-01-01")
        return all(job.has_ended for job in jobs) and len(jobs) == 2 and jobs

    seen += sorted((job.name, job.state, job.exit_code, job.was_preempted) for job in await until(accounted))
    limit_submissions()
    with pytest.raises(SlurmError) as refusal:
        await submit("parked")
    return [*seen, type(refusal.value)]


async def simulated_slurm(world):
    port, cluster = SlurmPort(world, "alpha", world.loop.new_process("client")), world.clusters["alpha"]

    async def submit(name):
        world.tries[name] = Try(name, CondorJob(None, "", "", "", PAYLOADS[name][0]), set())
        return (await port.submit(BatchJob("|", name, "/tmp"), 60))[0]

    def preempt(slurm_id):
        cluster.stop(cluster.jobs[slurm_id], "PREEMPTED")

    world.checks.on_cancel = world.checks.on_request = lambda *_: None  # They are for the gateway, and this is none.
    return await slurm_story(port, submit, preempt, lambda: setattr(world.networks["alpha"], "submit_limit", 0))


async def real_slurm():
    config = Config()
    port = Commands(lambda: config)

    async def submit(name):
        return (await port.submit(BatchJob(f"#!/bin/bash\n{PAYLOADS[name][1]}\n", name, "/tmp"), 60))[0]

    def limit_submissions():
        site.sh("sacctmgr -i modify user root set MaxSubmitJobs=0")
        site.wait(lambda: re.search(r"MaxSubmitJobs=0\(", site.sh("scontrol show assoc_mgr users=root")), "the limit")

    return await slurm_story(port, submit, lambda _: slurm.claim_nodes(), limit_submissions)


@pytest.mark.suites("bookworm", "trixie", "forky")
@pytest.mark.site("dbd", "slurm")
def test_slurm():
    site.sh("sacctmgr -i add account owners; sacctmgr -i add user hpc account=owners")
    slurm.configure("AccountingStorageEnforce=associations,limits")
    assert asyncio.run(real_slurm()) == World(0, Plan()).play(simulated_slurm)


async def condor_story(ce):
    """The schedd's status and whether it has an id, and the requests other than status, after each act of a user."""
    seen = []

    async def reaches(job, status, has_id):
        async def is_so():
            found = await ce.look(job)
            return found and (found.status, bool(found.gahp_id)) == (status, has_id)

        await until(is_so)
        seen.append(ce.requests())

    job = ce.submit("parked")
    await reaches(job, condor.IDLE, True)
    ce.hold(job)
    await reaches(job, condor.HELD, False)
    ce.release(job)
    await reaches(job, condor.IDLE, True)
    ce.remove(job)
    await reaches(job, condor.REMOVED, False)
    await reaches(ce.submit("fails"), condor.COMPLETED, False)
    await reaches(ce.submit("parked", is_refused=True), condor.HELD, False)
    return seen


class SimulatedCe:
    def __init__(self, world, calls):
        self._schedd, self._calls = world.schedds[0], calls
        self.release, self.remove = self._schedd.release, self._schedd.remove
        self._schedd.release = lambda job: None

    def submit(self, name, is_refused=False):
        return self._schedd.submit(PAYLOADS[name][0], "forbidden" if is_refused else "home")

    def hold(self, job):
        self._schedd.hold(job, "by its user")

    async def look(self, job):
        return (await ScheddPort(self._schedd).view([job.directory])).jobs.get(job.directory)

    def requests(self):
        return list(self._calls)


class RealCe:
    def submit(self, name, is_refused=False):
        queue = "nosuch" if is_refused else "parked" if name == "parked" else "backfill"
        return condor.submit_to_grid("exit 3", f"batch_queue = {queue}")

    def hold(self, job):
        site.run("condor_hold", job)

    def release(self, job):
        site.run("condor_release", job)

    def remove(self, job):
        site.run("condor_rm", job)

    async def look(self, job):
        directory = job_directory(site.sh("condor_config_val COLLECTOR_HOST"), condor.ad(job)["GlobalJobId"])
        return read_schedd([directory]).jobs.get(directory)

    def requests(self):
        log = Path("/var/log/condor/GridmanagerLog.pilot").read_text()
        return [name.lower() for name in re.findall(r"<- 'BLAH_JOB_(SUBMIT|CANCEL) ", log)]


def noting(calls, name):
    method = getattr(Gateway, name)
    return mock.patch.object(Gateway, name, lambda *arguments: calls.append(name) or method(*arguments))


@pytest.mark.both_suites
@pytest.mark.site("slurm", "condor")
def test_the_schedd_and_the_gridmanager():
    calls = []
    with noting(calls, "submit"), noting(calls, "cancel"):
        simulated = World(0, Plan(probe_interval=5)).play(lambda world: condor_story(SimulatedCe(world, calls)))
    assert simulated[-1] == ["submit", "cancel", "submit", "cancel", "submit", "submit"]
    assert asyncio.run(condor_story(RealCe())) == simulated
