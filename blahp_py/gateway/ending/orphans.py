"""Cancels the jobs that HTCondor has lost sight of.

A gridmanager that dies before it has saved a job's id submits the job again. But if the job was removed or held
meanwhile, no request about it ever comes.
"""

import asyncio
import time

from blahp_py.concurrency.errands import Errands
from blahp_py.concurrency.workers import spawn, wait_up_to
from blahp_py.gateway.ending import schedd
from blahp_py.gateway.ending.cancellation import Canceller
from blahp_py.gateway.ending.schedd import Knows, Queue
from blahp_py.gateway.files import folder, sandbox
from blahp_py.gateway.services import Services
from blahp_py.gateway.submitting.recovery import Recovery
from blahp_py.job.attempt import Attempt, End, State
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag
from blahp_py.ledger.records import Leftover
from blahp_py.translate.placement import Placement

# Where no schedd can be asked, time decides. But not for a hosted CE, which can be cut off for any length of time.
UNDELIVERED_GRACE = 60
"""The gridmanager never had the id. One that wants the job submits it again as soon as it starts."""
DELIVERED_GRACE = 6 * 3600
"""It had the id and has most likely saved it. With 100,000 jobs it asks about each only every five and a half hours."""
GRIDMANAGER_PAUSE = 300
RESOLVE_SECONDS = 60
PATIENCE = 10
MAX_PLANS_READ = 2000
JUDGED_AT_ONCE = 1000


