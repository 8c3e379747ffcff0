"""Notices quick failures between listings, at no cost to Slurm, by looking into a few jobs' folders every second."""

import asyncio
import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable

from blahp_py.backfill.black_holes import QUICK_SECONDS, TRIAL_FAILURES
from blahp_py.concurrency.errands import Errands
from blahp_py.concurrency.workers import spawn
from blahp_py.gateway.files import folder
from blahp_py.gateway.services import Services
from blahp_py.gateway.watching.poller import QUIET_INTERVAL
from blahp_py.job.attempt import Attempt, State
from blahp_py.job.evidence import Phase

SAMPLE = 12
"""So many of each: the oldest jobs that wait, any that wait, and those that have just started."""
MAX_UNDER_WAY = 100
STIR_DELAY = 8
"""A node that cannot see the folders leaves no trace there. So long after jobs begin to move, Slurm is asked."""
CONFIRMATION_SECONDS = 1
"""A script marks its end just before Slurm learns of it."""


class Lookout:
    def __init__(self, services: Services, is_news: Callable[[str, str], bool]) -> None:
        """`is_news` is given a cluster and a node."""
        self._services = services
        self._is_news = is_news
        self._errands = Errands("lookout", 8)
        self._waiting: dict[Attempt, None] = {}
        self._young: dict[Attempt, float] = {}
        """With the time until which it can still fail quickly."""
        self._passed: set[Attempt] = set()
        self._under_way: set[Attempt] = set()
        self._failed_at: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        self._stirred_at: dict[str, float] = {}
        self._is_stale = True

    def note_submission(self, attempt: Attempt) -> None:
        self._waiting[attempt] = None
        self._stir(attempt.cluster)

    def note_listing(self) -> None:
        self._is_stale = True

    def look(self) -> None:
        """Waits for nothing, since a folder can hang."""
        if self._is_stale:
            self._is_stale = False
            self._take_stock()
        now = time.time()
        self._young = {attempt: until for attempt, until in self._young.items() if until > now}
        oldest = itertools.islice(self._waiting, SAMPLE)
        chosen = {*oldest, *_sample(self._waiting), *_sample(self._young)} - self._under_way
        if chosen and len(self._under_way) < MAX_UNDER_WAY:
            self._under_way |= chosen
            spawn(self._look_into(list(chosen)))

    def _take_stock(self) -> None:
        live = [each for each in self._services.registry.all() if each.slurm_id and each.job_key and not each.outcome]
        self._passed.intersection_update(live)
        unseen = [each for each in live if each not in self._passed]
        self._waiting = dict.fromkeys(each for each in unseen if each.state is State.PENDING)
        for attempt in unseen:
            if attempt.state is State.RUNNING:
                self._note_start(attempt, attempt.started_at)

    async def _look_into(self, attempts: list[Attempt]) -> None:
        await asyncio.gather(*map(self._look, attempts))

    async def _look(self, attempt: Attempt) -> None:
        try:
            phase, failed_on = await self._errands.run(_read, attempt)
        except OSError:
            return
        finally:
            self._under_way.discard(attempt)
        if phase is not Phase.WAITING and attempt not in self._passed:
            self._note_start(attempt, time.time())
            self._stir(attempt.cluster)
            self._look_further()
        if phase is Phase.ENDED:
            self._young.pop(attempt, None)
        if failed_on and self._is_news(attempt.cluster, failed_on):
            self._note_failure(attempt.cluster, failed_on)

    def _look_further(self) -> None:
        """Each job that has left the queue makes room for a look at the next, so that we keep up with a black hole."""
        if following := next((each for each in self._waiting if each not in self._under_way), None):
            self._under_way.add(following)
            spawn(self._look(following))

    def _note_start(self, attempt: Attempt, at: float) -> None:
        self._passed.add(attempt)
        self._waiting.pop(attempt, None)
        self._young[attempt] = at + QUICK_SECONDS + 5

    def _note_failure(self, cluster: str, node: str) -> None:
        now, times = time.monotonic(), self._failed_at[cluster, node]
        times[:] = [*times[1 - TRIAL_FAILURES :], now]
        enough = min(TRIAL_FAILURES, self._services.site.config.settings.node_guard_failures)
        if len(times) >= enough and times[-enough] > now - 10 * QUICK_SECONDS:
            self._ask_slurm(cluster, CONFIRMATION_SECONDS)

    def _stir(self, cluster: str) -> None:
        if time.monotonic() > self._stirred_at.get(cluster, -QUIET_INTERVAL) + QUIET_INTERVAL:
            self._stirred_at[cluster] = time.monotonic()
            self._ask_slurm(cluster, STIR_DELAY)

    def _ask_slurm(self, cluster: str, delay: float) -> None:
        """A listing that someone else causes in the second half of the delay will do."""
        poller = self._services.pollers[cluster]
        asyncio.get_running_loop().call_later(delay, poller.want, time.monotonic() + delay / 2)


def _sample(attempts: dict[Attempt, None] | dict[Attempt, float]) -> list[Attempt]:
    return random.sample(list(attempts), min(SAMPLE, len(attempts)))


def _read(attempt: Attempt) -> tuple[Phase, str]:
    """With the node, if the job has failed quickly there. Blocks."""
    placement = folder.placement_of(attempt)
    if (phase := folder.phase(placement)) is not Phase.ENDED:
        return phase, ""
    record = folder.read_evidence(placement).record
    has_failed = (record.exit_code != 0 or record.errors) and not record.stop_signal
    return phase, record.node.lower() if has_failed and record.seconds <= QUICK_SECONDS else ""
