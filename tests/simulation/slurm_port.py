"""The way from a GAHP to the controllers, on which answers come late, wrong or not at all."""

import asyncio
from collections import Counter

from blahp_py.guard.avoidance import names_in
from blahp_py.slurm.commands import REQUEST_SECONDS
from blahp_py.slurm.interface import AnswerLost, Busy, NoAccounting, QueueFull, Refused, WaitingJob
from tests.simulation.truth import Payload

MESSAGE_TIMEOUT = 10


class Network:
    """Of one cluster. `faults` counts those of each kind that are in force."""

    def __init__(self):
        self.faults = Counter()
        self.submit_limit = None
        self.tokens = self.refilled_at = 0


class SlurmPort:
    def __init__(self, world, local, process):
        self._world, self._local, self._process = world, local, process

    def _cluster(self, name):
        if (name or self._local) not in self._world.clusters:
            raise Refused(f"Invalid cluster name {name}")
        return self._world.clusters[name or self._local], self._world.networks[name or self._local]

    async def _request(self, network, carry_out):
        """It is carried out even if its sender dies."""
        world, faults, answer = self._world, network.faults, asyncio.Future()
        if faults["down"]:
            await asyncio.sleep(MESSAGE_TIMEOUT)
            raise Busy("Unable to contact slurm controller (connect failure)")
        await self._sit_out_rate_limit(network)
        delay = world.chance.uniform(1, 3 * MESSAGE_TIMEOUT) if faults["slow"] else world.chance.uniform(0.002, 0.02)
        is_lost = delay > MESSAGE_TIMEOUT or (faults["losing answers"] and world.chance.random() < 0.5)

        def arrive():
            try:
                if not faults["down"]:
                    result = carry_out()
                    if not is_lost:
                        answer.set_result(result)
                elif not is_lost:
                    answer.set_exception(AnswerLost("Zero Bytes were transmitted or received"))
            except (Busy, Refused) as error:
                if not is_lost:
                    answer.set_exception(error)

        world.loop.later(delay, lambda: answer.cancelled() or arrive())
        if is_lost:
            await asyncio.sleep(MESSAGE_TIMEOUT)
            raise AnswerLost("Socket timed out on send/recv operation")
        return await answer

    async def _sit_out_rate_limit(self, network):
        """Slurm's default: a bucket of 30 that gains two a second. A client that finds it empty sleeps ever longer."""
        tries = 0
        while network.faults["rate limit"]:
            second = int(self._world.loop.now)
            network.tokens = min(30, network.tokens + 2 * (second - network.refilled_at))
            network.refilled_at = second
            if network.tokens:
                network.tokens -= 1
                return
            tries += 1
            if tries * (tries + 1) / 2 > REQUEST_SECONDS:
                raise AnswerLost("no answer in time")
            await asyncio.sleep(tries)

    async def submit(self, job, seconds):
        name, excluded = job.script.split("|")
        cluster, network = self._cluster(name)
        owner = self._world.tries[job.name]
        if seconds < 1:
            raise Busy("earlier sbatch commands are still waiting for the controller")

        def enqueue():
            if network.submit_limit is not None and cluster.live_count >= network.submit_limit:
                self._world.checks.on_request(self._process, "refused sbatch")
                raise QueueFull("QOSMaxSubmitJobPerUserLimit")
            made = cluster.enqueue(job.name, job.workdir, owner.job.payload, owner, names_in(excluded))
            if network.faults["submitting twice"]:
                made = cluster.enqueue(job.name, job.workdir, owner.job.payload, owner, names_in(excluded))
            return made.row.id, name

        return await self._request(network, enqueue)

    async def jobs(self, cluster):
        cluster, network = self._cluster(cluster)
        self._world.checks.on_request(self._process, f"listing of {cluster.name}")
        return await self._request(network, lambda: {} if network.faults["listing nothing"] else cluster.listing())

    async def look_up(self, cluster, ids):
        cluster, network = self._cluster(cluster)
        self._world.checks.on_request(self._process, f"look-up in {cluster.name}")
        listing = await self._request(network, cluster.listing)
        return {slurm_id: listing[slurm_id] for slurm_id in ids if slurm_id in listing}

    async def history(self, cluster, ids, since):
        cluster, network = self._cluster(cluster)
        self._world.checks.on_request(self._process, f"sacct of {cluster.name}")
        await asyncio.sleep(0.02)
        if not self._world.plan.has_accounting:
            raise NoAccounting("Slurm accounting storage is disabled")
        if network.faults["accounting down"]:
            raise Busy("Problem talking to the database")
        return [job.in_accounting for slurm_id in ids for job in cluster.accounted.get(slurm_id, ())]

    async def cancel(self, cluster, ids, name="", only_pending=False):
        cluster, network = self._cluster(cluster)

        def cancel():
            for job in (cluster.jobs[slurm_id] for slurm_id in ids if slurm_id in cluster.jobs):
                is_selected = name in ("", job.row.name) and (job.row.state == "PENDING" or not only_pending)
                if is_selected and job.is_live and not job.ending_as:
                    self._world.checks.on_cancel(job)
                    cluster.stop(job, "CANCELLED")

        await self._request(network, cancel)

    async def requeue(self, cluster, slurm_id, held):
        cluster, network = self._cluster(cluster)

        def requeue():
            if slurm_id not in cluster.jobs or cluster.jobs[slurm_id].row.state == "PENDING":
                raise Refused("Invalid job id specified, or the job is pending")
            cluster.requeue(cluster.jobs[slurm_id])

        await self._request(network, requeue)

    async def waiting_jobs(self, cluster):
        cluster, network = self._cluster(cluster)
        pending = await self._request(network, lambda: cluster.with_state("PENDING"))
        return [
            WaitingJob(job.row.id, job.row.name, "", "", "backfill", "", ",".join(sorted(job.excluded)))
            for job in pending
        ]

    async def exclude(self, cluster, ids, nodes):
        cluster, network = self._cluster(cluster)
        for job in await self._request(network, lambda: [cluster.jobs[each] for each in ids if each in cluster.jobs]):
            job.excluded = names_in(nodes)

    async def partitions(self, cluster):
        cluster, network = self._cluster(cluster)
        return await self._request(network, lambda: {"backfill": ",".join(cluster.nodes)})

    async def default_account(self, cluster):
        return "grid"


PARKED = Payload(-1)
"""Slurm takes such a job, and never starts it."""
