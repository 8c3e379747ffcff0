"""`blahp-py report`"""

import operator
import typing
from collections.abc import Callable
from datetime import date
from typing import Annotated

import typer

from blahp_py.admin.common.archive import current_archive
from blahp_py.admin.common.archive_options import ArchiveOption, GatewayOption
from blahp_py.admin.common.formats import CsvOption, Format, Row, print_rows
from blahp_py.admin.common.output import JsonOption
from blahp_py.admin.common.times import duration, parse_day
from blahp_py.admin.common.words import choices_in
from blahp_py.archive.reports import Fate, Grouping, ReportRow, report
from blahp_py.errors import BadRequest
from blahp_py.job.attempt import End

DAYS = 30
# The outcome `exited` is told apart by its code.
_OUTCOMES = ["succeeded", "failed", *(str(end) for end in End if end is not End.EXITED)]
# New fields go last, for those who read CSV by position.
_FIELDS = [
    "core_hours_gained", "core_hours_lost", "average_queue_seconds", "attempts",
    *(name for name in _OUTCOMES if name != End.NOT_RESUMED),
    "core_hours_finished", "core_hours_failed", "core_hours_kept", str(End.NOT_RESUMED),
]  # fmt: skip
_FATES = {
    Fate.FINISHED: "core-hours finished",
    Fate.KEPT: "kept by a checkpoint",
    Fate.LOST: "lost to preemption",
    Fate.FAILED: "in failures",
}
_HEADINGS = {"day": "day (UTC)", "vo": "VO", "username": "user"}


def command(
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="day (the default), vo, cluster, user, gateway, or several."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DAY", help=f"The first day, for other than {DAYS} days.")
    ] = None,
    until: Annotated[str, typer.Option(metavar="DAY", help="The last day. Days are in UTC.")] = "today",
    gateway: GatewayOption = "",
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    url: ArchiveOption = None,
) -> None:
    """Sum up core-hours finished, kept, lost and failed, outcomes and queue time."""
    form, names = Format.chosen(as_json, as_csv), _groupings(by)
    first, last = _days(since, until)
    with current_archive(url) as archive:
        found = report(archive, names, first, last, gateway)
        if form is Format.TABLE and len(found) > 1:
            (total,) = report(archive, [], first, last, gateway)
            total.group = ("total", *" " * (len(names) - 1))
            found.append(total)
    rows = [_row(names, row) for row in found]
    print_rows(form, [*names, *_FIELDS], rows, _table(names, rows))


def _days(since: str | None, until: str) -> tuple[date, date]:
    last = parse_day(until)
    first = date.fromordinal(max(last.toordinal() - DAYS + 1, 1)) if since is None else parse_day(since)
    if last < first:
        raise BadRequest(f"--until {last} lies before --since {first}.")
    return first, last


def _groupings(given: list[str] | None) -> list[Grouping]:
    """The option says `user`, like `jobs --user`, and the field is `username`, like everywhere."""
    choices = {**{name: name for name in typing.get_args(Grouping)}, "user": "username"}
    return list(dict.fromkeys(choices[word] for word in choices_in(given, "--by", choices) or ["day"]))


def _row(names: list[Grouping], row: ReportRow) -> Row:
    outcomes = {**row.outcomes, "succeeded": row.succeeded, "failed": row.outcomes[End.EXITED] - row.succeeded}
    figures = {
        "core_hours_gained": round(row.core_hours_gained, 4),
        **{f"core_hours_{fate}": round(hours, 4) for fate, hours in row.core_hours.items()},
        "average_queue_seconds": row.average_queue_seconds and round(row.average_queue_seconds, 4),
        "attempts": row.attempts,
        **{name: outcomes.get(name, 0) for name in _OUTCOMES},
    }
    return {**dict(zip(names, row.group, strict=True)), **{name: figures[name] for name in _FIELDS}}


def _core_hours(fate: Fate) -> Callable[[Row], str]:
    return lambda row: f"{row[f'core_hours_{fate}']:,.2f}"


def _table(names: list[Grouping], rows: list[Row]) -> dict[str, Callable[[Row], object]]:
    """With a column for each outcome that occurs."""
    return {
        **{_HEADINGS.get(name, name): operator.itemgetter(name) for name in names},
        **{heading: _core_hours(fate) for fate, heading in _FATES.items()},
        "queue time": lambda row: duration(row["average_queue_seconds"]),
        **{name: operator.itemgetter(name) for name in ("attempts", *_OUTCOMES) if any(row[name] for row in rows)},
    }
