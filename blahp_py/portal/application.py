"""The routes, and what guards all of them."""

import ipaddress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from blahp_py.archive.database import Archive
from blahp_py.archive.location import ArchiveError
from blahp_py.errors import BadRequest
from blahp_py.portal.metrics import Metrics
from blahp_py.portal.sync_loop import SyncLoop
from blahp_py.portal.views import Views

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_MESSAGES = {"Not Found": "There is no such page.", "Method Not Allowed": "The portal only shows. It changes nothing."}


def portal_application(archive: Archive, sync_loop: SyncLoop, metrics: Metrics, is_loopback: bool) -> ASGIApp:
    views = Views(archive, sync_loop)

    def explain(request: Request, error: Exception) -> Response:
        status, message = _explanation(error)
        response = views.problem(request, status, HTTPStatus(status).phrase.capitalize(), message)
        response.headers.update(getattr(error, "headers", None) or {})
        return response

    routes = [
        Route("/", views.overview),
        Route("/nodes", views.nodes),
        Route("/job", views.job),
        Route("/script", views.script),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        *_monitoring_routes(sync_loop, metrics),
    ]
    handlers = dict.fromkeys((HTTPException, BadRequest, ArchiveError, Exception), explain)
    return _guarded(Starlette(routes=routes, exception_handlers=handlers), only_local_names=is_loopback)


def monitoring_application(sync_loop: SyncLoop, metrics: Metrics) -> ASGIApp:
    return _guarded(Starlette(routes=_monitoring_routes(sync_loop, metrics)), only_local_names=False)


def _monitoring_routes(sync_loop: SyncLoop, metrics: Metrics) -> list[Route]:
    async def health(_: Request) -> Response:
        """Takes no thread and asks no database, so it answers at once whatever else hangs."""
        trouble = "The gateway is on standby." if sync_loop.standby else sync_loop.trouble()
        return PlainTextResponse(f"{trouble or 'ok'}\n", 503 if trouble else 200)

    return [Route("/metrics", lambda _: Response(metrics.text(), media_type=METRICS_TYPE)), Route("/health", health)]


def _explanation(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, _MESSAGES.get(error.detail, error.detail)
    if isinstance(error, BadRequest):
        return 400, str(error)
    if isinstance(error, ArchiveError):
        return 503, "The archive does not answer, and the service's log says why. Jobs run on without it."
    return 500, "The portal has a fault. The service's log has the details."


def _guarded(application: ASGIApp, only_local_names: bool) -> ASGIApp:
    refusal = PlainTextResponse("Open this portal as localhost. A proxy must send that as the Host header.\n", 421)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"]]}
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        is_refused = only_local_names and not _is_local_name(Headers(scope=scope).get("host", "localhost"))
        await (refusal if is_refused else application)(scope, receive, send_with_headers)

    return guarded


def _is_local_name(host: str) -> bool:
    """Any web site can point a name of its own at loopback, and would then read the portal through a browser."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
