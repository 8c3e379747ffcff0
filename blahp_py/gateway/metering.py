"""Counts the requests to Slurm, their time and their failures, in the ledger, from where the metrics take them."""

from collections.abc import Awaitable, Sequence
from datetime import date
from typing import TypeVar

from blahp_py.gateway.ports import Clock
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.ledger.ledger import Ledger
from blahp_py.ledger.records import CallCount
from blahp_py.slurm.interface import BatchJob, NoAccounting, Slurm, SlurmError, WaitingJob

T = TypeVar("T")


class MeteredSlurm:
    def __init__(self, slurm: Slurm, ledger: Ledger, clock: Clock) -> None:
        self._clock = clock
        self._slurm = slurm
        self._ledger = ledger

    async def submit(self, job: BatchJob, seconds: float) -> tuple[str, str]:
        return await self._metered("submit", self._slurm.submit(job, seconds))

    async def jobs(self, cluster: str) -> dict[str, SlurmJob]:
        return await self._metered("jobs", self._slurm.jobs(cluster))

    async def look_up(self, cluster: str, ids: Sequence[str]) -> dict[str, SlurmJob]:
        return await self._metered("jobs", self._slurm.look_up(cluster, ids))

    async def history(self, cluster: str, ids: Sequence[str], since: date) -> list[SlurmJob]:
        return await self._metered("history", self._slurm.history(cluster, ids, since))

    async def cancel(self, cluster: str, ids: Sequence[str], name: str = "", only_pending: bool = False) -> None:
        await self._metered("cancel", self._slurm.cancel(cluster, ids, name, only_pending))

    async def hold(self, cluster: str, slurm_id: str) -> None:
        await self._metered("change", self._slurm.hold(cluster, slurm_id))

    async def release(self, cluster: str, slurm_id: str) -> None:
        await self._metered("change", self._slurm.release(cluster, slurm_id))

    async def requeue(self, cluster: str, slurm_id: str, held: bool) -> None:
        await self._metered("change", self._slurm.requeue(cluster, slurm_id, held))

    async def set_time_limit(self, cluster: str, slurm_id: str, limit: str) -> None:
        await self._metered("change", self._slurm.set_time_limit(cluster, slurm_id, limit))

    async def waiting_jobs(self, cluster: str) -> list[WaitingJob]:
        return await self._metered("survey", self._slurm.waiting_jobs(cluster))

    async def exclude(self, cluster: str, ids: Sequence[str], nodes: str) -> None:
        await self._metered("change", self._slurm.exclude(cluster, ids, nodes))

    async def partitions(self, cluster: str) -> dict[str, str]:
        return await self._metered("survey", self._slurm.partitions(cluster))

    async def default_account(self, cluster: str) -> str:
        return await self._metered("survey", self._slurm.default_account(cluster))

    async def _metered(self, operation: str, call: Awaitable[T]) -> T:
        began = self._clock.now().steady
        try:
            result = await call
        except SlurmError as error:
            self._count(operation, began, has_failed=not isinstance(error, NoAccounting))
            raise
        self._count(operation, began, has_failed=False)
        return result

    def _count(self, operation: str, began: float, has_failed: bool) -> None:
        now = self._clock.now()
        self._ledger.count_calls(
            CallCount(operation, 1, has_failed, now.steady - began, None if has_failed else now.wall)
        )
