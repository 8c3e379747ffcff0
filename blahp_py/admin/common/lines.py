"""Finds the line of a file that an admin has to change. A place is written `file:line`, as editors take it."""

import os
import re
from pathlib import Path

from blahp_py.config.bash import read_shell_file


def places_of(path: Path, pattern: str) -> list[str]:
    """The lines that match, comments aside."""
    lines = enumerate(read_shell_file(path).split("\n"), 1)
    found = (number for number, line in lines if not line.lstrip().startswith("#") and re.search(pattern, line, re.I))
    return [f"{path}:{number}" for number in found]


def place_of_setting(path: Path, name: str) -> str:
    """In TOML or in bash. The file alone if another file that it sources holds the line."""
    assigned, heading = rf"""(?<![\w$]){re.escape(name)}["']?(\[\d+\])?\s*\+?=""", rf"\[{re.escape(name)}[.\]]"
    return (places_of(path, assigned) or places_of(path, heading) or [str(path)])[-1]


def first_line_of(place: str) -> str:
    """HTCondor names the last line of a macro that is continued over several."""
    path, _, number = place.rpartition(":")
    if not number.isdecimal() or not os.access(path, os.R_OK):
        return place
    before = Path(path).read_text(errors="replace").split("\n")[: int(number) - 1]
    while before and before[-1].rstrip().endswith("\\"):
        before.pop()
    return f"{path}:{len(before) + 1}"


def place_named_in(problem: str) -> str:
    """The gateway's and HTCondor's messages name a file, and then a line or a setting."""
    named = re.search(r"(?<!\w)/[^\s:,\"]+", problem)
    if not named or not os.path.isfile(named[0]):
        return ""
    if line := re.search(r"\bline (\d+)", problem, re.IGNORECASE):
        return f"{named[0]}:{line[1]}"
    setting = re.match(r": (?:unknown setting )?(\w+)", problem[named.end() :])
    return place_of_setting(Path(named[0]), setting[1]) if setting else named[0]
