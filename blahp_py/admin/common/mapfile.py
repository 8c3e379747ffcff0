"""The Unix users to whom an HTCondor-CE maps those who submit from outside."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from blahp_py.admin.common.htcondor import HTCondor

MAX_INCLUDE_DEPTH = 5
# A method, a pattern that can hold spaces, and the result.
_PATTERN = r'/(?:\\.|[^/\\])*/\w*|"(?:\\.|[^"\\])*"|\S+'
_RULE = re.compile(rf'\s*(?:SCITOKENS|SSL|GSI|KERBEROS)\s+(?:{_PATTERN})\s+"?([^\s"]+)', re.IGNORECASE)
# Results in other domains are banned users and daemons. One with a back-reference names no user that can be known.
_USER = re.compile(r"([\w.-]+)(?:@(.*))?")
_USERS_DOMAIN = "users.htcondor.org"
_LEFTOVER = re.compile(r"[.#].*|.*(?:~|\.rpm\w+|\.dpkg-\w+)")


def mapped_users(condor: HTCondor) -> dict[str, str]:
    """Each with the first line that names it."""
    path = condor.knob("CERTIFICATE_MAPFILE").value
    domains = (None, _USERS_DOMAIN, condor.knob("UID_DOMAIN").value)
    users: dict[str, str] = {}
    for place, line in _lines(Path(path), MAX_INCLUDE_DEPTH) if path else ():
        rule = _RULE.match(line)
        user = rule and _USER.fullmatch(rule[1])
        if user and user[2] in domains and user[1] not in ("condor", "root", "GSS_ASSIST_GRIDMAP"):
            users.setdefault(user[1], place)
    return users


def _lines(path: Path, depth: int) -> Iterator[tuple[str, str]]:
    if not depth or not os.access(path, os.R_OK):
        return
    if path.is_dir():
        for file in sorted(path.iterdir()):
            if not _LEFTOVER.fullmatch(file.name):
                yield from _lines(file, depth - 1)
        return
    for number, line in enumerate(path.read_text(errors="replace").split("\n"), 1):
        if include := re.match(r'\s*@include\s+"?([^"\r]*[^"\s])', line):
            yield from _lines(path.parent / include[1], depth - 1)
        else:
            yield f"{path}:{number}", line
