"""What commands print. Whatever passes through here stays text: never Rich's markup, never a terminal's escape."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from blahp_py.admin.common.columns import print_if_simple
from blahp_py.text import printable

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for a program to read.")]
_UNWRAPPED = 100_000


def plain(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(str(value)), style)


def print_line(*parts: object) -> None:
    """Give a part a style with `plain`."""
    _console().print(Text.assemble(*map(plain, parts)), soft_wrap=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    rows = list(rows)
    if not print_if_simple(headings, rows):
        _print_folded(headings, rows)


def _print_folded(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(plain(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    for line in (console := _console()).render_lines(table, pad=False):
        text = Text.assemble(*((part.text, part.style or "") for part in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, default=str))


def warn(message: str) -> None:
    print(f"blahp-py: {printable(message)}", file=sys.stderr)


def _console() -> Console:
    """In a pipe a row stays on one line, for grep."""
    return Console(width=None if sys.stdout.isatty() else _UNWRAPPED)
