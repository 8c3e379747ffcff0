"""`blahp-py archive`"""

import contextlib
import importlib.resources
import math
import operator
from collections.abc import Callable
from typing import Annotated

import typer

from blahp_py.admin.common.archive import update
from blahp_py.admin.common.formats import CsvOption, Format, print_rows
from blahp_py.admin.common.output import JsonOption, print_line
from blahp_py.archive.database import Archive
from blahp_py.archive.reports import SourceState, source_states
from blahp_py.notation.rows import Row
from blahp_py.notation.times import local_time

HAS_FAULTS = 1


def command(
    roles: Annotated[bool, typer.Option("--roles", help="Only print the SQL that sets PostgreSQL up.")] = False,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Bring the archive up to date, and list its sources. Exit 1 if one cannot be read."""
    form = Format.chosen(as_json, as_csv)
    if roles:
        print(importlib.resources.files("blahp_py.archive").joinpath("roles.sql").read_text(), end="")
        return
    with contextlib.closing(Archive()) as archive:
        result = update(archive, math.inf)
        sources = source_states(archive)
    if form is Format.TABLE:
        print_line(f"The archive is {archive}")
    table: dict[str, Callable[[Row], object]] = {
        "gateway": operator.itemgetter("gateway"),
        "source": operator.itemgetter("name"),
        "checked": lambda row: local_time(row["checked_at"]),
        "fault": operator.itemgetter("fault"),
    }
    print_rows(form, SourceState._fields, (source._asdict() for source in sources), table)
    if result.faults:
        raise typer.Exit(HAS_FAULTS)
