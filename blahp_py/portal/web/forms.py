"""The pages' forms. Each is sent to the page that it is on, which comes back with the news or with the mistake."""

from collections.abc import Callable

from starlette.responses import Response

from blahp_py.errors import BadRequest
from blahp_py.portal.access.roles import Caller
from blahp_py.portal.backend.groups import SharesOrder
from blahp_py.portal.backend.nodes import BlockOrder, UnblockOrder
from blahp_py.portal.backend.standby import StandbyOrder
from blahp_py.portal.commands import Done
from blahp_py.portal.refusals import Refused
from blahp_py.portal.web.problems import MISTAKES, explanation
from blahp_py.portal.web.visit import View, Visit

SHARE = "share:"


def with_form(view: Callable[..., Response], change: Callable[[Visit, Caller], Done]) -> View:
    def respond(visit: Visit) -> Response:
        if visit.request.method != "POST":
            return view(visit)
        session = visit.require_session()
        try:
            if visit.situation.own_gateway and not visit.shows_own_gateway:
                raise Refused(f"This portal changes only {visit.situation.own_gateway}.")
            session.news = change(visit, session.caller)
        except MISTAKES as error:
            return view(visit, *explanation(error))
        return visit.redirect(visit.link_here())

    return respond


def change_nodes(visit: Visit, caller: Caller) -> Done:
    form = visit.form
    order: dict[str, object] = {"nodes": form.get("nodes", ""), "reason": form.get("reason", "")}
    kind, name = form.get("kind", ""), form.get("name", "").strip()
    if bool(kind) != bool(name):
        raise BadRequest("For everyone, leave the name empty. For a VO, an account or a user, give it.")
    if kind:
        order[kind] = [name]
    if form.get("action") == "unblock":
        return visit.backend.nodes.unblock(caller, UnblockOrder.model_validate(order))
    hours = form.get("hours", "").strip() or None
    return visit.backend.nodes.block(caller, BlockOrder.model_validate(order | {"hours": hours}))


def change_standby(visit: Visit, caller: Caller) -> Done:
    form = visit.form
    is_on = {"standby": True, "in_service": False}.get(form.get("action", ""))
    order = {"standby": is_on, "target": form.get("target"), "reason": form.get("reason", "")}
    return visit.backend.standby.switch(caller, StandbyOrder.model_validate(order))


def change_shares(visit: Visit, caller: Caller) -> Done:
    form = visit.form
    shares = {name.removeprefix(SHARE): value for name, value in form.items() if name.startswith(SHARE)}
    order = {name: form.get(name) for name in ("parent", "version", "reason")}
    return visit.backend.groups.divide(caller, SharesOrder.model_validate(order | {"shares": shares}))
