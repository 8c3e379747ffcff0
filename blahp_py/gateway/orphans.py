"""Cancels the jobs that HTCondor has lost sight of.

A gridmanager that dies before it has saved a job's id submits the job again. But if the job was removed or held
meanwhile, no request about it ever comes.
"""

import asyncio
import time

from blahp_py.gateway import schedd
from blahp_py.gateway.cancellation import Canceller
from blahp_py.gateway.recovery import Recovery
from blahp_py.gateway.services import Services
from blahp_py.ledger.records import Attempt, End
from blahp_py.workers import spawn, wait_up_to

# Where no schedd can be asked, time decides.
UNDELIVERED_GRACE = 60
"""The gridmanager never had the id. One that wants the job submits it again as soon as it starts."""
DELIVERED_GRACE = 6 * 3600
"""It had the id and has most likely saved it. With 100,000 jobs it asks about each only every five and a half hours."""
RESOLVE_SECONDS = 60
PATIENCE = 10


class Orphans:
    def __init__(self, services: Services, recovery: Recovery, canceller: Canceller) -> None:
        self._services = services
        self._recovery = recovery
        self._canceller = canceller
        self._suspected_since: dict[str, float] = {}
        self._under_way: dict[Attempt, asyncio.Task[None]] = {}

    def restart_grace(self) -> None:
        """After a failed ping the gridmanager sends nothing for 300 s, so its silence says nothing."""
        self._suspected_since = dict.fromkeys(self._suspected_since, time.monotonic() + 300)

    async def sweep(self, gridmanager_has_left: bool = False) -> None:
        for attempt in self._recovery.abandoned:
            self._start_cancelling(attempt, own=True)
        suspects = await self._suspects()
        now = time.monotonic()
        self._suspected_since = {attempt.tag: self._suspected_since.get(attempt.tag, now) for attempt in suspects}
        queue = await self._services.files.run(schedd.read_queue) if suspects else None
        for attempt, job_directory in suspects.items():
            knows = queue.knows(job_directory, attempt.job_id) if queue else None
            if knows is schedd.Knows.THE_ID:
                await self._services.registry.named(attempt.job_id or "")
            elif knows is schedd.Knows.NOTHING or (not knows and self._is_overdue(attempt, gridmanager_has_left)):
                self._start_cancelling(attempt, own=False)
        await wait_up_to(PATIENCE, *self._under_way.values())

    async def _suspects(self) -> dict[Attempt, str]:
        """The unnamed attempts of dead GAHPs, each with its JobDirectory."""
        registry, locks = self._services.registry, self._services.locks
        rows = await registry.ledger.unnamed(except_session=locks.session)
        dead = {session for session in {session for _, session, _ in rows} if not locks.is_alive(session)}
        directories = {tag: directory for tag, session, directory in rows if session in dead}
        stored = await registry.ledger.with_tags(list(directories))
        return {registry.merge(attempt): directories[attempt.tag] for attempt in stored}

    def _is_overdue(self, attempt: Attempt, gridmanager_has_left: bool) -> bool:
        waited = time.monotonic() - self._suspected_since.get(attempt.tag, float("inf"))
        if attempt.delivered_at:
            return waited > DELIVERED_GRACE
        return waited > UNDELIVERED_GRACE or (gridmanager_has_left and waited >= 0)

    def _start_cancelling(self, attempt: Attempt, own: bool) -> None:
        if attempt not in self._under_way:
            self._under_way[attempt] = spawn(self._cancel(attempt, own))
            self._under_way[attempt].add_done_callback(lambda _: self._under_way.pop(attempt))

    async def _cancel(self, attempt: Attempt, own: bool) -> None:
        locks, was_delivered = self._services.locks, attempt.delivered_at
        async with locks.hold(attempt.job_key):
            self._recovery.abandoned.discard(attempt)
            await self._services.registry.reload(attempt)
            was_adopted = attempt.delivered_at != was_delivered or (not own and locks.is_alive(attempt.session))
            if attempt.named_at or attempt.outcome or was_adopted:
                return
            deadline = time.monotonic() + RESOLVE_SECONDS
            if attempt.slurm_id or await self._recovery.resolve(attempt, deadline, "The job was given up meanwhile."):
                await self._canceller.cancel(attempt, End.ORPHANED)
