"""One new attempt at a job: its note in the ledger, its folder, and its sbatch. The job's lock is held."""

import asyncio
import contextlib
import math
from datetime import date, timedelta
from typing import NamedTuple

from blahp_py.concurrency.batching import Batcher
from blahp_py.concurrency.tasks import loop_time
from blahp_py.errors import GatewayError
from blahp_py.gateway.adoption import cluster_of
from blahp_py.gateway.clusters import Clusters
from blahp_py.gateway.driver import Driver
from blahp_py.gateway.hold_reasons import hold_reason
from blahp_py.gateway.ports import Job, Ports, Script
from blahp_py.gateway.waiting_room import LONGEST_RETRY_GAP, WaitingRoom, queue_of
from blahp_py.guard.node_guard import NodeGuard, Obstacle
from blahp_py.job import events
from blahp_py.job.attempt import NEVER, Attempt, InSlurm, Sbatch, State
from blahp_py.job.ids import GahpId, waiting_number
from blahp_py.job.tag import Tag
from blahp_py.ledger.ledger import LedgerUnavailable
from blahp_py.slurm.interface import AnswerLost, BatchJob, Busy, QueueFull, Refused
from blahp_py.translate.destination import Destination

TRY_SECONDS = 170
"""For so long a passing fault is sat out."""
SBATCH_ALLOWANCE = 12
"""sbatch takes about as long to say that the controller is down."""
MAX_WAITING_REQUESTS = 10
"""So many of the gridmanager's 50 pending requests may wait for room in the queue, and get Slurm's own id."""
ROOM_SECONDS = 45
"""Each for so long, because a job cannot be removed while its request is pending."""
WAVE_SECONDS = 0.04
"""Under load, jobs that Slurm has taken go on together so often.

The gridmanager then sends the next ones together too, so that a whole wave shares each commit and each trip to a
thread. Meanwhile the other pending submissions keep Slurm busy.
"""


class Terms(NamedTuple):
    """How hard to try."""

    deadline: float
    search_deadline: float
    """For a job whose answer was lost."""
    queue: str = ""
    """A pool's target."""
    retries: bool = True
    may_wait_for_room: bool = True


