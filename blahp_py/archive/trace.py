"""Finds a job by any of its ids, with all of its attempts and its timeline.

Ids are reused: by other gateways, by a schedd whose spool was wiped, and by Slurm. And a ledger can name any id. So
rows belong together only if they have one gateway and one user, and fall into the lifetime of one HTCondor job.

The queries are plain SQL, so that `kept_file` can run them too.
"""

import math
import re
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from blahp_py.archive.kept_file import Readable, Select
from blahp_py.archive.records import Attempt, CondorJob
from blahp_py.errors import BadRequest
from blahp_py.job.ids import is_waiting_number
from blahp_py.text import excerpt, printable

MAX_JOBS = 50
MAX_ROWS = 1000
"""Of one job's attempts, and of its copies."""
MAX_EVENTS = 10_000
MAX_SCRIPT_BYTES = 16 << 20

_CONDOR_ID = re.compile(r"(?:\S+#)?([0-9]{1,10})\.([0-9]{1,10})(?:#[0-9]+)?")
_SLURM_ID = re.compile(r"(?:.*?(slurm/[0-9]{8}/))?([0-9]{1,10})(?:\.batch|\.extern)?(?:@([\w.-]+))?", re.ASCII)
_TAG = re.compile(r"[\w.]+_bp[0-9]+_\w+", re.ASCII)

Ids = dict[str, list[str]]
"""By column. A row has to have one of them."""


class Moment(NamedTuple):
    at: float
    about: str
    """Such as "CE job 12.0" or "attempt 2"."""
    kind: str
    detail: str


class Job(NamedTuple):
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
        in_ads = [row.slurm_id for row in self.condor_jobs if not is_waiting_number(row.slurm_id)]
        return _distinct([row.slurm_id for row in self.attempts] + in_ads)


def find_jobs(archive: Readable, any_id: str, gateway: str = "") -> list[Job]:
    """Newest first. Fails with BadRequest if the text is no id. A plain number is Slurm's, or else HTCondor's."""
    text = any_id.strip().lower()
    with archive.selecting() as select:
        found = _find(select, text, gateway)
        return found or (_find(select, f"{text}.0", gateway) if text.isdigit() else [])


def every_meaning(archive: Readable, any_id: str, gateway: str = "") -> list[Job]:
    """Like `find_jobs`, but a plain number gives HTCondor's jobs beside Slurm's."""
    jobs, text = find_jobs(archive, any_id, gateway), any_id.strip()
    for other in find_jobs(archive, f"{text}.0", gateway) if text.isdigit() else []:
        seed = other.condor_jobs[0] if other.condor_jobs else other.attempts[0]
        if not any(_is_part_of(job, seed) for job in jobs):
            jobs.append(other)
    return jobs


def attempt_named(job: Job, any_id: str) -> Attempt | None:
    """The last of the job's attempts that has this id. The id of the whole job names its last."""
    text = any_id.strip().lower()
    if match := _CONDOR_ID.fullmatch(text):
        named = [each for each in job.attempts if each.condor_id == f"{int(match[1])}.{int(match[2])}"]
    elif match := _SLURM_ID.fullmatch(text):
        named = [each for each in job.attempts if each.slurm_id == str(int(match[2]))]
        named = [each for each in named if match[3] in (None, each.cluster)] or named
    else:
        named = [each for each in job.attempts if each.tag == text]
    return next(reversed(named or job.attempts), None)


def script_of(archive: Readable, attempt: Attempt) -> str | None:
    query = "SELECT script FROM scripts JOIN attempts ON id = attempt_id WHERE tag = ? AND gateway = ? AND username = ?"
    with archive.selecting() as select:
        rows = select(query, [attempt.tag, attempt.gateway, attempt.username])
    try:
        return zlib.decompressobj().decompress(rows[0][0], MAX_SCRIPT_BYTES).decode(errors="replace") if rows else None
    except zlib.error:
        return None


