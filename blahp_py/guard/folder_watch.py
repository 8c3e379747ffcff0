"""Notices quick failures between listings, at no cost to Slurm, by reading a few jobs' folders every second."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection

from blahp_py.concurrency.tasks import loop_time, spawn
from blahp_py.guard.black_holes import TRIAL_FAILURES, WINDOW_SECONDS
from blahp_py.guard.host import GuardHost
from blahp_py.guard.runs import QUICK_SECONDS
from blahp_py.job.attempt import Attempt, State
from blahp_py.job.evidence import Phase
from blahp_py.job.exit_record import ExitRecord

SAMPLE = 12
"""So many of each: the oldest pending jobs, any pending jobs, and those that have just started."""
MAX_READS_UNDER_WAY = 100
LISTING_DELAY = 8
"""A node that cannot see the folders leaves no trace there. So long after jobs begin to move, Slurm is asked."""
LISTING_GAP = 60
"""It is asked for that reason at most so often."""
CONFIRMATION_SECONDS = 2
"""A script marks its end just before Slurm learns of it, and jobs elsewhere need a moment to outlive it."""


class FolderWatch:
    """Knows jobs by their tags."""

    def __init__(self, host: GuardHost, is_open_case: Callable[[str, str], bool]) -> None:
        """`is_open_case` says whether a failure is worth a listing, given a cluster and a node."""
        self._host = host
        self._is_open_case = is_open_case
        self._pending: dict[str, None] = {}
        """Oldest first."""
        self._young: dict[str, float] = {}
        """With the time until which it can still fail quickly."""
        self._started: set[str] = set()
        self._being_read: set[str] = set()
        self._failed_at: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        self._jobs_moved_at: dict[str, float] = {}

    @property
    def has_jobs(self) -> bool:
        return bool(self._pending or self._young)

    def note_submission(self, attempt: Attempt) -> None:
        self._pending[attempt.tag] = None
        self._note_movement(attempt.slurm.cluster)

    def note_live_attempts(self, live: list[Attempt]) -> None:
        in_slurm = [each for each in live if each.slurm.id and not each.is_foreign]
        self._started &= {each.tag for each in in_slurm}
        unseen = [each for each in in_slurm if each.tag not in self._started]
        self._pending = dict.fromkeys(each.tag for each in unseen if each.slurm.state is State.PENDING)
        for attempt in unseen:
            if attempt.slurm.state is State.RUNNING:
                self._note_start(attempt.tag, seconds_ago=max(0, self._host.now() - attempt.slurm.started_at))

    def read_some(self) -> None:
        """Waits for nothing, since a folder can hang."""
        now = loop_time()
        self._young = {tag: until for tag, until in self._young.items() if until > now}
        if len(self._being_read) < MAX_READS_UNDER_WAY:
            oldest = itertools.islice(self._pending, SAMPLE)
            for tag in [*oldest, *self._sample(self._pending), *self._sample(self._young)]:
                self._start_reading(tag)

    def _sample(self, tags: Collection[str]) -> list[str]:
        return self._host.random.sample(list(tags), min(SAMPLE, len(tags)))

    def _start_reading(self, tag: str) -> None:
        attempt = self._host.attempt(tag)
        if attempt is None or attempt.outcome or attempt.condor.cancel_at:
            self._pending.pop(tag, None)
            self._young.pop(tag, None)
        elif tag not in self._being_read:
            self._being_read.add(tag)
            spawn(self._read(attempt))

    async def _read(self, attempt: Attempt) -> None:
        try:
            phase = await self._host.phase(attempt)
            if phase is not Phase.WAITING and attempt.tag not in self._started:
                self._note_start(attempt.tag)
                self._note_movement(attempt.slurm.cluster)
                self._read_next_pending()
            if phase is Phase.ENDED:
                self._young.pop(attempt.tag, None)
                evidence = await self._host.evidence(attempt)
                self._note_end(attempt.slurm.cluster, evidence.record)
        except OSError:
            pass  # The next listing will tell.
        finally:
            self._being_read.discard(attempt.tag)

    def _read_next_pending(self) -> None:
        """Each job that has left the queue makes room for a look at the next, so that we keep up with a black hole."""
        following = next((tag for tag in self._pending if tag not in self._being_read), None)
        if following:
            self._start_reading(following)

    def _note_start(self, tag: str, seconds_ago: float = 0) -> None:
        self._started.add(tag)
        self._pending.pop(tag, None)
        self._young[tag] = loop_time() - seconds_ago + QUICK_SECONDS + 5

    def _note_end(self, cluster: str, record: ExitRecord) -> None:
        node = record.node.lower()
        if not (node and _has_failed_quickly(record) and self._is_open_case(cluster, node)):
            return
        now, times = loop_time(), self._failed_at[cluster, node]
        times[:] = [*times[1 - TRIAL_FAILURES :], now]
        enough = min(TRIAL_FAILURES, self._host.settings.node_guard_failures)
        if len(times) >= enough and times[-enough] > now - WINDOW_SECONDS:
            self._list_after(CONFIRMATION_SECONDS, cluster)

    def _note_movement(self, cluster: str) -> None:
        now = loop_time()
        if cluster not in self._jobs_moved_at or now > self._jobs_moved_at[cluster] + LISTING_GAP:
            self._jobs_moved_at[cluster] = now
            self._list_after(LISTING_DELAY, cluster)

    def _list_after(self, delay: float, cluster: str) -> None:
        """A listing that someone else causes in the second half of the delay will do."""
        asyncio.get_running_loop().call_later(delay, self._host.want_listing, cluster, loop_time() + delay / 2)


def _has_failed_quickly(record: ExitRecord) -> bool:
    has_failed = record.exit_code != 0 or bool(record.errors)
    return has_failed and not record.stop_signal and record.seconds <= QUICK_SECONDS
