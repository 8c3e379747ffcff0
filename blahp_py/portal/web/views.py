"""What each page shows. The templates in pages/ say how."""

import itertools
import operator
from collections import defaultdict

from starlette.responses import PlainTextResponse, Response

from blahp_py.archive import trace
from blahp_py.archive.filters import MAX_NODES
from blahp_py.archive.records import Attempt
from blahp_py.errors import BadRequest
from blahp_py.guard.blocks import nodes_in
from blahp_py.portal.backend.jobs import JobName, JobQuery, ListQuery
from blahp_py.portal.backend.nodes import MAX_HISTORY
from blahp_py.portal.fields import MAX_NODES_TEXT
from blahp_py.portal.refusals import NotFound
from blahp_py.portal.web.job_csv import csv_response
from blahp_py.portal.web.plot import SPANS, Plot
from blahp_py.portal.web.problems import MISTAKES, explanation
from blahp_py.portal.web.visit import Visit
from blahp_py.text import excerpt

MAX_BLOCKS = 500
MAX_SHOWN_IDS = 200
MAX_SHOWN_SCRIPT = 100_000
ATTEMPTS_OF_A_NODE = 12


def overview(visit: Visit) -> Response:
    span_name = visit.parameter("span").lower() or "24h"
    if not (span := SPANS.get(span_name)):
        raise BadRequest(f"'{excerpt(span_name)}' is no span of time. There are {', '.join(SPANS)}.")
    found = visit.backend.overview.of_span(span.hours, span.step_minutes, visit.gateway)
    return visit.render("overview", span_name=span_name, overview=found, plot=Plot(found.points, span))


def jobs(visit: Visit) -> Response:
    try:
        page = visit.backend.jobs.attempts(visit.query(JobQuery))
    except MISTAKES as error:
        status, message = explanation(error)
        return visit.render("jobs", status, mistake=message, page=None)
    return visit.render("jobs", page=page)


def jobs_csv(visit: Visit) -> Response:
    return csv_response(visit.backend, visit.query(JobQuery))


def job(visit: Visit) -> Response:
    """Ids are reused, so a search can find several. Then it lists them."""
    asked, found = visit.parameter("id"), _named_jobs(visit)
    if len(found) > 1:
        return visit.render("matches", asked=asked, jobs=found, limit=trace.MAX_JOBS)
    lead = trace.attempt_named(found[0], asked)
    script = visit.backend.jobs.script(lead) if lead else None
    return visit.render("job", asked=asked, job=found[0], lead=lead, script=script, limit=MAX_SHOWN_SCRIPT)


def script(visit: Visit) -> Response:
    tag = visit.parameter("attempt")
    attempt = next((row for each in _named_jobs(visit) for row in each.attempts if row.tag == tag), None)
    if not attempt or (text := visit.backend.jobs.script(attempt)) is None:
        raise NotFound("The archive has no script of that attempt.")
    return PlainTextResponse(text)


def _named_jobs(visit: Visit) -> list[trace.Job]:
    asked, user, born, host = map(visit.parameter, ("id", "user", "born", "on"))
    if not asked:
        raise BadRequest("Type a job's id into the search box.")
    return visit.backend.jobs.named(JobName(id=asked, gateway=host or visit.gateway, user=user, born=born))


def waiting(visit: Visit) -> Response:
    answer = visit.backend.jobs.why(visit.parameter("vo")) if visit.shows_own_gateway else None
    by_vo = defaultdict(list)
    for each in answer.waiting if answer else []:
        by_vo[each.vo.lower()].append(each)
    # The reasons come from the schedd and from Slurm, so they are worth a page while the archive is away.
    page = None if visit.situation.is_archive_away else visit.backend.jobs.in_schedd(visit.query(ListQuery))
    return visit.render("waiting", answer=answer, by_vo=by_vo, page=page, limit=MAX_SHOWN_IDS)


def nodes(visit: Visit, status: int = 200, mistake: str = "") -> Response:
    try:
        asked = visit.parameter("node", MAX_NODES_TEXT)
        report = visit.backend.nodes.report(asked, visit.gateway)
    except BadRequest as error:
        return visit.render("nodes", 400, mistake=mistake or str(error), report=None)
    by_scope = itertools.groupby(report.blocks[:MAX_BLOCKS], operator.attrgetter("scope"))
    return visit.render(
        "nodes", status if report.is_whole or mistake else 503, mistake=mistake, report=report,
        groups=[(scope, list(blocks)) for scope, blocks in by_scope], more_blocks=len(report.blocks[MAX_BLOCKS:]),
        history_limit=MAX_HISTORY, latest=_attempts_on(visit, report.names) if report.is_whole else [],
    )  # fmt: skip


def _attempts_on(visit: Visit, names: str) -> list[Attempt]:
    if not names or len(names) > MAX_NODES_TEXT or len(nodes_in(names)[0]) > MAX_NODES:
        return []
    query = JobQuery(node=[names], gateway=[visit.gateway], limit=ATTEMPTS_OF_A_NODE)
    return visit.backend.jobs.attempts(query).rows


def standby(visit: Visit, status: int = 200, mistake: str = "") -> Response:
    services = visit.backend.standby.services() if visit.shows_own_gateway else []
    return visit.render("standby", status, mistake=mistake, services=services)


def shares(visit: Visit, status: int = 200, mistake: str = "") -> Response:
    divisions = visit.backend.groups.divisions(visit.caller) if visit.shows_own_gateway else []
    return visit.render("shares", status, mistake=mistake, divisions=divisions)