def legible(script: str) -> str:
    """Spells out what a terminal or a browser would obey, hide, or let reorder the line."""
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in script.split("\n"))


def _find(select: Select, text: str, gateway: str) -> list[Job]:
    jobs: list[Job] = []
    for seed in sorted(_seeds(select, text, {"gateway": gateway} if gateway else {}), key=_born, reverse=True):
        if len(jobs) < MAX_JOBS and not any(_is_part_of(job, seed) for job in jobs):
            jobs.append(_Family(select, seed).job())
    return jobs


def _is_part_of(job: Job, seed: Attempt | CondorJob) -> bool:
    """By its key, because the row of a live job can change between two queries."""
    if (seed.gateway, seed.username) != (job.gateway, job.username):
        return False
    if isinstance(seed, CondorJob):
        return any((ad.condor_id, ad.queued_at) == (seed.condor_id, seed.queued_at) for ad in job.condor_jobs)
    return any(attempt.tag == seed.tag for attempt in job.attempts)


def _seeds(select: Select, text: str, where: dict[str, str]) -> Sequence[Attempt | CondorJob]:
    """The rows that have this id."""
    if len(text) < 1000:
        if match := _CONDOR_ID.fullmatch(text):
            ids = [f"{int(match[1])}.{int(match[2])}"]
            attempts = _attempts(select, {"condor_id": ids, "ce_job_id": ids}, where)
            return [*attempts.values(), *_ads(select, {"condor_id": ids}, where)]
        if match := _SLURM_ID.fullmatch(text):
            return _slurm_seeds(select, where, *match.groups(""))
        if _TAG.fullmatch(text):
            return list(_attempts(select, {"tag": [text]}, where).values())
    raise BadRequest(f"'{excerpt(text)}' is no job id. Ids look like 12.0, 4711, 4711@beta or slurm/20260131/4711.")


def _slurm_seeds(
    select: Select, where: dict[str, str], prefix: str, number: str, cluster: str
) -> list[Attempt | CondorJob]:
    slurm_id, suffix = str(int(number)), f"@{cluster}" if cluster else ""
    ids = {"slurm_id": [slurm_id]}
    if prefix:
        where = {**where, "lower(gahp_id)": prefix + slurm_id + suffix}
    attempts = _attempts(select, ids, {**where, "cluster": cluster} if cluster and not prefix else where)
    return [*attempts.values(), *(ad for ad in _ads(select, ids, where) if ad.gahp_id.lower().endswith(suffix))]


class _Family:
    """Gathers the rows that belong with one row."""

    def __init__(self, select: Select, seed: Attempt | CondorJob) -> None:
        self._select = select
        self._seed = seed
        self._own = {"gateway": seed.gateway, "username": seed.username}

    def job(self) -> Job:
        head_id = self._head_id()
        heads, start, end = self._lifetime(head_id) if head_id else ([], -math.inf, math.inf)
        copies = _ads(self._select, {"routed_from": [head_id]}, self._own) if head_id else []
        ads = heads + [copy for copy in copies if start <= copy.queued_at < end]
        tries = _attempts(self._select, self._ids_of_attempts(head_id, ads), self._own)
        tries = {key: row for key, row in tries.items() if start <= row.created_at < end}
        grid_ids = _distinct(
            [ad.condor_id for ad in ads if ad.universe == 9] + [row.condor_id for row in tries.values()]
        )
        ce_job_id = "" if head_id in grid_ids else head_id
        timeline = [moment for ad in ads for moment in _moments_of(ad, ad.condor_id == ce_job_id)]
        timeline = sorted([*timeline, *_events(self._select, list(tries))], key=lambda moment: moment.at)
        return Job(self._seed.gateway, self._seed.username, ce_job_id, grid_ids, ads, list(tries.values()), timeline)

    def _head_id(self) -> str:
        """Of the job that was submitted to the schedd."""
        seed = self._seed
        if isinstance(seed, CondorJob):
            return seed.routed_from or seed.condor_id
        if seed.ce_job_id or not (seed.condor_id or seed.slurm_id):
            return seed.ce_job_id
        if seed.condor_id:
            grid_jobs = self._lifetime(seed.condor_id)[0]
        else:
            grid_jobs = _ads(self._select, {"slurm_id": [seed.slurm_id]}, {**self._own, "gahp_id": seed.gahp_id})
        return (grid_jobs[-1].routed_from or grid_jobs[-1].condor_id) if grid_jobs else seed.condor_id

    def _lifetime(self, condor_id: str) -> tuple[list[CondorJob], float, float]:
        """The job that had this id when the seed was born, if it is known, and from when until when it had it."""
        holders = _ads(self._select, {"condor_id": [condor_id]}, self._own)
        earlier = [ad for ad in holders if ad.queued_at <= _born(self._seed)]
        end = min((ad.queued_at for ad in holders[len(earlier) :]), default=math.inf)
        return earlier[-1:], earlier[-1].queued_at if earlier else -math.inf, end

    def _ids_of_attempts(self, head_id: str, ads: list[CondorJob]) -> Ids:
        ids = {"tag": [ad.gahp_id for ad in ads if ad.gahp_id] + [getattr(self._seed, "tag", "")]}
        return ids | (
            {"ce_job_id": [head_id], "condor_id": [head_id, *(ad.condor_id for ad in ads)]} if head_id else {}
        )


