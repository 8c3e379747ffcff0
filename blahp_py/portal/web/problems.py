"""Turns every failure into a status and a sentence: a page for a person, and JSON for a program."""

import contextlib
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from blahp_py.archive.location import ArchiveError
from blahp_py.errors import BadRequest, GatewayError
from blahp_py.portal.access.settings import first_mistake
from blahp_py.portal.refusals import Fault, Forbidden, NotFound, NotLoggedIn, Refused
from blahp_py.portal.web.visit import Visit
from blahp_py.text import printable

HANDLED = (HTTPException, GatewayError, RequestValidationError, ValidationError, Exception)
MISTAKES = (BadRequest, Refused, ValidationError)
"""What a person can correct in the form that they have sent."""
_STATUSES = {BadRequest: 400, NotLoggedIn: 401, Forbidden: 403, NotFound: 404, Refused: 409}
_MESSAGES = {"Not Found": "There is no such page.", "Method Not Allowed": "This address does not take that method."}


class Problem(BaseModel):
    detail: str


def explanation(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, _MESSAGES.get(error.detail, error.detail)
    if isinstance(error, RequestValidationError | ValidationError):
        return 400, first_mistake(error.errors())
    if isinstance(error, ArchiveError):
        return 503, "The archive does not answer, and the service's log says why. Jobs run on without it."
    if isinstance(error, GatewayError) and not isinstance(error, Fault):
        return _STATUSES.get(type(error), 503), printable(str(error))
    return 500, "The portal has a fault. The service's log has the details."


def explain(request: Request, error: Exception) -> Response:
    status, message = explanation(error)
    if request.scope["path"].startswith(("/api/", "/metrics")):
        response: Response = JSONResponse(Problem(detail=message).model_dump(), status)
    else:
        response = _page(Visit(request), status, message)
    response.headers.update(getattr(error, "headers", None) or {})
    if status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    if status == HTTPStatus.METHOD_NOT_ALLOWED:
        _allow_all_methods(request, response)
    return response


def _allow_all_methods(request: Request, response: Response) -> None:
    """In the API each method of an address is a route of its own, and the router names only the first."""
    if described := request.app.openapi()["paths"].get(request.scope["path"]):
        methods = {*response.headers["Allow"].split(", "), *map(str.upper, described)}
        response.headers["Allow"] = ", ".join(sorted(methods))


def _page(visit: Visit, status: int, message: str) -> Response:
    if status == HTTPStatus.UNAUTHORIZED:
        is_unfinished = visit.request.method == "POST" or visit.page_name.startswith("login")
        return visit.render("login", status, mistake=message if is_unfinished else "")
    values = {"title": HTTPStatus(status).phrase.capitalize(), "message": message}
    with contextlib.suppress(NotFound):  # The chosen gateway can be the very problem.
        return visit.render("problem", status, **values)
    visit.gateway = ""
    return visit.render("problem", status, **values)
