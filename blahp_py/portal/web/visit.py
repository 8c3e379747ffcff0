"""One request for a page: who asks, what they have typed, and the frame around the answer."""

import secrets
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, TypeVar, get_origin
from urllib.parse import urlencode

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from blahp_py.errors import BadRequest
from blahp_py.portal.access.roles import Caller
from blahp_py.portal.backend import Backend
from blahp_py.portal.backend.status import Situation
from blahp_py.portal.fields import MAX_LINE
from blahp_py.portal.refusals import Forbidden, NotLoggedIn
from blahp_py.portal.web.entrance import Entrance, Session, is_same
from blahp_py.portal.web.templates import TEMPLATES
from blahp_py.text import excerpt

Model = TypeVar("Model", bound=BaseModel)
View = Callable[["Visit"], Response]


def endpoint(view: View) -> Callable[[Request], Awaitable[Response]]:
    """No view gets a form that another site has sent."""

    async def respond(request: Request) -> Response:
        visit = Visit(request)
        if request.method == "POST":
            visit.form = QueryParams(await request.body())
            if not is_same(request.session.get("csrf", ""), visit.form.get("csrf", "")):
                raise Forbidden("This form is not from this login, so nothing was changed. Load its page again.")
        return await run_in_threadpool(view, visit)

    return respond


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.backend: Backend = request.app.state.backend
        self.entrance: Entrance = request.app.state.entrance
        self.form = QueryParams()
        self.page_name = request.scope["path"].lstrip("/")
        # Links are relative, so that a proxy can put the portal under any path.
        self.root = "../" * (request.scope["path"].count("/") - 1) or "./"

    @cached_property
    def session(self) -> Session | None:
        found = self.entrance.session(self.request.session.get("key", ""))
        is_revoked = found and found.token and not self.backend.status.token_holder(found.token)
        return None if is_revoked else found

    @property
    def caller(self) -> Caller | None:
        return self.session.caller if self.session else None

    @property
    def may_read(self) -> bool:
        return bool(self.session) or not self.entrance.requires_login

    def require_session(self) -> Session:
        if not self.session:
            raise NotLoggedIn("Log in first.")
        return self.session

    def log_in(self, session: Session) -> None:
        self.log_out()
        self.request.session.update(key=self.entrance.begin(session), csrf=secrets.token_urlsafe(32))

    def log_out(self) -> None:
        self.entrance.end(self.request.session.get("key", ""))
        self.request.session.clear()

    def csrf(self) -> str:
        """For a form. Until one is shown, a reader gets no cookie."""
        if "csrf" not in self.request.session:
            self.request.session["csrf"] = secrets.token_urlsafe(32)
        return str(self.request.session["csrf"])

    def parameter(self, name: str, limit: int = MAX_LINE) -> str:
        value = self.request.query_params.get(name, "").strip()
        if len(value) > limit:
            raise BadRequest(f"The {name} is longer than {limit:,} characters.")
        if not value.isprintable():
            raise BadRequest(f"The {name} '{excerpt(value)}' has a character that cannot be printed.")
        return value

    def query(self, model: type[Model]) -> Model:
        given = self.request.query_params
        lists = {name for name, field in model.model_fields.items() if get_origin(field.annotation) is list}
        return model.model_validate({name: given.getlist(name) if name in lists else given[name] for name in given})

    @cached_property
    def gateway(self) -> str:
        """The one that is chosen, which every link keeps. Empty for all."""
        return excerpt(self.request.query_params.get("gateway", "").strip().lower(), MAX_LINE)

    @cached_property
    def situation(self) -> Situation:
        return self.backend.status.situation(self.gateway) if self.may_read else Situation()

    @property
    def shows_own_gateway(self) -> bool:
        own = self.situation.own_gateway
        return bool(own) and self.gateway in ("", own)

    @property
    def shows_several_gateways(self) -> bool:
        return len(self.situation.gateways) > 1 and not self.gateway

    def link(self, page: str, /, **parameters: object) -> str:
        given = {name: value for name, value in {"gateway": self.gateway, **parameters}.items() if value}
        return self.root + page + (f"?{urlencode(given, doseq=True)}" if given else "")

    def link_here(self, page: str | None = None, /, **changes: object) -> str:
        """With this request's parameters, but for the place in a list."""
        given = self.request.query_params
        kept = {name: [*filter(None, given.getlist(name))] for name in given if name != "after"}
        return self.link(self.page_name if page is None else page, **kept | changes)

    def redirect(self, link: str) -> Response:
        return RedirectResponse(link, 303)

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        news = None
        if self.session:
            news, self.session.news = self.session.news, None
        frame = {"visit": self, "situation": self.situation, "link": self.link, "news": news, "mistake": ""}
        return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(frame | values), status)
