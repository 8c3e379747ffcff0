"""Finds the line of a file that an admin has to change. A place is written `file:line`, as editors take it."""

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
    return (places_of(path, rf"""(?<![\w$]){re.escape(name)}["']?(\[\d+\])?\s*\+?=""") or [str(path)])[-1]
