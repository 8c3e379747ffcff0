"""Lists of jobs, one job's story, and why jobs wait."""

import dataclasses
from datetime import UTC
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from blahp_py.archive import trace
from blahp_py.archive.filters import NO_VO, OUTCOMES, STATES, JobFilter, Words, read_filter
from blahp_py.archive.paging import Page, Place, page_before_slurm, page_of_attempts
from blahp_py.archive.records import Attempt, CondorJob
from blahp_py.portal.backend.context import Context
from blahp_py.portal.fields import Line, Nodes
from blahp_py.portal.refusals import NotFound
from blahp_py.portal.waiting import Answer, WaitingLoop
from blahp_py.text import excerpt

MAX_PAGE = 5000
MAX_NAMES = 100
MAX_RANGES = 10
_TIME = "An age such as 2h, a date in UTC such as 2026-01-31 14:00, or seconds since 1970."

Names = Annotated[list[Line], Field(max_length=MAX_NAMES)]


class ListQuery(BaseModel):
    """An empty value is no filter, since a form sends those. A misspelled filter is refused."""

    model_config = ConfigDict(extra="forbid")

    vo: Names = Field(default=[], description=f"In any case. {NO_VO} is for the jobs that have none.")
    user: Names = []
    gateway: Names = []
    since: Line = Field(default="", description=f"Submitted since then. {_TIME}")
    after: Line = Field(default="", description="The `next` of the page before.")
    limit: int = Field(default=100, ge=1, le=MAX_PAGE)

    def wanted(self) -> JobFilter:
        typed = self.model_dump(exclude={"after", "limit"})
        typed |= {name: [*filter(None, value)] for name, value in typed.items() if isinstance(value, list)}
        return read_filter(Words(**{name: value for name, value in typed.items() if value}), zone=UTC)


class JobQuery(ListQuery):
    state: Names = Field(default=[], description=", ".join(STATES))
    outcome: Names = Field(default=[], description=", ".join(OUTCOMES))
    node: Annotated[list[Nodes], Field(max_length=MAX_RANGES)] = []
    cluster: Names = []
    until: Line = Field(default="", description="Submitted before then.")
    completed_since: Line = Field(default="", description="Ended since then.")
    ran_since: Line = Field(default="", description="Running now, or ended since then.")


class JobName(BaseModel):
    """Ids are used again, so a link adds whose job it is and when it came."""

    id: Line
    gateway: Line = ""
    user: Line = ""
    born: Line = ""


def births(job: trace.Job) -> list[float]:
    return [ad.queued_at for ad in job.condor_jobs] + [attempt.created_at for attempt in job.attempts]


def mark(born: float) -> str:
    return f"{born:.3f}"


class Jobs:
    def __init__(self, context: Context, waiting_loop: WaitingLoop) -> None:
        self._context, self._archive, self._waiting_loop = context, context.archive, waiting_loop

    def attempts(self, query: JobQuery) -> Page[Attempt]:
        return page_of_attempts(self._archive, query.wanted(), Place.read(query.after), query.limit)

    def in_schedd(self, query: ListQuery) -> Page[CondorJob]:
        page = page_before_slurm(self._archive, query.wanted(), Place.read(query.after), query.limit)
        return Page([job._replace(ad=b"") for job in page.rows], page.next)

    def why(self, vo: str) -> Answer:
        self._context.require_gateway()
        answer = self._waiting_loop.fresh()
        wanted = {name.lower() for name in ListQuery(vo=[vo]).wanted().vos}
        waiting = [each for each in answer.waiting if not wanted or each.vo.lower() in wanted]
        return dataclasses.replace(answer, waiting=waiting)

    def named(self, name: JobName) -> list[trace.Job]:
        found = trace.every_meaning(self._archive, name.id, name.gateway.lower())
        found = [job for job in found if name.user in ("", job.username)]
        if jobs := [job for job in found if name.born in ("", *map(mark, births(job)))]:
            return jobs
        where = name.gateway and f" on {excerpt(name.gateway)}"
        raise NotFound(f"No job has the id {excerpt(name.id)}{where}. It may be past the archive's retention.")

    def script(self, attempt: Attempt) -> str | None:
        return trace.script_of(self._archive, attempt)
