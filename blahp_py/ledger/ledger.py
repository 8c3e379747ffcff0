"""The ledger as the gateway uses it. Writes are gathered into one commit, and kept until the file takes them."""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from blahp_py.concurrency.batching import Batcher
from blahp_py.concurrency.workers import Workers, spawn, wait_for_event, wait_up_to
from blahp_py.errors import GatewayError
from blahp_py.job.attempt import Attempt
from blahp_py.ledger import schema
from blahp_py.ledger.database import Database
from blahp_py.ledger.records import CallCount, Decision, Event, Leftover, Submission

log = logging.getLogger(__name__)
T = TypeVar("T")

PATIENCE_SECONDS = 5
GATHER_SECONDS = 0.05
"""For so long, writes that nobody waits for are left to gather."""
RETRY_SECONDS = 3
MAX_UNWRITTEN = 20_000
"""Of submissions and of events, while the file takes no writes. The attempts themselves are never dropped."""
PAGE = 500
LOOKUP_PAUSE = 0.003
"""A trip to the worker costs more than a look-up, so a burst of them shares one."""


class LedgerUnavailable(GatewayError):
    pass


@dataclass
class _Batch:
    attempts: dict[Attempt, None] = field(default_factory=dict)
    submissions: list[Submission] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)
    calls: dict[str, CallCount] = field(default_factory=dict)
    prune_before: float | None = None
    written: "asyncio.Future[bool]" = field(default_factory=asyncio.Future)

    def __bool__(self) -> bool:
        return bool(self.attempts or self.calls or self.decisions or self.prune_before)

    def count(self, calls: CallCount) -> None:
        self.calls.setdefault(calls.operation, CallCount(calls.operation)).add(calls)

    def put_behind(self, failed: "_Batch") -> None:
        for calls in failed.calls.values():
            self.count(calls)
        self.attempts = failed.attempts | self.attempts
        self.forgotten += failed.forgotten
        self.submissions = (failed.submissions + self.submissions)[:MAX_UNWRITTEN]
        self.decisions = (failed.decisions + self.decisions)[:MAX_UNWRITTEN]
        self.events = (failed.events + self.events)[:MAX_UNWRITTEN]


