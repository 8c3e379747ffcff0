"""Prints the simple tables without Rich, which takes a millisecond a row."""

import os
import sys
from collections.abc import Sequence

from blahp_py.text import printable

_PLAIN_CELLS = (str, int, float)


def print_if_simple(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> bool:
    """False for a table with styles or wide letters, or one that has to be folded to fit the terminal."""
    if not all(len(row) == len(headings) and all(isinstance(cell, _PLAIN_CELLS) for cell in row) for row in rows):
        return False
    cells = [[printable(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)) for row in cells]
    if not all(map(str.isascii, lines)) or (sys.stdout.isatty() and len(lines[0]) > _terminal_width()):
        return False
    print("\n".join([bold(lines[0].rstrip()), *map(str.rstrip, lines[1:])]), flush=True)
    return True


def bold(text: str) -> str:
    return f"\x1b[1m{text}\x1b[0m" if sys.stdout.isatty() and os.environ.get("TERM") != "dumb" else text


def _terminal_width() -> int:
    return os.get_terminal_size(sys.stdout.fileno()).columns
