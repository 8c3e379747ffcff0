"""Finds a job by any of its ids, with all of its attempts and its timeline.

Ids are reused: by other gateways, by a schedd whose spool was wiped, and by Slurm. And a ledger can name any id. So
rows belong together only if they have one gateway and one user, and fall into the lifetime of one HTCondor job.
"""

import math
import re
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from blahp_py.archive.database import Archive
from blahp_py.archive.jobs import ATTEMPT_COLUMNS, CONDOR_JOB_COLUMNS
from blahp_py.archive.records import Attempt, CondorJob
from blahp_py.archive.schema import attempts, condor_jobs, events, scripts
from blahp_py.errors import BadRequest
from blahp_py.text import excerpt

MAX_JOBS = 50
MAX_ROWS = 1000
"""Of one job's attempts, and of its copies."""
MAX_EVENTS = 10_000
MAX_SCRIPT_BYTES = 16 << 20

_CONDOR_ID = re.compile(r"(?:\S+#)?([0-9]{1,10}\.[0-9]{1,10})(?:#[0-9]+)?")
_SLURM_ID = re.compile(r"(?:.*?(slurm/[0-9]{8}/))?([0-9]{1,10})(?:@([\w.-]+))?", re.ASCII)
_TAG = re.compile(r"[\w.]+_bp[0-9]+_\w+", re.ASCII)
_a, _j = attempts.c, condor_jobs.c


class Moment(NamedTuple):
    at: float
    subject: str
    """Such as "CE job 12.0" or "attempt 2"."""
    kind: str
    detail: str


@dataclass(frozen=True)
class Job:
    gateway: str
    username: str
    ce_job_id: str
    """Empty for a job that was submitted straight to the gridmanager."""
    condor_ids: list[str]
    """Of its grid jobs."""
    condor_jobs: list[CondorJob]
    attempts: list[Attempt]
    """Oldest first."""
    timeline: list[Moment]

    @property
    def vo(self) -> str:
        return next(filter(None, [row.vo for row in self.attempts] + [row.vo for row in self.condor_jobs]), "")

    @property
    def gahp_ids(self) -> list[str]:
        return _distinct([row.gahp_id for row in self.attempts] + [row.gahp_id for row in self.condor_jobs])

    @property
    def slurm_ids(self) -> list[str]:
        return _distinct([row.slurm_id for row in self.attempts] + [row.slurm_id for row in self.condor_jobs])


def find_jobs(archive: Archive, any_id: str, gateway: str = "") -> list[Job]:
    """Newest first. Fails with BadRequest if the text is no id. A plain number is Slurm's, or else HTCondor's."""
    text = any_id.strip().lower()
    with archive.reading() as connection:
        found = _find(connection, text, gateway)
        return found or (_find(connection, f"{text}.0", gateway) if text.isdigit() else [])


def script_of(archive: Archive, attempt: Attempt) -> str | None:
    query = sa.select(scripts.c.script).join(attempts, _a.id == scripts.c.attempt_id)
    query = query.where(_a.tag == attempt.tag, _a.gateway == attempt.gateway, _a.username == attempt.username)
    with archive.reading() as connection:
        packed = connection.scalar(query)
    try:
        return zlib.decompressobj().decompress(packed, MAX_SCRIPT_BYTES).decode(errors="replace") if packed else None
    except zlib.error:
        return None


def _find(connection: sa.Connection, text: str, gateway: str) -> list[Job]:
    of_attempts, of_ads = _conditions(text)
    if gateway:
        of_attempts, of_ads = of_attempts & (_a.gateway == gateway), of_ads & (_j.gateway == gateway)
    seeds: list[Attempt | CondorJob] = [*_attempts(connection, of_attempts).values(), *_ads(connection, of_ads)]
    jobs: list[Job] = []
    for seed in sorted(seeds, key=_born, reverse=True):
        if len(jobs) < MAX_JOBS and not any(_is_part_of(job, seed) for job in jobs):
            jobs.append(_Family(connection, seed).job())
    return jobs


def _is_part_of(job: Job, seed: Attempt | CondorJob) -> bool:
    """By its key, because the row of a live job can change between two queries."""
    if (seed.gateway, seed.username) != (job.gateway, job.username):
        return False
    if isinstance(seed, CondorJob):
        return any((ad.job_id, ad.queued_at) == (seed.job_id, seed.queued_at) for ad in job.condor_jobs)
    return any(attempt.tag == seed.tag for attempt in job.attempts)


def _conditions(text: str) -> tuple[sa.ColumnElement[bool], sa.ColumnElement[bool]]:
    """What an attempt with this id looks like, and what an ad."""
    if len(text) < 1000:
        if match := _CONDOR_ID.fullmatch(text):
            return (_a.condor_id == match[1]) | (_a.ce_job_id == match[1]), _j.job_id == match[1]
        if match := _SLURM_ID.fullmatch(text):
            return _slurm_conditions(*match.groups(""))
        if _TAG.fullmatch(text):
            return _a.tag == text, sa.false()
    raise BadRequest(f"'{excerpt(text)}' is no job id. Ids look like 12.0, 4711, 4711@beta or slurm/20260131/4711.")


