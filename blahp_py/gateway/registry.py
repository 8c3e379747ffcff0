"""The attempts that this GAHP has in memory, over the ledger. Memory suffices while the ledger is out of order."""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from blahp_py.job.attempt import Attempt, Outcome, State
from blahp_py.job.ids import GahpId
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag
from blahp_py.ledger.ledger import Ledger, LedgerUnavailable
from blahp_py.ledger.schema import OBSERVED, WRITTEN_ONCE

RECENTLY_CLOSED = 5000
"""So many closed attempts stay in memory, where the request for their final status finds them."""


class Registry:
    def __init__(self, find_folder: Callable[[], Path]) -> None:
        self.ledger = Ledger(find_folder, on_new_file=self._save_all)
        self._by_tag: dict[str, Attempt] = {}
        self._by_gahp_id: dict[str, Attempt] = {}
        self._latest_by_job_key: dict[str, Attempt] = {}
        self._closed: deque[Attempt] = deque()

    def all(self) -> list[Attempt]:
        return list(self._by_tag.values())

    def with_tag(self, tag: str) -> Attempt | None:
        return self._by_tag.get(tag)

    def in_memory(self, gahp_id: str) -> Attempt | None:
        return self._by_gahp_id.get(gahp_id)

    async def with_gahp_id(self, gahp_id: str) -> Attempt | None:
        if gahp_id not in self._by_gahp_id:
            with contextlib.suppress(LedgerUnavailable):
                for stored in await self.ledger.with_gahp_id(gahp_id):
                    self.merge(stored)
        return self._by_gahp_id.get(gahp_id)

    async def with_job_key(self, job_key: str) -> list[Attempt]:
        found = []
        with contextlib.suppress(LedgerUnavailable):
            found = [self.merge(stored) for stored in await self.ledger.with_job_key(job_key)]
        latest = self._latest_by_job_key.get(job_key)
        return [*found, latest] if latest and latest not in found else found

    async def named(self, text: str) -> Attempt:
        """The attempt that a request names. An id that nobody here gave out is taken for one of blahpd's."""
        attempt = self._by_gahp_id.get(text)
        if attempt is None:
            gahp_id = GahpId.parse(text)
            attempt = await self.with_gahp_id(str(gahp_id)) or self.merge(_foreign(gahp_id))
        self.mark_named(attempt)
        return attempt

    def mark_named(self, attempt: Attempt) -> None:
        if attempt.named_at is None:
            attempt.named_at = time.time()
            self.ledger.save(attempt)

    async def has_named_job_of(self, attempt: Attempt) -> bool:
        """Whether a request has named its Slurm job. With the ledger lost, that passes for blahpd's until listed."""
        with contextlib.suppress(LedgerUnavailable):
            for stored in await self.ledger.foreign_with_slurm_id(attempt.slurm_id or ""):
                self.merge(stored)
        job = attempt.slurm_id, attempt.cluster
        return any(each.named_at and (each.slurm_id, each.cluster) == job for each in self._by_tag.values())

    async def reload(self, attempt: Attempt) -> bool:
        """Takes in what another GAHP has written of the attempt. False if the ledger cannot be read."""
        try:
            found = await (self.ledger.with_gahp_id if attempt.is_foreign else self.ledger.with_tag)(attempt.tag)
        except LedgerUnavailable:
            return False
        for stored in found:
            self.merge(stored)
        return True

    async def load_open(self) -> None:
        """Reads the attempts that earlier GAHPs left open, a page at a time, so that requests go on meanwhile."""
        last = ""
        while page := await self.ledger.open_after(last):
            for stored in page:
                self.merge(stored)
            last = page[-1].tag

    def merge(self, stored: Attempt) -> Attempt:
        """The one copy of the attempt in memory, with the facts that `stored` adds."""
        known = self._by_tag.get(stored.tag)
        if known is None and (placeholder := self._by_tag.get(stored.gahp_id or "")) and not placeholder.outcome:
            known = self._rename(placeholder, stored.tag, stored.job_key, stored.workdir)
        if known is None:
            known = self._by_tag[stored.tag] = stored
            if stored.closed_at:
                self._retire(stored)
        else:
            _take_facts(known, stored)
        self._index(known)
        return known

    def recognise(self, attempt: Attempt, job: SlurmJob) -> None:
        """A job taken for blahpd's may have our tag: then the ledger lost it, and Slurm says where it lives."""
        if attempt.is_foreign and (tag := Tag.parse(job.name)):
            if twin := self._by_tag.get(job.name):
                _take_facts(attempt, twin)
            self._rename(attempt, job.name, tag.key, job.workdir)
            # Whether HTCondor has been told that it runs is lost as well, so assume that it may have been.
            attempt.created_at, attempt.reported_running_at = job.submitted_at, job.submitted_at
            self.ledger.save(attempt, "recovered")

    def assign(self, attempt: Attempt, gahp_id: GahpId) -> None:
        attempt.gahp_id = str(gahp_id)
        self._index(attempt)

    def end(self, attempt: Attempt, outcome: Outcome) -> None:
        if attempt.outcome is None:
            attempt.state, attempt.outcome = State.ENDED, outcome
            self.ledger.save(attempt, "ended", outcome.reason)

    def close(self, attempt: Attempt) -> None:
        if attempt.closed_at is None:
            attempt.closed_at = time.time()
            self.ledger.save(attempt)
        self._retire(attempt)

    def _index(self, attempt: Attempt) -> None:
        if attempt.job_key and self._latest_by_job_key.get(attempt.job_key, attempt).created_at <= attempt.created_at:
            self._latest_by_job_key[attempt.job_key] = attempt
        if attempt.gahp_id:
            other = self._by_gahp_id.get(attempt.gahp_id)
            if other is None or other.is_foreign or other.tag == attempt.tag:
                self._by_gahp_id[attempt.gahp_id] = attempt

    def _rename(self, attempt: Attempt, tag: str, job_key: str, workdir: str) -> Attempt:
        self.ledger.forget(attempt.tag)
        del self._by_tag[attempt.tag]
        attempt.tag, attempt.job_key, attempt.workdir = tag, job_key, workdir
        self._by_tag[tag] = attempt
        return attempt

    def _retire(self, attempt: Attempt) -> None:
        self._closed.append(attempt)
        if len(self._closed) > RECENTLY_CLOSED:
            oldest = self._closed.popleft()
            self._by_tag.pop(oldest.tag, None)
            for index, key in (self._by_gahp_id, oldest.gahp_id or ""), (self._latest_by_job_key, oldest.job_key):
                if index.get(key) is oldest:
                    del index[key]

    def _save_all(self) -> None:
        for attempt in self._by_tag.values():
            self.ledger.save(attempt, "recovered")


def _foreign(gahp_id: GahpId) -> Attempt:
    text, now = str(gahp_id), time.time()
    return Attempt(text, now, cluster=gahp_id.cluster, slurm_id=gahp_id.slurm_id, gahp_id=text, named_at=now)


def _take_facts(known: Attempt, stored: Attempt) -> None:
    if known.slurm_id is None and stored.slurm_id:
        known.slurm_id, known.cluster, known.known_since = stored.slurm_id, stored.cluster, time.monotonic()
    known.session = max(known.session, stored.session)
    known.created_at = min(known.created_at, stored.created_at)
    for name in WRITTEN_ONCE:
        if getattr(known, name) is None and name != "closed_at":
            setattr(known, name, getattr(stored, name))
    if (stored.outcome and not known.outcome) or known.state in (State.UNKNOWN, State.SUBMITTING):
        for name in (*OBSERVED, "outcome"):
            setattr(known, name, getattr(stored, name))
