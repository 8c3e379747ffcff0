"""Finds out what became of an sbatch whose answer was lost, or whose GAHP died."""

import asyncio
import contextlib
import time
from datetime import date, timedelta

from blahp_py.gateway.files import folder
from blahp_py.gateway.services import Services
from blahp_py.gateway.watching.poller import MIN_GAP
from blahp_py.job.attempt import Attempt, End, Outcome, State
from blahp_py.job.ids import GahpId
from blahp_py.slurm.interface import Refused, SlurmError

EMPTY_LISTINGS = 2
"""One proves nothing: the controller can answer it ahead of a submission that it has queued."""


class Recovery:
    """Its caller holds the job's lock."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self.doubts: dict[str, float] = {}
        """By cluster, when an attempt was last withdrawn whose sbatch may still land."""
        self.abandoned: set[Attempt] = set()
        """This GAHP's own attempts whose request failed while they were under way."""

    async def accept(self, attempt: Attempt, slurm_id: str, cluster: str) -> None:
        """Notes the attempt's Slurm job, and gives it the id that HTCondor will know it by."""
        registry = self._services.registry
        gahp_id = GahpId(date.today(), slurm_id, cluster)
        # A controller that has lost its state uses the same numbers on the same day. blahpd ignores the date.
        while (other := await registry.with_gahp_id(str(gahp_id))) and other is not attempt:
            gahp_id = gahp_id._replace(day=gahp_id.day + timedelta(days=1))
        attempt.slurm_id, attempt.cluster, attempt.state = slurm_id, cluster, State.PENDING
        attempt.known_since = time.monotonic()
        registry.assign(attempt, gahp_id)
        registry.ledger.save(attempt, "submitted", str(gahp_id))

    async def resolve(self, attempt: Attempt, deadline: float, cause: str) -> bool:
        """Finds the attempt's Slurm job, or else withdraws the attempt. Says whether there is a job."""
        with contextlib.suppress(TimeoutError, Refused):
            async with asyncio.timeout(deadline - time.monotonic()):
                if slurm_id := await self._search(attempt):
                    await self.accept(attempt, slurm_id, attempt.cluster)
                    return True
        self.doubts[attempt.cluster] = time.monotonic()
        return not await self.withdraw(attempt, cause)

    async def withdraw(self, attempt: Attempt, cause: str) -> bool:
        """Ends the attempt, unless a Slurm job has claimed it after all. Then that is its job."""
        placement, files = folder.placement_of(attempt), self._services.files
        while not await files.run(folder.withdraw, placement):
            if slurm_id := await files.run(folder.claimant, placement):
                await self.accept(attempt, slurm_id, attempt.cluster)
                return False
            await asyncio.sleep(1)  # The claim is there, but NFS does not show it yet.
        self._services.registry.end(attempt, Outcome(End.NOT_SUBMITTED, cause, ended_at=time.time()))
        return True

    async def _search(self, attempt: Attempt) -> str:
        poller, since, empty = self._services.pollers[attempt.cluster], time.monotonic(), 0
        while empty < EMPTY_LISTINGS:
            if claimant := await self._services.files.run(folder.claimant, folder.placement_of(attempt)):
                return claimant
            try:
                listing = await poller.listing_since(since)
            except Refused:
                raise
            except SlurmError:
                continue
            if tagged := [job.id for job in listing.jobs.values() if job.name == attempt.tag]:
                return min(tagged, key=lambda slurm_id: (len(slurm_id), slurm_id))
            await asyncio.sleep(MIN_GAP / 2 if (empty := empty + 1) < EMPTY_LISTINGS else 0)
            since = time.monotonic()
        return ""
