"""Lists attempts, and the schedd's jobs, newest first. Memory does not grow with the length of a list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from blahp_py.archive.database import Archive
from blahp_py.archive.records import Attempt, CondorJob
from blahp_py.archive.schema import IS_QUEUED, attempts, condor_jobs
from blahp_py.job.attempt import End

ATTEMPT_COLUMNS = [attempts.c[name] for name in Attempt._fields]
CONDOR_JOB_COLUMNS = [condor_jobs.c[name] for name in CondorJob._fields]
_has_exited, _exit_code = attempts.c.outcome == str(End.EXITED), sa.func.coalesce(attempts.c.exit_code, -1)
OUTCOMES = {
    "succeeded": _has_exited & (_exit_code == 0),
    "failed": _has_exited & (_exit_code != 0),
    **{str(end): attempts.c.outcome == str(end) for end in End},
}
"""With the two into which a report splits `exited`."""


@dataclass(frozen=True)
class JobFilter:
    """A job must match each field that is set, by any of its values."""

    users: Sequence[str] = ()
    vos: Sequence[str] = ()
    states: Sequence[str] = ()
    outcomes: Sequence[str] = ()
    nodes: Sequence[str] = ()
    clusters: Sequence[str] = ()
    gateways: Sequence[str] = ()
    since: float | None = None
    completed_since: float | None = None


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
    """A state is HTCondor's here. The schedd knows no outcome, node or cluster."""
    j = condor_jobs.c
    query = sa.select(*CONDOR_JOB_COLUMNS).where(
        *_among({j.username: wanted.users, j.status: wanted.states, j.gateway: wanted.gateways}),
        *_in_any_case(j.vo, wanted.vos),
        *_from({j.queued_at: wanted.since, j.completed_at: wanted.completed_since}),
    )
    order: sa.ColumnElement[Any] = j.queued_at if wanted.completed_since is None else j.completed_at
    if wanted.states and {"completed", "removed"}.isdisjoint(wanted.states):
        # A job that has gone keeps its last status. The sum makes SQLite take the queue's index, and not the order's.
        query, order = query.where(IS_QUEUED), order + 0
    return map(CondorJob._make, _stream(archive, query.order_by(order.desc()).limit(limit)))


def _attempts(wanted: JobFilter) -> sa.Select[Any]:
    a = attempts.c
    query = sa.select(*ATTEMPT_COLUMNS).where(
        *_among({a.username: wanted.users, a.state: wanted.states, a.node: wanted.nodes}),
        *_among({a.cluster: wanted.clusters, a.gateway: wanted.gateways}),
        *_in_any_case(a.vo, wanted.vos),
        *_from({a.created_at: wanted.since, a.ended_at: wanted.completed_since}),
    )
    if wanted.outcomes:
        query = query.where(sa.or_(*(OUTCOMES[name] for name in wanted.outcomes)))
    if wanted.states and "ended" not in wanted.states:
        query = query.where(a.outcome.is_(None))  # so that the index of live attempts serves
    return query.order_by((a.created_at if wanted.completed_since is None else a.ended_at).desc())


def _among(choices: dict[Any, Sequence[str]]) -> list[sa.ColumnElement[bool]]:
    return [column.in_(values) for column, values in choices.items() if values]


def _in_any_case(column: Any, names: Sequence[str]) -> list[sa.ColumnElement[bool]]:
    return [sa.func.lower(column).in_([*map(sa.func.lower, names)])] if names else []


def _from(times: dict[Any, float | None]) -> list[sa.ColumnElement[bool]]:
    return [column >= moment for column, moment in times.items() if moment is not None]


def _stream(archive: Archive, query: sa.Select[Any]) -> Iterator[Sequence[Any]]:
    with archive.reading() as connection, connection.execute(query.execution_options(yield_per=500)) as rows:
        yield from rows
