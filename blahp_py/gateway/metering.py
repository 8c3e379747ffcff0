"""Counts the requests to Slurm, their time and their failures, in the ledger, from where the metrics take them."""

import time
from collections.abc import Awaitable, Sequence
from datetime import date
from typing import TypeVar

from blahp_py.job.slurm_job import SlurmJob
from blahp_py.ledger.ledger import Ledger
from blahp_py.slurm.interface import BatchJob, NoAccounting, Slurm, SlurmError, WaitingJob

T = TypeVar("T")


class MeteredSlurm:
    def __init__(self, slurm: Slurm, ledger: Ledger) -> None:
        self._slurm = slurm
        self._ledger = ledger

    async def submit(self, job: BatchJob, seconds: float) -> tuple[str, str]:
        return await self._metered("submit", self._slurm.submit(job, seconds))

    async def jobs(self, cluster: str) -> dict[str, SlurmJob]:
        return await self._metered("jobs", self._slurm.jobs(cluster))

    async def history(self, cluster: str, ids: Sequence[str], since: date) -> list[SlurmJob]:
        return await self._metered("history", self._slurm.history(cluster, ids, since))

    async def cancel(self, cluster: str, ids: Sequence[str]) -> None:
        await self._metered("cancel", self._slurm.cancel(cluster, ids))

    async def hold(self, cluster: str, slurm_id: str) -> None:
        await self._metered("change", self._slurm.hold(cluster, slurm_id))

    async def release(self, cluster: str, slurm_id: str) -> None:
        await self._metered("change", self._slurm.release(cluster, slurm_id))

    async def requeue(self, cluster: str, slurm_id: str, held: bool) -> None:
        await self._metered("change", self._slurm.requeue(cluster, slurm_id, held))

    async def waiting_jobs(self, cluster: str) -> list[WaitingJob]:
        return await self._metered("survey", self._slurm.waiting_jobs(cluster))

    async def exclude(self, cluster: str, ids: Sequence[str], nodes: str) -> None:
        await self._metered("change", self._slurm.exclude(cluster, ids, nodes))

    async def partitions(self, cluster: str) -> dict[str, str]:
        return await self._metered("survey", self._slurm.partitions(cluster))

    async def default_account(self, cluster: str) -> str:
        return await self._metered("survey", self._slurm.default_account(cluster))

    async def _metered(self, operation: str, call: Awaitable[T]) -> T:
        began = time.monotonic()
        try:
            result = await call
        except SlurmError as error:
            self._ledger.count_call(operation, time.monotonic() - began, failed=not isinstance(error, NoAccounting))
            raise
        self._ledger.count_call(operation, time.monotonic() - began, failed=False)
        return result
