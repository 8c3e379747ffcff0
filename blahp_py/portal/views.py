"""What each page shows. The templates in pages/ say how."""

import itertools
import time
from collections import Counter, defaultdict
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from blahp_py.archive import reports, trace
from blahp_py.archive.database import Archive
from blahp_py.archive.decisions import ArchivedDecision, decisions
from blahp_py.archive.jobs import JobFilter, list_attempts
from blahp_py.archive.nodes import node_history
from blahp_py.archive.records import Attempt
from blahp_py.archive.time_series import time_series
from blahp_py.errors import BadRequest
from blahp_py.guard.blocks import nodes_in, touches
from blahp_py.portal import wording
from blahp_py.portal.blocks import current_blocks
from blahp_py.portal.plot import SPANS, Plot
from blahp_py.portal.sync_loop import STALE_SECONDS, SyncLoop
from blahp_py.text import excerpt

LATEST_ATTEMPTS = 12
LATEST_DECISIONS = 10
MAX_ROWS = 100
MAX_VOS = 50
MAX_PARAMETER = 500
MAX_SHOWN_SCRIPT = 100_000


class Views:
    def __init__(self, archive: Archive, sync_loop: SyncLoop) -> None:
        self._archive, self._sync_loop = archive, sync_loop
        self._templates = _templates()

    def overview(self, request: Request) -> Response:
        gateway, span_name, now = _gateway(request), _parameter(request, "span") or "24h", time.time()
        if not (span := SPANS.get(span_name.lower())):
            raise BadRequest(f"'{excerpt(span_name)}' is no span of time. There are {', '.join(SPANS)}.")
        since = now - span.hours * 3600
        return self._page(
            request, "overview", now=now, span_name=span_name.lower(), **self._sources(gateway),
            plot=Plot(time_series(self._archive, since, span.step_minutes, gateway), span),
            **self._sums(datetime.fromtimestamp(since, UTC).date(), gateway),
            latest=list(list_attempts(self._archive, JobFilter(gateways=[gateway] * bool(gateway)), LATEST_ATTEMPTS)),
            decisions=self._latest_decisions(gateway),
        )  # fmt: skip

    def nodes(self, request: Request) -> Response:
        gateway, node = _gateway(request), _parameter(request, "node")
        sources, asked = self._sources(gateway), nodes_in(node)
        groups = defaultdict(list)
        for host, standing in current_blocks(self._archive, self._sync_loop, gateway).items():
            for each in standing:
                if not node or touches(each.range, *asked):
                    groups[each.decision.scope.lower()].append((host, each))
        history = (each for each in node_history(self._archive, gateway) if not node or touches(each.subject, *asked))
        return self._page(
            request, "nodes", node=node, groups=sorted(groups.items()), limit=MAX_ROWS,
            history=list(itertools.islice(history, MAX_ROWS + 1)), **sources,
        )  # fmt: skip

    def job(self, request: Request) -> Response:
        """Ids are reused, so a search can find several. Then it lists them."""
        jobs = self._jobs(request)
        asked = _parameter(request, "id")
        if len(jobs) > 1:
            return self._page(request, "matches", asked=asked, jobs=jobs, limit=trace.MAX_JOBS)
        script = trace.script_of(self._archive, jobs[0].attempts[-1]) if jobs[0].attempts else None
        return self._page(request, "job", asked=asked, job=jobs[0], script=script, limit=MAX_SHOWN_SCRIPT)

    def script(self, request: Request) -> Response:
        tag = _parameter(request, "attempt")
        attempt = next((row for job in self._jobs(request) for row in job.attempts if row.tag == tag), None)
        if not attempt or (script := trace.script_of(self._archive, attempt)) is None:
            raise HTTPException(404, "The archive has no script of that attempt.")
        return PlainTextResponse(script)

    def problem(self, request: Request, status: int, title: str, message: str) -> Response:
        asked = excerpt(request.query_params.get("id", ""), MAX_PARAMETER)
        return self._page(request, "problem", status, title=title, message=message, asked=asked)

    def _jobs(self, request: Request) -> list[trace.Job]:
        asked, user, born = (_parameter(request, name) for name in ("id", "user", "born"))
        if not asked:
            raise BadRequest("Type a job's id into the search box.")
        jobs = trace.find_jobs(self._archive, asked, _gateway(request))
        if jobs := [job for job in jobs if user in ("", job.username) and born in ("", *map(_mark, _births(job)))]:
            return jobs
        raise HTTPException(404, f"No job has the id {excerpt(asked)}. It may be past the archive's retention.")

    def _sources(self, gateway: str) -> dict[str, Any]:
        sources = reports.source_states(self._archive)
        checked_at = dict(sorted((row.gateway, row.checked_at) for row in sources))
        if gateway and gateway not in checked_at:
            raise HTTPException(404, f"The archive knows no gateway {excerpt(gateway)}.")
        shown = {name: at for name, at in checked_at.items() if gateway in ("", name)}
        return {
            "gateway": gateway,
            "gateways": list(checked_at),
            "stale": {name: at for name, at in shown.items() if time.time() - at > STALE_SECONDS},
            "faults": [row for row in sources if row.fault and row.gateway in shown],
        }

    def _latest_decisions(self, gateway: str) -> list[ArchivedDecision]:
        with self._archive.reading() as connection:
            return decisions(connection, limit=LATEST_DECISIONS, gateway=gateway)

    def _sums(self, first_day: date, gateway: str) -> dict[str, Any]:
        live: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for row in reports.live_counts(self._archive, gateway):
            state = wording.coarse_state(row.state)
            live[row.vo].update({state: row.attempts, f"{state}_cores": row.cores})
        ended = {row.group[0]: row for row in reports.report(self._archive, ["vo"], first_day, gateway=gateway)}
        vos = [(vo, live[vo], ended.get(vo) or reports.ReportRow((vo,))) for vo in sorted({*live, *ended})]
        vos.sort(key=lambda row: (-row[2].core_hours_gained, -row[1]["running_cores"]))
        everyone: Counter[str] = sum(live.values(), Counter())
        return {"first_day": first_day, "live": everyone, "vos": vos[:MAX_VOS], "more_vos": len(vos[MAX_VOS:])}

    def _page(self, request: Request, name: str, status: int = 200, **values: Any) -> Response:
        # Links are relative, so that a proxy can put the portal under any path.
        root = "../" * (request.scope["path"].count("/") - 1) or "./"
        template = self._templates.get_template(f"{name}.html")
        return HTMLResponse(
            template.render(
                {"asked": "", **values}, root=root, trouble=self._sync_loop.trouble(), standby=self._sync_loop.standby
            ),
            status,
        )


