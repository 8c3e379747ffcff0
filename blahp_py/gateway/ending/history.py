"""Asks Slurm's accounting about ended jobs, many in one request. It may be off, down or seconds behind."""

import logging
import time
from collections import defaultdict

from blahp_py.concurrency.batching import Batcher
from blahp_py.gateway.watching.matching import earliest_day, is_job_of
from blahp_py.job.attempt import Attempt
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.slurm.interface import NoAccounting, Slurm, SlurmError

log = logging.getLogger(__name__)

PAUSE = 1.0
RETRY_WHEN_DOWN = 20
RETRY_WHEN_OFF = 600


class History:
    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._batcher = Batcher(self._ask, PAUSE)
        self._failures: dict[str, tuple[SlurmError, float]] = {}

    async def ended_job(self, attempt: Attempt) -> SlurmJob | None:
        """None if accounting has no end of the job's yet. Fails with NoAccounting or, if it is down, a SlurmError."""
        self._check_recent_failure(attempt.cluster)
        rows = (await self._batcher.add(attempt.cluster, attempt)).get(attempt.slurm_id or "", [])
        own = [job for job in rows if is_job_of(attempt, job)]
        return own[-1] if own and own[-1].has_ended else None

    def _check_recent_failure(self, cluster: str) -> None:
        error, until = self._failures.get(cluster, (None, 0))
        if error and time.monotonic() < until:
            raise type(error)(str(error))

    async def _ask(self, cluster: str, attempts: list[Attempt]) -> dict[str, list[SlurmJob]]:
        self._check_recent_failure(cluster)
        ids = sorted({attempt.slurm_id for attempt in attempts if attempt.slurm_id})
        try:
            jobs = await self._slurm.history(cluster, ids, min(map(earliest_day, attempts)))
        except SlurmError as error:
            self._note_failure(cluster, error)
            raise
        by_id = defaultdict(list)
        for job in jobs:
            by_id[job.id].append(job)
        return by_id

    def _note_failure(self, cluster: str, error: SlurmError) -> None:
        is_off = isinstance(error, NoAccounting)
        if not is_off:
            log.warning("Slurm's accounting does not answer: %s", error)
        self._failures[cluster] = (error, time.monotonic() + (RETRY_WHEN_OFF if is_off else RETRY_WHEN_DOWN))
