"""Who gets in: the one-time link, and the sessions of those who have logged in. A restart ends them all."""

import secrets
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from blahp_py.host.account import user_name
from blahp_py.portal.access.roles import ADMIN, Caller
from blahp_py.portal.access.settings import Settings, is_local_name
from blahp_py.portal.commands import Done

LINK_SECONDS = 3600
SESSION_SECONDS = 12 * 3600
MAX_SESSIONS_EACH = 20


@dataclass
class Session:
    caller: Caller
    token: str = ""
    """The one that was pasted, if any. The session ends with it."""
    news: Done | None = None
    """Of the last change, until a page has shown it."""
    ends_at: float = field(default_factory=lambda: time.time() + SESSION_SECONDS)


def is_same(secret: str, given: str) -> bool:
    return bool(secret) and secrets.compare_digest(secret.encode(), given.encode(errors="replace"))


class Entrance:
    def __init__(self, settings: Settings, own_url: str, is_loopback: bool, with_link: bool) -> None:
        self.settings, self.own_url, self.is_loopback = settings, own_url, is_loopback
        # Whoever sets up a login for other hosts does not mean them to read without it.
        by_default = bool(settings.oidc) or (with_link and not is_loopback)
        self.requires_login = by_default if settings.require_login is None else settings.require_login
        self._link_secret = secrets.token_urlsafe(32) if with_link else ""
        self._link_ends_at = time.time() + LINK_SECONDS
        self._link_holder = Caller(f"link:{user_name()}", (ADMIN,)) if with_link else None
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()

    @property
    def login_link(self) -> str:
        return self._link_secret and f"{self.settings.url or self.own_url}login?link={self._link_secret}"

    def answers_to(self, host_header: str) -> bool:
        """Any web site can point a name of its own at loopback, and would then read the portal through a browser."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        return not self.is_loopback or is_local_name(name) or name == urlsplit(self.settings.url or "").hostname

    def use_link(self, secret: str) -> Caller | None:
        with self._lock:
            if not is_same(self._link_secret, secret) or time.time() > self._link_ends_at:
                return None
            self._link_secret = ""
        return self._link_holder

    def begin(self, session: Session) -> str:
        """Returns its key. Someone who logs in again and again loses only their own oldest sessions."""
        key = secrets.token_urlsafe(32)
        with self._lock:
            own = [old for old, each in self._sessions.items() if each.caller.name == session.caller.name]
            lapsed = [old for old, each in self._sessions.items() if each.ends_at < time.time()]
            for old in {*own[: 1 - MAX_SESSIONS_EACH], *lapsed}:
                del self._sessions[old]
            self._sessions[key] = session
        return key

    def session(self, key: str) -> Session | None:
        found = self._sessions.get(key)
        return found if found and time.time() < found.ends_at else None

    def end(self, key: str) -> None:
        with self._lock:
            self._sessions.pop(key, None)