def _attempts(select: Select, ids: Ids, where: dict[str, str]) -> dict[int, Attempt]:
    rows = _rows(select, "attempts", ["id", *Attempt._fields], ids, where)
    return dict(sorted(((row[0], Attempt._make(row[1:])) for row in rows), key=lambda item: _born(item[1])))


def _ads(select: Select, ids: Ids, where: dict[str, str]) -> list[CondorJob]:
    return sorted(map(CondorJob._make, _rows(select, "condor_jobs", CondorJob._fields, ids, where)), key=_born)


def _rows(
    select: Select, table: str, columns: Sequence[str], ids: Ids, where: dict[str, str]
) -> Sequence[Sequence[Any]]:
    """The planners must use the ids' indexes. So there is no ORDER BY, and an empty text hides the other columns."""
    has_an_id = " OR ".join(f"{column} IN ({_marks(values)})" for column, values in ids.items())
    conditions = " AND ".join([f"({has_an_id})", *(f"{column} || '' = ?" for column in where)])
    values = [*(value for values in ids.values() for value in values), *where.values()]
    return select(f"SELECT {', '.join(columns)} FROM {table} WHERE {conditions} LIMIT {MAX_ROWS}", values)


def _events(select: Select, attempt_ids: list[int]) -> list[Moment]:
    names = {attempt_id: f"attempt {number}" for number, attempt_id in enumerate(attempt_ids, 1)}
    query = f"SELECT attempt_id, at, kind, detail FROM events WHERE attempt_id IN ({_marks(attempt_ids)})"
    rows = select(f"{query} LIMIT {MAX_EVENTS}", attempt_ids) if attempt_ids else []
    return [Moment(at, names[attempt_id], kind, detail) for attempt_id, at, kind, detail in rows]


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _moments_of(ad: CondorJob, is_ce_job: bool) -> list[Moment]:
    about = f"{'CE' if is_ce_job else 'grid'} job {ad.condor_id}"
    moments = [Moment(ad.queued_at, about, "queued", f"routed from {ad.routed_from}" if ad.routed_from else "")]
    if ad.status != "idle" and (at := ad.completed_at or ad.status_at):
        # The schedd counts whole seconds, and learns of a change after the gateway does.
        moments.append(Moment(at + 0.999, about, ad.status, ad.reason))
    return moments


def _born(row: Attempt | CondorJob) -> float:
    return row.created_at if isinstance(row, Attempt) else row.queued_at


def _distinct(ids: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, ids)))
