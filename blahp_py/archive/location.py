"""Where the archive is. Its URL can hold a password, so it has a file of its own, which grid users cannot read."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from blahp_py.config.places import Places
from blahp_py.errors import GatewayError
from blahp_py.host.account import private_folder

if TYPE_CHECKING:  # It takes long to import, and `configured_file` does without it
    import sqlalchemy as sa

URL_FILE = "archive.url"
# Not under /var/lib/blahp-py, where every grid user can make files.
SITE_FOLDER = Path("/var/lib/blahp-py-archive")
_DRIVERS = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
_FORMS = "postgresql://USER@HOST/DATABASE or sqlite:////PATH"


class ArchiveError(GatewayError):
    """The archive cannot be found, reached or used. The message never holds a password."""


def this_gateway() -> str:
    """The name that this host's rows carry."""
    return os.uname().nodename.lower()


def configured_url() -> sa.URL:
    import sqlalchemy as sa

    path = _url_file()
    return url_in_file(path) if path else sa.URL.create("sqlite", database=str(_default_file()))


def configured_file() -> Path | None:
    """None unless the archive is plainly an SQLite file."""
    if path := _url_file():
        return Path(match[1]) if (match := re.fullmatch("sqlite:///(/[^?%]+)", _line_in(path))) else None
    return _default_file()


def url_in_file(path: Path) -> sa.URL:
    url = _parsed(_line_in(path), str(path))
    if _has_password(url) and path.stat().st_mode & 0o077:
        raise ArchiveError(f"{path} holds a password that others can read. Run chmod 600 on it, and set a new one.")
    return url


def _url_file() -> Path | None:
    files = [folder / URL_FILE for folder in reversed(Places.of_this_user().own_folders)]
    return next((path for path in files if os.path.lexists(path)), None)


def _line_in(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ArchiveError(f"{path} cannot be read: {error.strerror}. Run as root, or give --archive.") from None
    except UnicodeError:
        raise ArchiveError(f"{path} is not text in UTF-8") from None
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if len(lines) != 1:
        raise ArchiveError(f"{path} must hold one line: {_FORMS}")
    return lines[0]


def url_in_argument(text: str) -> sa.URL:
    import sqlalchemy as sa

    url = _parsed(text, "--archive") if "://" in text else sa.URL.create("sqlite", database=os.path.abspath(text))
    if _has_password(url):
        raise ArchiveError("Every user can see a command's arguments. Put the password in ~/.pgpass or PGPASSWORD.")
    return url


def _parsed(text: str, origin: str) -> sa.URL:
    import sqlalchemy as sa

    scheme, _, rest = text.partition("://")
    try:
        url = sa.make_url(f"{_DRIVERS[scheme.lower().partition('+')[0]]}://{rest}")
    except (KeyError, ValueError, sa.exc.ArgumentError):
        raise ArchiveError(f"{origin}: the URL must be {_FORMS}") from None
    if url.drivername == "sqlite" and (url.host or url.query or not os.path.isabs(url.database or "")):
        raise ArchiveError(f"{origin}: an SQLite URL has four slashes before an absolute path, and no options")
    if "@" in (url.host or "") + (url.database or "") and url.drivername != "sqlite":
        raise ArchiveError(f"{origin}: write an @ in the password as %40, and a / as %2F")
    return url


def _has_password(url: sa.URL) -> bool:
    return bool(url.password) or "password" in url.query


def _default_file() -> Path:
    folder = SITE_FOLDER if os.geteuid() == 0 else Path.home() / ".local/state/blahp-py"
    folder.parent.mkdir(parents=True, exist_ok=True)
    return private_folder(folder) / "archive.sqlite"
