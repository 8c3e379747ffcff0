"""Events in, actions out, and the ledger written. Every change to an attempt goes through `tell`."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from blahp_py.concurrency.tasks import loop_time, spawn, wait_up_to
from blahp_py.errors import GatewayError
from blahp_py.gateway.clusters import Cluster, Clusters
from blahp_py.gateway.ports import Ports
from blahp_py.gateway.registry import Registry
from blahp_py.job import events, history, life
from blahp_py.job.actions import Do, ListQueue, Wake
from blahp_py.job.attempt import Attempt
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag
from blahp_py.ledger.ledger import LedgerUnavailable
from blahp_py.ledger.schema import stored_fields

log = logging.getLogger(__name__)

LONGEST_RETRY_GAP = 60
CHUNK = 500
"""After so many jobs of a listing, requests get their turn."""

Perform = Callable[[Do, Attempt], Awaitable[None]]


@dataclass(slots=True)
class _UnderWay:
    began: float
    first_try: "asyncio.Future[None]" = field(default_factory=asyncio.Future)


class Driver:
    """Attempts are named by their tag, or by the id that HTCondor has."""

    def __init__(self, ports: Ports, clusters: Clusters, perform: Perform) -> None:
        self.registry = Registry()
        self._clock, self._ledger = ports.clock, ports.ledger
        self._clusters = clusters
        self._perform = perform
        self._under_way: dict[tuple[str, Do], _UnderWay] = {}
        self._wake_ups: dict[str, asyncio.TimerHandle] = {}
        self._changed: dict[str, asyncio.Future[None]] = {}

    def __getitem__(self, name: str) -> Attempt:
        attempt = self.registry.find(name)
        if attempt is None:
            raise KeyError(name)
        return attempt

    def add(self, attempt: Attempt) -> Attempt:
        """Takes in a new attempt, or the ledger's copy of one."""
        stand_in = self.registry.find(attempt.condor.gahp_id or attempt.tag)
        meets_stand_in = stand_in is not None and stand_in.is_foreign and not attempt.is_foreign
        if self.registry.has_tag(attempt.tag):
            stored = self.tell(attempt.tag, events.Stored(attempt))
            if not meets_stand_in:
                return stored
        elif stand_in and attempt.is_foreign:
            return stand_in
        else:
            self.registry.put(life.apply(attempt, events.TakenUp(), self._clock.now()))
        if stand_in and meets_stand_in:
            self._replace(stand_in, stand_in._replace(tag=attempt.tag))
        self.catch_up(attempt.tag)
        return self._advance(self[attempt.tag])

    def tell(self, name: str, event: events.Event) -> Attempt:
        before, now = self[name], self._clock.now()
        after = life.apply(before, event, now)
        if after is before:
            return before
        if after.tag != before.tag:
            after = self._replace(before, after)
        self.registry.put(after)
        if not isinstance(event, events.Stored):
            for at, kind, detail in history.earlier_runs(before, after):
                self._ledger.save(after, at, [(kind, detail)])
            entries = list(history.entries(before, event, after))
            if entries or stored_fields(before) != stored_fields(after):
                self._ledger.save(after, now.wall, entries)
        return self._advance(after)

    def catch_up(self, name: str) -> Attempt:
        """Tells the attempt of its cluster's latest listing."""
        attempt = self[name]
        listing = self._clusters[attempt.slurm.cluster].poller.listing
        job = self.recognise(attempt, listing.job_of(attempt))
        return self.tell(name, events.Listed(job, listing.began, listing.trusted_until, not listing.jobs))

    def recognise(self, attempt: Attempt, job: SlurmJob | None) -> SlurmJob | None:
        """A job that passes for blahpd's can be one of ours that the ledger has lost. Returns it if it is the one."""
        if job is None or attempt.outcome or not attempt.is_foreign or not Tag.parse(job.name):
            return job
        twin = self.registry.find(job.name)
        if twin and twin.condor.gahp_id not in (None, attempt.condor.gahp_id):
            return None  # Slurm has given the number out again.
        self.tell(attempt.tag, events.Recognised(job))
        return job

    async def review(self, cluster: Cluster) -> None:
        """Takes every end from a listing, before Slurm forgets it."""
        tags = [each.tag for each in self.registry.all() if not each.outcome]
        for count, tag in enumerate(tags, 1):
            attempt = self.registry.find(tag)
            if attempt and self._clusters[attempt.slurm.cluster] is cluster:
                self.catch_up(tag)
            if count % CHUNK == 0:
                await asyncio.sleep(0)

    async def reload(self, name: str) -> bool:
        """Takes in what another GAHP has written of the attempt. False if the ledger cannot be read."""
        attempt = self[name]
        try:
            stored = await (self._ledger.with_gahp_id if attempt.is_foreign else self._ledger.with_tag)(attempt.tag)
        except LedgerUnavailable:
            return False
        self.add_all(stored)
        return True

    def add_all(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            self.add(attempt)

    def save_all(self) -> None:
        """For a ledger that has been started anew."""
        for attempt in self.registry.all():
            self._ledger.save(attempt, self._clock.now().wall, [("recovered", "")])

    async def until(self, name: str, is_reached: Callable[[Attempt], object], deadline: float) -> bool:
        while not is_reached(attempt := self[name]):
            changed = self._changed.setdefault(attempt.tag, asyncio.Future())
            if not await wait_up_to(deadline - loop_time(), changed):
                return False
        return True

    async def finish(self, name: str, action: Do, patience: float) -> None:
        """Waits for an action that is under way, but not for one that has failed or has hung for that long."""
        under_way = self._under_way.get((self[name].tag, action))
        if under_way:
            await wait_up_to(under_way.began + patience - loop_time(), under_way.first_try)

    def is_attended(self, tag: str) -> bool:
        """Whether something will happen to the attempt even if nobody asks about it."""
        return tag in self._wake_ups or any((tag, action) in self._under_way for action in Do)

    def _replace(self, stand_in: Attempt, recognised: Attempt) -> Attempt:
        """Puts what is known under an id alone together with what is known under the tag."""
        self._ledger.forget(stand_in.tag)
        self.registry.drop(stand_in.tag)
        self._set_wake_up(stand_in.tag, None)
        self._announce_change(stand_in.tag)
        now = self._clock.now()
        twin = self.registry.find(recognised.tag)
        if twin:
            recognised = life.apply(twin, events.Stored(recognised._replace(created_at=twin.created_at)), now)
        self.registry.put(life.apply(recognised, events.IdNamed(), now))
        self._ledger.save(self[recognised.tag], now.wall)
        return self[recognised.tag]

    def _advance(self, attempt: Attempt) -> Attempt:
        wake_up = None
        for action in life.next_actions(attempt, self._clock.now()):
            if isinstance(action, Wake):
                wake_up = action.at
            elif isinstance(action, ListQueue):
                self._list_queue(attempt, action.since)
            elif (attempt.tag, action) not in self._under_way:
                self._under_way[attempt.tag, action] = _UnderWay(loop_time())
                spawn(self._carry_out(attempt.tag, action))
        self._set_wake_up(attempt.tag, wake_up)
        self._announce_change(attempt.tag)
        return attempt

    def _list_queue(self, attempt: Attempt, since: float) -> None:
        poller = self._clusters[attempt.slurm.cluster].poller
        # The listing that is under way may do. If not, the attempt asks again once it has seen that one.
        if not poller.is_listing:
            poller.want(since)

    def _set_wake_up(self, tag: str, at: float | None) -> None:
        earlier = self._wake_ups.get(tag)
        if earlier and at is not None and earlier.when() <= at:
            return
        if earlier:
            self._wake_ups.pop(tag).cancel()
        if at is not None:
            self._wake_ups[tag] = asyncio.get_running_loop().call_at(at, self._wake, tag)

    def _wake(self, tag: str) -> None:
        del self._wake_ups[tag]
        self._advance(self.catch_up(tag))

    def _announce_change(self, tag: str) -> None:
        changed = self._changed.pop(tag, None)
        if changed:
            changed.set_result(None)

    async def _carry_out(self, tag: str, action: Do) -> None:
        first_try, gap = self._under_way[tag, action].first_try, 1.0
        while self._is_due(tag, action) and not await self._try(tag, action, is_first=not first_try.done()):
            with contextlib.suppress(asyncio.InvalidStateError):
                first_try.set_result(None)
            await asyncio.sleep(gap)
            gap = min(2 * gap, LONGEST_RETRY_GAP)
        with contextlib.suppress(asyncio.InvalidStateError):
            first_try.set_result(None)
        del self._under_way[tag, action]
        attempt = self.registry.find(tag)
        if attempt:
            self._advance(attempt)

    def _is_due(self, tag: str, action: Do) -> bool:
        return self.registry.has_tag(tag) and action in life.next_actions(self[tag], self._clock.now())

    async def _try(self, tag: str, action: Do, is_first: bool) -> bool:
        try:
            await self._perform(action, self[tag])
        except (GatewayError, OSError) as error:
            if is_first:
                log.warning("%s of %s failed, and will be tried again: %s", action.name.lower(), tag, error)
        except Exception:
            if is_first:
                log.exception("%s of %s failed", action.name.lower(), tag)
        else:
            return True
        return False
