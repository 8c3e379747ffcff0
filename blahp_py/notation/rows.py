"""Rows as programs and spreadsheets get them."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from blahp_py.text import printable

Row = Mapping[str, Any]


def for_programs(row: Row) -> dict[str, Any]:
    """Times become ISO 8601, in UTC."""
    return {name: iso_time(value) if value and f"_{name}".endswith("_at") else value for name, value in row.items()}


def iso_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")


def csv_lines(fields: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    """The first is the headings."""
    yield _csv_line(fields)
    for row in rows:
        yield _csv_line(row[name] for name in fields)


def _csv_line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, values))
    return line.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would take some texts for formulas."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
