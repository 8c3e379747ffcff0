"""Logging in by the one-time link or by a token, and logging out."""

import logging
import re

from starlette.responses import Response

from blahp_py.portal.refusals import NotLoggedIn
from blahp_py.portal.web.entrance import Session
from blahp_py.portal.web.visit import Visit
from blahp_py.text import printable

log = logging.getLogger(__name__)

# Only a page of the portal's, so that no link can send someone who has logged in to another site.
_OWN_PAGE = re.compile(r"\./(?!log)[a-z.]{0,20}(\?[\w%&=+.~-]{0,1000})?", re.ASCII)


def login(visit: Visit) -> Response:
    if visit.request.method == "POST":
        token = visit.form.get("token", "").strip()
        if not (caller := visit.backend.status.token_holder(token)):
            raise NotLoggedIn("That token is unknown, revoked or out of date.")
        return welcome(visit, Session(caller, token), visit.form.get("next", ""))
    if visit.request.method == "GET" and (secret := visit.parameter("link")):
        if not (caller := visit.entrance.use_link(secret)):
            raise NotLoggedIn("That link has been used, or is out of date. Start the service again for a new one.")
        return welcome(visit, Session(caller), "")
    return visit.render("login")


def welcome(visit: Visit, session: Session, next_page: str) -> Response:
    visit.log_in(session)
    log.info("%s", printable(f"{session.caller.name} has logged in as {', '.join(session.caller.roles)}"))
    return visit.redirect(visit.root + own_page(next_page).removeprefix("./"))


def own_page(link: str) -> str:
    return link if _OWN_PAGE.fullmatch(link) else "./"


def logout(visit: Visit) -> Response:
    visit.log_out()
    return visit.redirect(visit.link(""))