class Orphans:
    def __init__(self, services: Services, recovery: Recovery, canceller: Canceller) -> None:
        self._services = services
        self._registry = services.registry
        self._recovery = recovery
        self._canceller = canceller
        self._has_checked_named = not schedd.is_at_hand()
        self._serves_hosted_ce = False
        self._suspected_since: dict[str, float] = {}
        self._readers = Errands("plans", 8)
        self._cleared: set[str] = set()
        self._under_way: dict[Attempt, asyncio.Task[None]] = {}

    def restart_grace(self) -> None:
        """After a failed ping the gridmanager sends nothing for a while, so its silence says nothing."""
        self._suspected_since = dict.fromkeys(self._suspected_since, time.monotonic() + GRIDMANAGER_PAUSE)

    async def sweep(self, gridmanager_has_left: bool = False) -> None:
        for attempt in self._recovery.abandoned:
            self._start_cancelling(attempt)
        self._serves_hosted_ce |= await self._services.files.run(schedd.serves_hosted_ce)
        if self._serves_hosted_ce:
            await self._judge_by_sandboxes()
        leftovers, unrecorded = await self._leftovers(), await self._unrecorded()
        queue = await self._services.files.run(schedd.read_queue) if leftovers or unrecorded else None
        await self._judge_leftovers(leftovers, queue, gridmanager_has_left)
        if queue:
            await wait_up_to(PATIENCE, *(spawn(self._judge_unrecorded(*each, queue)) for each in unrecorded))
        self._has_checked_named |= bool(queue) or not leftovers
        await wait_up_to(PATIENCE, *self._under_way.values())

    async def _judge_by_sandboxes(self) -> None:
        """Also the attempts of a living GAHP: after a dropped connection, one can wait for hours in vain."""
        unnamed = await self._registry.ledger.leftovers(self._services.locks.session, named_too=False)
        attempts = await self._registry.ledger.with_tags([each.tag for each in unnamed[:MAX_PLANS_READ]])
        checks = {attempt: self._readers.run(schedd.has_deleted_sandbox, attempt.workdir) for attempt in attempts}
        await wait_up_to(PATIENCE / 2, *checks.values())
        for stored, check in checks.items():
            if check.done() and check.result():
                self._start_cancelling(self._registry.merge(stored), whoever_has_it=True)

    async def _leftovers(self) -> list[Leftover]:
        """The live attempts of dead GAHPs. The named ones are checked once, for a cancel that nobody kept."""
        locks = self._services.locks
        found = await self._registry.ledger.leftovers(locks.session, named_too=not self._has_checked_named)
        dead = {session for session in {each.session for each in found} if not locks.is_alive(session)}
        leftovers = [each for each in found if each.session in dead]
        # A ledger that was started anew has the attempts back, but not their submissions.
        bare = [each.tag for each in leftovers if not each.job_directory] if schedd.is_at_hand() else []
        reads = {
            attempt.tag: self._readers.run(sandbox.job_directory, folder.placement_of(attempt))
            for attempt in await self._registry.ledger.with_tags(bare[:MAX_PLANS_READ])
        }
        await wait_up_to(PATIENCE / 2, *reads.values())
        read = {tag: future.result() for tag, future in reads.items() if future.done()}
        return [each._replace(job_directory=read[each.tag]) if each.tag in read else each for each in leftovers]

    async def _judge_leftovers(self, leftovers: list[Leftover], queue: Queue | None, has_left: bool) -> None:
        now = time.monotonic()
        self._suspected_since = {each.tag: self._suspected_since.get(each.tag, now) for each in leftovers}
        orphans = []
        for number, each in enumerate(leftovers, 1):
            if number % JUDGED_AT_ONCE == 0:
                await asyncio.sleep(0)
            knows = queue.knows(each.job_directory, each.gahp_id) if queue else None
            if knows is Knows.THE_ID and each.gahp_id and not each.is_named:
                await self._registry.named(each.gahp_id)
            elif knows is Knows.NOTHING or (knows is None and self._is_overdue(each, has_left)):
                orphans.append(each.tag)
        for stored in await self._registry.ledger.with_tags(orphans):
            self._start_cancelling(self._registry.merge(stored))

    def _is_overdue(self, leftover: Leftover, gridmanager_has_left: bool) -> bool:
        if self._serves_hosted_ce:
            return False
        waited = time.monotonic() - self._suspected_since.get(leftover.tag, float("inf"))
        if leftover.is_named or leftover.was_delivered:
            return not leftover.is_named and waited > DELIVERED_GRACE
        return waited > UNDELIVERED_GRACE or (gridmanager_has_left and waited >= 0)

    async def _unrecorded(self) -> list[tuple[str, SlurmJob]]:
        """Live jobs with our tag of which the ledger knows nothing, each with its cluster."""
        if not schedd.is_at_hand():
            return []
        unknown = {
            job.name: (cluster, job)
            for cluster, poller in self._services.pollers.items()
            for job in poller.listing.jobs.values()
            if not (job.has_ended or self._registry.with_tag(job.name)) and Tag.parse(job.name)
        }
        self._cleared &= unknown.keys()
        self._cleared |= {
            each.tag for each in await self._registry.ledger.with_tags(list(unknown.keys() - self._cleared))
        }
        return [found for tag, found in unknown.items() if tag not in self._cleared][:MAX_PLANS_READ]

    async def _judge_unrecorded(self, cluster: str, job: SlurmJob, queue: Queue) -> None:
        """It may be that of the user's second gateway, so only its own schedd can disown it."""
        tag = Tag.parse(job.name)
        assert tag
        self._cleared.add(job.name)
        directory = await self._readers.run(sandbox.job_directory, Placement(tag, job.workdir))
        knows = queue.knows(directory, f"{job.id}@{cluster}" if cluster else job.id)
        if knows is Knows.THE_JOB:
            self._cleared.discard(job.name)
        elif knows is Knows.NOTHING:
            attempt = Attempt(job.name, job.submitted_at, tag.key, job.workdir, cluster=cluster, state=State.SUBMITTING)
            self._start_cancelling(self._registry.merge(attempt))

    def _start_cancelling(self, attempt: Attempt, whoever_has_it: bool = False) -> None:
        if attempt not in self._under_way:
            self._under_way[attempt] = spawn(self._cancel(attempt, whoever_has_it))
            self._under_way[attempt].add_done_callback(lambda _: self._under_way.pop(attempt))

    async def _cancel(self, attempt: Attempt, whoever_has_it: bool) -> None:
        claims = (attempt.session, attempt.delivered_at, attempt.named_at)
        async with self._services.locks.hold(attempt.job_key):
            await self._registry.reload(attempt)
            if attempt.outcome or claims != (attempt.session, attempt.delivered_at, attempt.named_at):
                return
            is_given_up = whoever_has_it or attempt in self._recovery.abandoned
            if not is_given_up and self._services.locks.is_alive(attempt.session):
                return
            self._recovery.abandoned.discard(attempt)
            deadline = time.monotonic() + RESOLVE_SECONDS
            if attempt.slurm_id or await self._recovery.resolve(attempt, deadline, "The job was given up meanwhile."):
                await self._canceller.cancel(attempt, End.ORPHANED)
