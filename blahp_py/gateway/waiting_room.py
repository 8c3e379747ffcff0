"""Jobs that wait in the gateway for room in Slurm's queue, first come first served.

A submission that fails is held, and one that waits keeps status and cancel requests stuck in the gridmanager. So such a
job gets an id at once, reads as idle, and goes to Slurm when there is room.
"""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, field

from blahp_py.concurrency.tasks import loop_time, wait_up_to
from blahp_py.errors import BadRequest, GatewayError
from blahp_py.gateway.clusters import Clusters
from blahp_py.gateway.driver import Driver
from blahp_py.gateway.hold_reasons import hold_reason
from blahp_py.gateway.ports import Job, Ports, Script
from blahp_py.guard.node_guard import NodeGuard, Obstacle
from blahp_py.job import events
from blahp_py.job.attempt import Attempt
from blahp_py.job.life import Stage, stage_of
from blahp_py.job.tag import Tag
from blahp_py.slurm.interface import AnswerLost, BatchJob, Busy, Refused
from blahp_py.translate.destination import Destination

log = logging.getLogger(__name__)

LONGEST_RETRY_GAP = 15
SBATCH_SECONDS = 60
TURN_SECONDS = 20
"""A job whose file system hangs lets the next one go ahead after so long."""


@dataclass
class _Line:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0
    gap: float = 1


def queue_of(script: Script) -> str:
    """Jobs with the same words here meet the same limits."""
    asked = [f"{name} {script.options[name]}" for name in ("partition", "account", "qos") if name in script.options]
    return "room in " + (", ".join(asked) or "the queue")


class WaitingRoom:
    def __init__(self, ports: Ports, driver: Driver, clusters: Clusters, guard: NodeGuard) -> None:
        self._ports = ports
        self._driver = driver
        self._clusters = clusters
        self._guard = guard
        self._lines: dict[tuple[str, str], _Line] = {}
        self.is_closed = False
        """The gridmanager has left. The next GAHP goes on with these jobs."""

    def has_line(self, cluster: str, queue: str) -> bool:
        return (cluster, queue) in self._lines

    async def submit(self, attempt: Attempt) -> None:
        key = attempt.slurm.cluster, attempt.slurm.reason
        if key not in self._lines:
            log.warning("Slurm takes no more jobs for now, so they wait in the gateway for %s", attempt.slurm.reason)
        line = self._lines.setdefault(key, _Line())
        line.length += 1
        try:
            await self._wait_in(line, attempt.tag)
        finally:
            line.length -= 1
            if not line.length:
                del self._lines[key]

    async def announce(self, attempt: Attempt) -> None:
        self._guard.note_submission(attempt)
        try:
            job, script, _ = await self._script(attempt)
            await self._ports.site.announce(job, attempt, script.submission)
        except BadRequest as error:
            log.warning("%s is Slurm job %s, and APEL cannot be told: %s", attempt.tag, attempt.slurm.id, error)
        self._driver.tell(attempt.tag, events.Announced())

    async def _wait_in(self, line: _Line, tag: str) -> None:
        async with line.turn:
            while self._is_waiting(tag):
                has_room = asyncio.ensure_future(self._try(tag))
                if not await wait_up_to(TURN_SECONDS, has_room):
                    break
                if has_room.result():
                    line.gap = 1
                else:
                    await asyncio.sleep(line.gap)
                    line.gap = min(2 * line.gap, LONGEST_RETRY_GAP)
            else:
                return
        await has_room

    def _is_waiting(self, tag: str) -> bool:
        attempt = self._driver.registry.find(tag)
        return attempt is not None and stage_of(attempt) is Stage.WAITING_FOR_ROOM

    async def _try(self, tag: str) -> bool:
        """A fault of the site's files or of a file system passes, so it is raised, and the driver tries again."""
        async with self._ports.locks.hold(self._driver[tag].job_key):
            await self._driver.reload(tag)
            try:
                if self._is_waiting(tag):
                    await self._sbatch(self._driver[tag])
            except Busy:
                return False
            except AnswerLost as error:
                self._driver.tell(tag, events.SearchBegun(hold_reason(error)))
                return False
            except (Refused, BadRequest) as error:
                self._driver.tell(tag, events.GivenUp(hold_reason(error)))
            await self._ports.ledger.flush()
            return True

    async def _sbatch(self, attempt: Attempt, met: frozenset[Obstacle] = frozenset()) -> None:
        claimant = await self._ports.folders.claimant(attempt)
        if claimant:
            self._driver.tell(attempt.tag, events.Claimed(claimant))
            return
        script = await self._script_avoiding_blocks(attempt, met)
        if self.is_closed:
            raise Busy("The gridmanager left before Slurm took the job.")
        if not self._is_waiting(attempt.tag):
            return
        cluster, batch_job = attempt.slurm.cluster, BatchJob(script.text, attempt.tag, attempt.workdir)
        try:
            slurm_id, _ = await self._clusters[cluster].submit(batch_job, loop_time() + SBATCH_SECONDS)
        except Refused as error:
            obstacle = Obstacle.named_in(error)
            if obstacle is None or obstacle in met:
                raise
            await self._sbatch(attempt, met | {obstacle})  # The cause may be the nodes that we exclude.
        else:
            self._driver.tell(attempt.tag, events.Accepted(slurm_id, cluster))

    async def _script(self, attempt: Attempt) -> tuple[Job, Script, str]:
        """Translated anew from the ad that its folder keeps. Also gives the pool's target."""
        site, folders, tag = self._ports.site, self._ports.folders, _tag_of(attempt)
        job = await site.read(await folders.kept_ad(attempt))
        if job.workdir != attempt.workdir:
            raise BadRequest("The site's staging_dir has changed while the job waited. Release the job.")
        queue = next((trace.queue for trace in await folders.traces(job._replace(key=tag.key)) if trace.tag == tag), "")
        return job, await site.script(job, tag, Destination(queue)), queue

    async def _script_avoiding_blocks(self, attempt: Attempt, met: frozenset[Obstacle]) -> Script:
        job, script, queue = await self._script(attempt)
        with contextlib.suppress(GatewayError):  # The guard changes a pending job again when it can.
            destination = await self._guard.destination_for(job.vo, script.options, queue, met)
            if destination.excluded_nodes:
                return await self._ports.site.script(job, _tag_of(attempt), destination)
        return script


def _tag_of(attempt: Attempt) -> Tag:
    tag = Tag.parse(attempt.tag)
    assert tag
    return tag