class AttemptMaker:
    def __init__(
        self, ports: Ports, driver: Driver, clusters: Clusters, guard: NodeGuard, waiting_room: WaitingRoom
    ) -> None:
        self._ports = ports
        self._driver = driver
        self._clusters = clusters
        self._guard = guard
        self._waiting_room = waiting_room
        self._waves: Batcher[None, None] = Batcher(lambda _: asyncio.sleep(0), pause=WAVE_SECONDS)
        self._waiting_requests = 0
        self._failing_since = self._failed_at = NEVER

    async def attempt(self, job: Job, terms: Terms) -> tuple[Attempt, Script]:
        """If it fails, the attempt has been withdrawn: its payload can never run, so another may follow."""
        site = self._ports.site
        met: set[Obstacle] = set()
        while True:
            tag = Tag(job.condor_id, job.key, f"{self._ports.random.getrandbits(24):06x}")
            script = await site.script(job, tag, Destination(terms.queue))
            if not terms.may_wait_for_room and self._waiting_room.has_line(cluster_of(script), queue_of(script)):
                raise QueueFull("earlier jobs are waiting for room there")
            destination = await self._guard.destination_for(job.vo, script.options, terms.queue, met)
            if destination.excluded_nodes:
                script = await site.script(job, tag, destination)
            try:
                return await self._attempt(job, str(tag), script, terms), script
            except Refused as error:
                obstacle = Obstacle.named_in(error)
                if not destination.excluded_nodes or obstacle is None:
                    raise
                if obstacle in met:
                    raise Refused(f"{error} [{destination.exclusion_reason}]") from None
                met.add(obstacle)

    async def assign_id(self, attempt: Attempt) -> Attempt:
        """Gives the attempt the id that HTCondor will know it by."""
        if attempt.condor.gahp_id:
            return attempt
        today = date.fromtimestamp(self._ports.clock.now().wall)
        gahp_id = GahpId(today, attempt.slurm.id or waiting_number(attempt.tag), attempt.slurm.cluster)
        # A controller that has lost its state uses the same numbers on the same day. blahpd ignores the date.
        while await self._is_taken(str(gahp_id), attempt.tag):
            gahp_id = gahp_id._replace(day=gahp_id.day + timedelta(days=1))
        return self._driver.tell(attempt.tag, events.IdAssigned(str(gahp_id)))

    def has_time_after(self, gap: float, deadline: float) -> bool:
        """Waiting submissions fill the gridmanager's slots, so in an outage they share one allowance of time."""
        now = loop_time()
        if now - self._failed_at > 4 * LONGEST_RETRY_GAP:
            self._failing_since = now
        self._failed_at = now
        return now + gap + SBATCH_ALLOWANCE <= min(deadline, self._failing_since + TRY_SECONDS)

    def require_gridmanager(self) -> None:
        """Its successor may have had the job submitted by now."""
        if self._waiting_room.is_closed:
            raise GatewayError("The gridmanager left before Slurm took the job.")

    async def _is_taken(self, gahp_id: str, tag: str) -> bool:
        stored = []
        with contextlib.suppress(LedgerUnavailable):
            stored = await self._ports.ledger.with_gahp_id(gahp_id)
        holders = [*stored, self._driver.registry.find(gahp_id)]
        return any(holder and holder.tag != tag for holder in holders)

    async def _attempt(self, job: Job, tag: str, script: Script, terms: Terms) -> Attempt:
        attempt = await self._create(job, tag, script, terms.queue)
        try:
            await self._sbatch(job, attempt, script, terms)
        except Exception as error:
            if isinstance(error, AnswerLost):
                self._driver.tell(tag, events.SearchBegun(hold_reason(error)))
                await self._driver.until(tag, _is_resolved, terms.search_deadline)
            self._driver.tell(tag, events.GivenUp(hold_reason(error)))
            await self._driver.until(tag, _is_resolved, math.inf)
            if self._driver[tag].slurm.id is None:
                raise
        if self._driver[tag].slurm.id:
            self._guard.note_submission(self._driver[tag])
        return self._driver[tag]

    async def _create(self, job: Job, tag: str, script: Script, queue: str) -> Attempt:
        ledger, now = self._ports.ledger, self._ports.clock.now().wall
        slurm = InSlurm(
            cluster_of(script),
            state=State.SUBMITTING,
            sbatch=Sbatch.UNDER_WAY,
            may_land_late=False,
            is_our_cluster=True,
        )
        attempt = self._driver.add(Attempt(tag, now, job.key, job.workdir, self._ports.locks.session, slurm))
        ledger.describe(script.submission)
        ledger.save(attempt, now, [("created", "")])
        await ledger.flush()
        try:
            await self._ports.folders.prepare(job, attempt, script, queue)
        except Exception as error:
            self._driver.tell(tag, events.GivenUp(str(error), was_sent=False))
            raise
        return attempt

    async def _sbatch(self, job: Job, attempt: Attempt, script: Script, terms: Terms) -> None:
        """Returns once Slurm has the job, or the job waits for room."""
        cluster, gap, began = attempt.slurm.cluster, 1.0, loop_time()
        has_line = self._waiting_room.has_line(cluster, queue_of(script))
        if has_line and terms.may_wait_for_room and await self._let_wait(job, attempt, script):
            return
        while True:
            self.require_gridmanager()
            try:
                batch_job = BatchJob(script.text, attempt.tag, job.workdir)
                slurm_id, its_cluster = await self._clusters[cluster].submit(batch_job, terms.deadline)
                break
            except Busy as error:
                has_time = terms.retries and self.has_time_after(gap, terms.deadline)
                has_waited = loop_time() + gap > began + ROOM_SECONDS
                is_pressed = not has_time or has_waited or self._waiting_requests >= MAX_WAITING_REQUESTS
                may_wait = isinstance(error, QueueFull) and terms.may_wait_for_room
                if may_wait and is_pressed and await self._let_wait(job, attempt, script):
                    return
                if not has_time:
                    raise
            await self._sit_out(gap)
            gap = min(2 * gap, LONGEST_RETRY_GAP)
        self._driver.tell(attempt.tag, events.Accepted(slurm_id, cluster and (its_cluster.lower() or cluster)))
        self._failed_at = NEVER
        await self._waves.add(None)

    async def _sit_out(self, seconds: float) -> None:
        self._waiting_requests += 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self._waiting_requests -= 1

    async def _let_wait(self, job: Job, attempt: Attempt, script: Script) -> bool:
        """Only the ledger knows such a job's id, so a job cannot wait while the ledger takes no writes."""
        if not await self._ports.ledger.flush():
            return False
        await self._ports.folders.keep_ad(attempt, job.ad_text)
        self._driver.tell(attempt.tag, events.NoRoom(queue_of(script)))
        return True


def _is_resolved(attempt: Attempt) -> bool:
    return attempt.slurm.id is not None or attempt.outcome is not None