def _parameter(request: Request, name: str) -> str:
    value = request.query_params.get(name, "").strip()
    if len(value) > MAX_PARAMETER:
        raise BadRequest(f"The {name} is longer than {MAX_PARAMETER} characters.")
    if not value.isprintable():
        raise BadRequest(f"The {name} '{excerpt(value)}' has a character that cannot be printed.")
    return value


def _gateway(request: Request) -> str:
    return _parameter(request, "gateway").lower()


def _births(job: trace.Job) -> list[float]:
    return [ad.queued_at for ad in job.condor_jobs] + [attempt.created_at for attempt in job.attempts]


def _mark(born: float) -> str:
    return f"{born:.3f}"


def _query(any_id: str, owner: trace.Job | Attempt, born: float) -> str:
    """Names one job for good, whoever has the id later."""
    return urlencode({"id": any_id, "gateway": owner.gateway, "user": owner.username, "born": _mark(born)})


def _attempt_query(attempt: Attempt) -> str:
    any_id = attempt.ce_job_id or attempt.condor_id or attempt.slurm_id or attempt.tag
    return _query(any_id, attempt, attempt.created_at)


def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("pages"))
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    filters = (
        wording.moment,
        wording.duration,
        wording.number,
        wording.verdict,
        trace.legible,
        wording.group,
        wording.tone,
    )
    templates.filters.update({each.__name__: each for each in filters})
    templates.globals.update(
        spans=SPANS,
        unknown=wording.UNKNOWN,
        attempt_query=_attempt_query,
        job_query=lambda any_id, job: _query(any_id, job, _births(job)[0]),
        born=lambda job: min(_births(job)),
    )
    return templates
