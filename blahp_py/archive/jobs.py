"""Lists attempts, and the schedd's jobs, newest first. Memory does not grow with the length of a list."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from blahp_py.archive.database import Archive
from blahp_py.archive.filters import JobFilter, of_attempts, of_condor_jobs
from blahp_py.archive.records import Attempt, CondorJob
from blahp_py.archive.schema import IS_QUEUED, attempts, condor_jobs

ATTEMPT_COLUMNS = [attempts.c[name] for name in Attempt._fields]
CONDOR_JOB_COLUMNS = [condor_jobs.c[name] for name in CondorJob._fields]


def list_attempts(archive: Archive, wanted: JobFilter, limit: int | None = None) -> Iterator[Attempt]:
    return map(Attempt._make, _stream(archive, _attempts(wanted).limit(limit)))


def list_attempts_with_ads(
    archive: Archive, wanted: JobFilter, limit: int | None = None
) -> Iterator[tuple[Attempt, bytes | None]]:
    """Each with the packed ad of its grid job."""
    a, j = attempts.c, condor_jobs.c

    def ad_where(*conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[Any]:
        own = sa.select(j.ad).where(j.gateway == a.gateway, j.username == a.username, j.queued_at <= a.created_at + 1)
        return own.where(*conditions).order_by(j.queued_at.desc()).limit(1).scalar_subquery()

    by_gahp_id = ad_where(j.slurm_id == a.slurm_id, j.gahp_id == a.gahp_id)
    ad = sa.case((a.condor_id != "", ad_where(j.condor_id == a.condor_id)), (a.slurm_id != "", by_gahp_id))
    rows = _stream(archive, _attempts(wanted).add_columns(ad).limit(limit))
    return ((Attempt._make(row[:-1]), row[-1]) for row in rows)


def list_condor_jobs(archive: Archive, wanted: JobFilter, limit: int | None = None) -> Iterator[CondorJob]:
    j = condor_jobs.c
    query = sa.select(*CONDOR_JOB_COLUMNS).where(*of_condor_jobs(wanted))
    order: sa.ColumnElement[Any] = j.queued_at if wanted.completed_since is None else j.completed_at
    if wanted.states and {"completed", "removed"}.isdisjoint(wanted.states):
        # A job that has gone keeps its last status. The sum makes SQLite take the queue's index, and not the order's.
        query, order = query.where(IS_QUEUED), order + 0
    return map(CondorJob._make, _stream(archive, query.order_by(order.desc()).limit(limit)))


def _attempts(wanted: JobFilter) -> sa.Select[Any]:
    order = attempts.c.created_at if wanted.completed_since is None else attempts.c.ended_at
    return sa.select(*ATTEMPT_COLUMNS).where(*of_attempts(wanted, order)).order_by(order.desc())


def _stream(archive: Archive, query: sa.Select[Any]) -> Iterator[Sequence[Any]]:
    with archive.reading() as connection, connection.execute(query.execution_options(yield_per=500)) as rows:
        yield from rows
