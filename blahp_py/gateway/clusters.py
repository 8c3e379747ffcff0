"""Each cluster's requests, many jobs in one. Listings and cancels go ahead of submissions."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from blahp_py.concurrency.batching import Batcher
from blahp_py.concurrency.tasks import loop_time, wait_up_to
from blahp_py.config.settings import Settings
from blahp_py.gateway.poller import Poller
from blahp_py.job.attempt import Attempt
from blahp_py.job.listings import MIN_GAP, earliest_day, is_job_of, last_run
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.slurm.interface import BatchJob, NoAccounting, Slurm, SlurmError

log = logging.getLogger(__name__)
T = TypeVar("T")

CONCURRENT_SUBMITS = 8
SLOW_SECONDS = 1
"""Slurm's rate limit is for all of a user's requests. While one that matters more is this slow, no sbatch starts."""
HISTORY_PAUSE = 1
ACCOUNTING_RETRY_WHEN_DOWN = 20
ACCOUNTING_RETRY_WHEN_OFF = 600


class Cancel(NamedTuple):
    slurm_id: str
    name: str
    confirmed_until: float


class Cluster:
    def __init__(self, name: str, slurm: Slurm, on_listing: Callable[["Cluster"], None]) -> None:
        self.name = name
        self.poller = Poller(name, lambda: self._urgently(slurm.jobs(name)), lambda: on_listing(self))
        self._slurm = slurm
        self._submit_slots = asyncio.Semaphore(CONCURRENT_SUBMITS)
        self._urgent: dict[asyncio.Future[None], float] = {}
        self._cancels = Batcher(self._send_cancels)
        self._look_ups = Batcher(self._ask_controller, pause=MIN_GAP)
        self._history = Batcher(self._ask_accounting, pause=HISTORY_PAUSE)
        self._accounting_failure: tuple[SlurmError, float] | None = None

    async def submit(self, job: BatchJob, deadline: float) -> tuple[str, str]:
        async with self._submit_slots:
            slow = [answered for answered, began in self._urgent.items() if began < loop_time() - SLOW_SECONDS]
            await wait_up_to(deadline - loop_time(), *slow)
            return await self._slurm.submit(job, deadline - loop_time())

    async def cancel(self, cancel: Cancel) -> bool:
        """False if it waited so long for its turn that the id is in doubt again."""
        return cancel in await self._cancels.add(cancel)

    async def look_up(self, attempt: Attempt) -> tuple[SlurmJob | None, float]:
        """Asks the controller by id, which does not depend on the user's name. Also says when it was asked."""
        jobs, began = await self._look_ups.add(attempt)
        job = jobs.get(attempt.slurm.id or "")
        return (job if job and is_job_of(attempt, job) else None), began

    async def in_accounting(self, attempt: Attempt) -> SlurmJob | None:
        """Fails with NoAccounting or, if it is down, another SlurmError."""
        self._check_accounting()
        by_id = await self._history.add(attempt)
        return last_run(attempt, by_id.get(attempt.slurm.id or "", []))

    async def _urgently(self, request: Awaitable[T]) -> T:
        answered: asyncio.Future[None] = asyncio.Future()
        self._urgent[answered] = loop_time()
        try:
            return await request
        finally:
            del self._urgent[answered]
            answered.set_result(None)

    async def _send_cancels(self, cancels: list[Cancel]) -> set[Cancel]:
        fresh = [each for each in cancels if loop_time() < each.confirmed_until + MIN_GAP]
        if fresh:
            # scancel can check one name only. A batch rests on the listing that has just confirmed its ids.
            name = fresh[0].name if len(fresh) == 1 else ""
            await self._urgently(self._slurm.cancel(self.name, [each.slurm_id for each in fresh], name))
        return set(fresh)

    async def _ask_controller(self, attempts: list[Attempt]) -> tuple[dict[str, SlurmJob], float]:
        began = loop_time()
        return await self._urgently(self._slurm.look_up(self.name, _ids_of(attempts))), began

    def _check_accounting(self) -> None:
        if self._accounting_failure:
            error, until = self._accounting_failure
            if loop_time() < until:
                raise type(error)(str(error))

    async def _ask_accounting(self, attempts: list[Attempt]) -> dict[str, list[SlurmJob]]:
        self._check_accounting()
        try:
            jobs = await self._slurm.history(self.name, _ids_of(attempts), min(map(earliest_day, attempts)))
        except NoAccounting as error:
            self._accounting_failure = error, loop_time() + ACCOUNTING_RETRY_WHEN_OFF
            raise
        except SlurmError as error:
            log.warning("Slurm's accounting does not answer: %s", error)
            self._accounting_failure = error, loop_time() + ACCOUNTING_RETRY_WHEN_DOWN
            raise
        by_id = defaultdict(list)
        for job in jobs:
            by_id[job.id].append(job)
        return by_id


def _ids_of(attempts: list[Attempt]) -> list[str]:
    return sorted({attempt.slurm.id for attempt in attempts if attempt.slurm.id})


class Clusters(dict[str, Cluster]):
    """Each is made when it is first asked for. The local one is also found by its name."""

    def __init__(self, slurm: Slurm, usual_name: Callable[[str], str], on_listing: Callable[[Cluster], None]) -> None:
        super().__init__()
        self._slurm, self._usual_name, self._on_listing = slurm, usual_name, on_listing

    def __missing__(self, name: str) -> Cluster:
        usual = self._usual_name(name)
        self[name] = self[usual] if usual != name else Cluster(name, self._slurm, self._on_listing)
        return self[name]

    def in_use(self, settings: Settings) -> list[Cluster]:
        """The local one, and those of the pools."""
        pooled = [target.cluster for pool in settings.pools for target in pool.targets]
        return list(dict.fromkeys(self[name] for name in ("", *pooled)))

    def distinct(self) -> list[Cluster]:
        return [cluster for name, cluster in self.items() if cluster.name == name]