def _slurm_conditions(prefix: str, number: str, cluster: str) -> tuple[sa.ColumnElement[bool], sa.ColumnElement[bool]]:
    of_attempts, of_ads = _a.slurm_id == number, _j.slurm_id == number
    if prefix:
        gahp_id = prefix + number + (f"@{cluster}" if cluster else "")
        return of_attempts & (_a.gahp_id == gahp_id), of_ads & (_j.gahp_id == gahp_id)
    if cluster:
        return of_attempts & (_a.cluster == cluster), of_ads & _j.gahp_id.endswith(f"@{cluster}", autoescape=True)
    return of_attempts, of_ads


class _Family:
    """Gathers the rows that belong with one row."""

    def __init__(self, connection: sa.Connection, seed: Attempt | CondorJob) -> None:
        self._connection = connection
        self._seed = seed
        self._own_ads = (_j.gateway == seed.gateway) & (_j.username == seed.username)
        # The empty text keeps the planners from walking the index of all of this user's attempts.
        self._own_attempts = (_a.gateway == seed.gateway) & (_a.username + "" == seed.username)

    def job(self) -> Job:
        head_id = self._head_id()
        heads, start, end = self._lifetime(head_id) if head_id else ([], -math.inf, math.inf)
        copies = _ads(self._connection, self._own_ads & (_j.routed_from == head_id)) if head_id else []
        ads = heads + [copy for copy in copies if start <= copy.queued_at < end]
        tries = _attempts(self._connection, self._own_attempts & self._is_attempt_of(head_id, ads))
        tries = {key: row for key, row in tries.items() if start <= row.created_at < end}
        grid_ids = _distinct([ad.job_id for ad in ads if ad.universe == 9] + [row.condor_id for row in tries.values()])
        ce_job_id = "" if head_id in grid_ids else head_id
        timeline = [moment for ad in ads for moment in _moments_of(ad, ad.job_id == ce_job_id)]
        timeline = sorted([*timeline, *_events(self._connection, list(tries))], key=lambda moment: moment.at)
        return Job(self._seed.gateway, self._seed.username, ce_job_id, grid_ids, ads, list(tries.values()), timeline)

    def _head_id(self) -> str:
        """Of the job that was submitted to the schedd."""
        seed = self._seed
        if isinstance(seed, CondorJob):
            return seed.routed_from or seed.job_id
        if seed.ce_job_id or not (seed.condor_id or seed.slurm_id):
            return seed.ce_job_id
        if seed.condor_id:
            grid_jobs = self._lifetime(seed.condor_id)[0]
        else:
            has_its_id = (_j.slurm_id == seed.slurm_id) & (_j.gahp_id == seed.gahp_id)
            grid_jobs = _ads(self._connection, self._own_ads & has_its_id)
        return (grid_jobs[-1].routed_from or grid_jobs[-1].job_id) if grid_jobs else seed.condor_id

    def _lifetime(self, job_id: str) -> tuple[list[CondorJob], float, float]:
        """The job that had this id when the seed was born, if it is known, and from when until when it had it."""
        holders = _ads(self._connection, self._own_ads & (_j.job_id == job_id))
        earlier = [ad for ad in holders if ad.queued_at <= _born(self._seed)]
        end = min((ad.queued_at for ad in holders[len(earlier) :]), default=math.inf)
        return earlier[-1:], earlier[-1].queued_at if earlier else -math.inf, end

    def _is_attempt_of(self, head_id: str, ads: list[CondorJob]) -> sa.ColumnElement[bool]:
        ways = [_a.tag.in_([ad.gahp_id for ad in ads if ad.gahp_id] + [getattr(self._seed, "tag", "")])]
        if head_id:
            ways += [_a.ce_job_id.in_([head_id]), _a.condor_id.in_([head_id, *(ad.job_id for ad in ads)])]
        return sa.or_(*ways)


def _attempts(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> dict[int, Attempt]:
    # Sorted here: an ORDER BY tempts the planners to walk the index of times, not those of the ids.
    rows = connection.execute(sa.select(_a.id, *ATTEMPT_COLUMNS).where(condition).limit(MAX_ROWS))
    return {row[0]: Attempt._make(row[1:]) for row in sorted(rows, key=lambda row: row.created_at)}


def _ads(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[CondorJob]:
    rows = connection.execute(sa.select(*CONDOR_JOB_COLUMNS).where(condition).limit(MAX_ROWS))
    return sorted(map(CondorJob._make, rows), key=_born)


def _events(connection: sa.Connection, attempt_ids: list[int]) -> list[Moment]:
    names = {attempt_id: f"attempt {number}" for number, attempt_id in enumerate(attempt_ids, 1)}
    rows = connection.execute(sa.select(events).where(events.c.attempt_id.in_(attempt_ids)).limit(MAX_EVENTS))
    return [Moment(at, names[attempt_id], kind, detail) for attempt_id, at, kind, detail in rows]


def _moments_of(ad: CondorJob, is_ce_job: bool) -> list[Moment]:
    subject = f"{'CE' if is_ce_job else 'grid'} job {ad.job_id}"
    moments = [Moment(ad.queued_at, subject, "queued", f"routed from {ad.routed_from}" if ad.routed_from else "")]
    if ad.status != "idle" and (at := ad.completed_at or ad.status_at):
        # The schedd counts whole seconds, and learns of a change after the gateway does.
        moments.append(Moment(at + 0.999, subject, ad.status, ad.reason))
    return moments


def _born(row: Attempt | CondorJob) -> float:
    return row.created_at if isinstance(row, Attempt) else row.queued_at


def _distinct(ids: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, ids)))