class Ledger:
    def __init__(self, find_folder: Callable[[], Path], on_new_file: Callable[[], None]) -> None:
        """`on_new_file` is called when what was written has been lost, so that it can be saved again."""
        self._database = Database(find_folder)
        self._on_new_file = on_new_file
        self._generation = 0
        self._worker = Workers("ledger", 1)
        self._lookups = Batcher(self._look_up, LOOKUP_PAUSE)
        self._next = _Batch()
        self._writing: _Batch | None = None
        self._writer: asyncio.Task[None] | None = None
        self._is_awaited = asyncio.Event()
        self._writes_fail = False
        self._reads_fail_until = 0.0

    def save(self, attempt: Attempt, event: str = "", detail: str = "") -> None:
        self._next.attempts[attempt] = None
        if event:
            self._next.events.append(Event(attempt.tag, time.time(), event, detail))
        self._start_writing()

    def count_call(self, operation: str, seconds: float, failed: bool) -> None:
        self._next.count(CallCount(operation, 1, failed, seconds, None if failed else time.time()))
        self._start_writing()

    def decide(self, decision: Decision) -> None:
        self._next.decisions.append(decision)
        self._start_writing()

    def prune(self, before: float) -> None:
        self._next.prune_before = before
        self._start_writing()

    def describe(self, submission: Submission) -> None:
        """Goes out with the next `save`."""
        self._next.submissions.append(submission)

    def forget(self, tag: str) -> None:
        """Drops the row that an attempt had under another tag. Goes out with the next `save`."""
        self._next.forgotten.append(tag)

    async def flush(self, seconds: float = PATIENCE_SECONDS) -> bool:
        """Whether all that was saved is in the file. Jobs do not wait for a ledger that takes no writes."""
        batch = self._next or self._writing
        if batch is None:
            return True
        self._is_awaited.set()
        written = batch.written  # A failed write gives the next batch a new one.
        return not self._writes_fail and await wait_up_to(seconds, written) and written.result()

    async def check(self) -> None:
        """Has a deleted or overwritten file noticed now, while memory can still make up for it."""
        with contextlib.suppress(LedgerUnavailable):
            await self._read(lambda _: None)

    async def with_gahp_id(self, gahp_id: str) -> list[Attempt]:
        return (await self._lookups.add("gahp_id", gahp_id)).get(gahp_id, [])

    async def with_job_key(self, job_key: str) -> list[Attempt]:
        return (await self._lookups.add("job_key", job_key)).get(job_key, [])

    async def with_tag(self, tag: str) -> list[Attempt]:
        return (await self._lookups.add("tag", tag)).get(tag, [])

    async def with_tags(self, tags: Sequence[str]) -> list[Attempt]:
        return await self._with_any("tag", tags)

    async def foreign_with_slurm_id(self, slurm_id: str) -> list[Attempt]:
        return await self._select("tag GLOB 'slurm/*' AND slurm_id = ?", slurm_id)

    async def open_after(self, tag: str) -> list[Attempt]:
        """One page of the attempts that are not closed."""
        return await self._select(f"closed_at IS NULL AND tag > ? ORDER BY tag LIMIT {PAGE}", tag)

    async def leftovers(self, except_session: int, named_too: bool) -> list[Leftover]:
        """Other sessions' attempts that have neither ended nor been cancelled."""
        query = f"""SELECT tag, session, coalesce(job_directory, ''), gahp_id, delivered_at NOTNULL, named_at NOTNULL
            FROM attempts {"" if named_too else "INDEXED BY unnamed_attempts"} LEFT JOIN submissions USING (tag)
            WHERE {"closed_at" if named_too else "named_at"} IS NULL AND outcome IS NULL AND cancel_at IS NULL
            AND job_key != '' AND session != ?"""
        return await self._read(
            lambda connection: [Leftover(*row) for row in connection.execute(query, [except_session])]
        )

    async def decisions(self, policy: str) -> list[Decision]:
        """The latest of one policy, oldest first."""
        rows = await self._read(lambda connection: connection.execute(schema.SELECT_DECISIONS, [policy]).fetchall())
        return [Decision(*row) for row in reversed(rows)]

    async def scripts(self, tags: Sequence[str]) -> list[tuple[str, str, str]]:
        """Each attempt's tag, VO and script. For at most a page of tags."""
        query = f"SELECT tag, vo, script FROM submissions WHERE tag IN ({','.join('?' * len(tags))})"
        return await self._read(
            lambda connection: [(tag, vo, schema.script_from(row)) for tag, vo, row in connection.execute(query, tags)]
        )

    async def clusters_with_withdrawals(self, since: float) -> list[str]:
        query = "SELECT DISTINCT cluster FROM attempts WHERE slurm_id IS NULL AND ended_at > ?"
        return await self._read(lambda connection: [cluster for (cluster,) in connection.execute(query, [since])])

    async def _look_up(self, column: str, values: list[str]) -> dict[str, list[Attempt]]:
        found = defaultdict(list)
        for attempt in await self._with_any(column, values):
            found[getattr(attempt, column)].append(attempt)
        return found

    async def _with_any(self, column: str, values: Sequence[str]) -> list[Attempt]:
        found = []
        for page in (values[start : start + PAGE] for start in range(0, len(values), PAGE)):
            found += await self._select(f"{column} IN ({','.join('?' * len(page))}) ORDER BY created_at", *page)
        return found

    async def _select(self, condition: str, *values: str) -> list[Attempt]:
        query = f"{schema.SELECT_ATTEMPTS} WHERE {condition}"
        return await self._read(lambda connection: list(map(schema.attempt_from, connection.execute(query, values))))

    async def _read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def unless_failing() -> T:
            # Checked in the worker, so that requests which queued up behind a locked file do not each wait for it.
            if time.monotonic() < self._reads_fail_until:
                raise LedgerUnavailable("The ledger cannot be read")
            try:
                return self._database.use(work)
            except (sqlite3.Error, OSError, ValueError, TypeError) as error:
                log.warning("the ledger cannot be read: %s", error)
                self._reads_fail_until = time.monotonic() + RETRY_SECONDS
                raise LedgerUnavailable(f"The ledger cannot be read: {error}") from error

        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self._worker.run(unless_failing)
        except TimeoutError:
            raise LedgerUnavailable("The ledger's disk does not answer") from None
        finally:
            self._notice_new_file()

    def _start_writing(self) -> None:
        if self._writer is None or self._writer.done():
            self._writer = spawn(self._write_batches())

    async def _write_batches(self) -> None:
        while self._next:
            await wait_for_event(GATHER_SECONDS, self._is_awaited)
            self._is_awaited.clear()
            batch = self._writing = self._next
            self._next = _Batch()
            succeeded = await self._write(batch)
            self._writing, self._writes_fail = None, not succeeded
            batch.written.set_result(succeeded)
            self._notice_new_file()
            if not succeeded:
                self._next.put_behind(batch)
                self._next.written.set_result(False)
                self._next.written = asyncio.Future()
                await asyncio.sleep(RETRY_SECONDS)

    async def _write(self, batch: _Batch) -> bool:
        attempts = [schema.attempt_row(attempt) for attempt in batch.attempts]
        try:
            await self._worker.run(self._database.use, lambda connection: _commit(connection, attempts, batch))
        except (sqlite3.Error, OSError) as error:
            if not self._writes_fail:
                log.error("the ledger cannot be written, so its entries are kept in memory: %s", error)
            return False
        return True

    def _notice_new_file(self) -> None:
        if self._generation != self._database.generation:
            self._generation = self._database.generation
            self._on_new_file()


def _commit(connection: sqlite3.Connection, attempts: list[list[Any]], batch: _Batch) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.executemany("DELETE FROM attempts WHERE tag = ?", zip(batch.forgotten))
        connection.executemany(schema.SAVE_ATTEMPT, attempts)
        connection.executemany(schema.SAVE_SUBMISSION, map(schema.submission_row, batch.submissions))
        connection.executemany(schema.SAVE_EVENT, map(schema.event_row, batch.events))
        connection.executemany(schema.SAVE_DECISION, map(schema.decision_row, batch.decisions))
        connection.executemany(schema.COUNT_CALLS, map(astuple, batch.calls.values()))
        for statement in schema.PRUNE if batch.prune_before else ():
            connection.execute(statement, [batch.prune_before])
