"""Keeps an attempt's state as fresh as a status request needs it, at the least cost to Slurm."""

import re
import time

from blahp_py.gateway.services import Services
from blahp_py.gateway.watching.looking import Looker
from blahp_py.gateway.watching.matching import is_over, listed_job
from blahp_py.gateway.watching.poller import QUIET_INTERVAL, Listing, backed_off
from blahp_py.job.attempt import Attempt, State
from blahp_py.job.evidence import Phase
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.text import excerpt

LISTING_PATIENCE = 15

_WAITING = {"PENDING", "REQUEUED", "REQUEUE_FED", "RESV_DEL_HOLD", "REQUEUE_HOLD", "SPECIAL_EXIT", "EXPEDITING"}
_RUNNING = {"RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT"}
_HELD_STATES = {"RESV_DEL_HOLD", "REQUEUE_HOLD", "SPECIAL_EXIT"}
_HELD_REASON = re.compile(r"JobHeld|JobHoldMaxRequeue|requeued.*held", re.IGNORECASE)


def live_state(job: SlurmJob, last_known: State) -> State:
    """A state that says nothing clear, such as COMPLETING or one that we have never heard of, changes nothing."""
    if job.state in _WAITING:
        return State.HELD if job.state in _HELD_STATES or _HELD_REASON.search(job.reason) else State.PENDING
    if job.state in _RUNNING or (last_known is not State.RUNNING and job.state == "COMPLETING" and job.elapsed):
        return State.RUNNING
    if last_known in (State.UNKNOWN, State.SUBMITTING):
        return State.RUNNING if job.elapsed else State.PENDING
    return last_known


def note_allocation(attempt: Attempt, job: SlurmJob) -> None:
    if job.node:
        attempt.node, attempt.started_at = excerpt(job.node, 200), job.started_at
        attempt.cores, attempt.memory_mb = job.cores, job.memory_mb
    attempt.restarts = max(attempt.restarts, job.restarts)


class Tracker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._looker = Looker()
        self._ahead: dict[Attempt, tuple[Phase, float]] = {}
        """The attempts whose folder shows more than Slurm has confirmed, and since when."""

    async def refresh(self, attempt: Attempt) -> bool:
        """Brings the attempt up to date if Slurm answers soon, and says whether its job is over."""
        poller = self._services.pollers[attempt.cluster]
        if self.observe(attempt, poller.listing):
            return True
        await self._look(attempt)
        deadline = time.monotonic() + LISTING_PATIENCE
        if not listed_job(attempt, poller.listing):
            # A listing that is under way may be too old to prove the job gone, yet it can show the job.
            await poller.wait_for_next(LISTING_PATIENCE)
        if poller.listing.began < (since := self._needs_listing_since(attempt, poller.listing)):
            await poller.wait_briefly(since, deadline - time.monotonic())
        return self.observe(attempt, poller.listing)

    def observe(self, attempt: Attempt, listing: Listing) -> bool:
        """Takes the attempt's state from the listing, and says whether its job is over."""
        job = listed_job(attempt, listing) if listing.began >= attempt.changed_at else None
        if job and not attempt.outcome:
            self._services.registry.recognise(attempt, job)
            if not job.has_ended:
                self._note_state(attempt, job)
        if over := bool(attempt.outcome) or is_over(attempt, listing):
            self._ahead.pop(attempt, None)
        return over

    def _note_state(self, attempt: Attempt, job: SlurmJob) -> None:
        state, was_requeued = live_state(job, attempt.state), job.restarts > attempt.restarts
        if state is attempt.state and not was_requeued:
            return
        attempt.state, attempt.slurm_reason = state, excerpt(job.reason) if state is State.HELD else ""
        note_allocation(attempt, job)
        if was_requeued:
            self._ahead.pop(attempt, None)
            self._services.registry.ledger.save(attempt, "requeued")
        detail = attempt.node if state is State.RUNNING else attempt.slurm_reason
        self._services.registry.ledger.save(attempt, state, detail)

    def _needs_listing_since(self, attempt: Attempt, listing: Listing) -> float:
        since = max(time.monotonic() - QUIET_INTERVAL, attempt.changed_at)
        is_our_new_job = attempt.session == self._services.locks.session
        if not is_our_new_job and not listed_job(attempt, listing):
            since = max(since, attempt.known_since)
        if attempt.cancel_at:
            since = max(since, backed_off(max(attempt.changed_at, attempt.known_since)))
        phase, noticed_at = self._ahead.get(attempt, (Phase.WAITING, 0))
        if phase > _phase_known(attempt):
            since = max(since, backed_off(noticed_at))
        return since

    async def _look(self, attempt: Attempt) -> None:
        if attempt.is_foreign or (phase := await self._looker.phase(attempt)) is None:
            return
        if phase <= _phase_known(attempt) or attempt.outcome:
            self._ahead.pop(attempt, None)
        elif attempt not in self._ahead or self._ahead[attempt][0] != phase:
            self._ahead[attempt] = (phase, time.monotonic())


def _phase_known(attempt: Attempt) -> Phase:
    return Phase.STARTED if attempt.state is State.RUNNING else Phase.WAITING
