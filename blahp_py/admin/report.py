"""`blahp-py report`"""

import calendar
import operator
import re
import typing
from collections.abc import Callable
from datetime import date
from typing import Annotated

import typer

from blahp_py.admin.common.archive import current_archive
from blahp_py.admin.common.archive_options import ArchiveOption, GatewayOption
from blahp_py.admin.common.formats import CsvOption, Format, print_rows
from blahp_py.admin.common.output import JsonOption
from blahp_py.archive.database import Archive
from blahp_py.archive.reports import Fate, Grouping, ReportRow, report
from blahp_py.errors import BadRequest
from blahp_py.job.attempt import End
from blahp_py.notation.rows import Row
from blahp_py.notation.times import duration, parse_day
from blahp_py.notation.words import choices_in
from blahp_py.text import excerpt

DAYS = 30
MONTHS = 12
OTHER_CLUSTERS = ""
# The outcome `exited` is told apart by its code.
_OUTCOMES = ["succeeded", "failed", *(str(end) for end in End if end is not End.EXITED)]
# New fields go last, for those who read CSV by position.
_FIELDS = [
    "core_hours_gained", "core_hours_lost", "average_queue_seconds", "attempts",
    *(name for name in _OUTCOMES if name != End.NOT_RESUMED),
    "core_hours_finished", "core_hours_failed", "core_hours_kept", str(End.NOT_RESUMED),
    "core_hours", "cpu_hours", "cpu_efficiency", "hepscore_hours", "hepscore_cpu_hours",
]  # fmt: skip
_FATES = {
    Fate.FINISHED: "core-hours finished",
    Fate.KEPT: "kept by a checkpoint",
    Fate.LOST: "lost to preemption",
    Fate.FAILED: "in failures",
}
_HEADINGS = {"day": "day (UTC)", "month": "month (UTC)", "vo": "VO", "username": "user"}


def command(
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="day (the default), month, vo, cluster, user, gateway, or several."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DAY", help=f"The first day or month. Default: {DAYS} days or {MONTHS} months."),
    ] = None,
    until: Annotated[str, typer.Option(metavar="DAY", help="The last day or month, in UTC.")] = "today",
    hepscore: Annotated[
        list[str] | None,
        typer.Option(metavar="[CLUSTER=]SCORE", help="The score of one core, to scale by. Can be repeated."),
    ] = None,
    gateway: GatewayOption = "",
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    url: ArchiveOption = None,
) -> None:
    """Sum up core-hours finished, kept, lost and failed, outcomes, queue time and CPU time."""
    form, names = Format.chosen(as_json, as_csv), _groupings(by)
    first, last = _days(since, until, by_month="month" in names)
    scores = _scores(hepscore or [])
    with current_archive(url) as archive:
        rows = _rows(archive, names, first, last, gateway, scores)
        if form is Format.TABLE and len(rows) > 1:
            (total,) = _rows(archive, [], first, last, gateway, scores)
            rows.append({**dict.fromkeys(names, " "), names[0]: "total", **total})
    print_rows(form, [*names, *_FIELDS], rows, _table(names, rows))


def _days(since: str | None, until: str, by_month: bool) -> tuple[date, date]:
    last = _days_in(until)[1]
    if since is not None:
        first = _days_in(since)[0]
    elif by_month:
        year, month = divmod(max(12 * last.year + last.month - MONTHS, 12), 12)
        first = date(year, month + 1, 1)
    else:
        first = date.fromordinal(max(last.toordinal() - DAYS + 1, 1))
    if last < first:
        raise BadRequest(f"--until {last} lies before --since {first}.")
    return first, last


def _days_in(text: str) -> tuple[date, date]:
    """The first and the last of a month, or one day twice."""
    if month := re.fullmatch(r"([1-9][0-9]{3})[-/.](0?[1-9]|1[0-2])", text.strip()):
        first = date(int(month[1]), int(month[2]), 1)
        return first, first.replace(day=calendar.monthrange(first.year, first.month)[1])
    return parse_day(text), parse_day(text)


def _scores(words: list[str]) -> dict[str, float]:
    """By cluster."""
    scores = {}
    for word in words:
        cluster, _, score = word.strip().lower().rpartition("=")
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", score) or cluster in scores:
            raise BadRequest(f"--hepscore takes one number for a cluster, as 12.5 or beta=12.5, not '{excerpt(word)}'.")
        scores[cluster] = float(score)
    return scores


def _rows(
    archive: Archive, names: list[Grouping], first: date, last: date, gateway: str, scores: dict[str, float]
) -> list[Row]:
    scaled: dict[tuple[str, ...], tuple[float, float]] = {}
    for part in report(archive, [*names, "cluster"], first, last, gateway) if scores else []:
        group, cluster = part.group[:-1], part.group[-1]
        if cluster not in scores and OTHER_CLUSTERS not in scores:
            raise BadRequest(
                f"Jobs ran on the cluster {excerpt(cluster)} too. Add --hepscore {excerpt(cluster)}=SCORE."
            )
        score, (wall, cpu) = scores.get(cluster, scores.get(OTHER_CLUSTERS, 0)), scaled.get(group, (0, 0))
        scaled[group] = wall + score * sum(part.core_hours.values()), cpu + score * part.cpu_hours
    return [_row(names, row, scaled.get(row.group)) for row in report(archive, names, first, last, gateway)]


def _groupings(given: list[str] | None) -> list[Grouping]:
    """The option says `user`, like `jobs --user`, and the field is `username`, like everywhere."""
    choices = {**{name: name for name in typing.get_args(Grouping)}, "user": "username"}
    return list(dict.fromkeys(choices[word] for word in choices_in(given, "--by", choices) or ["day"]))


def _row(names: list[Grouping], row: ReportRow, scaled: tuple[float, float] | None) -> Row:
    core_hours = sum(row.core_hours.values())
    outcomes = {**row.outcomes, "succeeded": row.succeeded, "failed": row.outcomes[End.EXITED] - row.succeeded}
    figures = {
        "core_hours_gained": round(row.core_hours_gained, 4),
        **{f"core_hours_{fate}": round(hours, 4) for fate, hours in row.core_hours.items()},
        "average_queue_seconds": row.average_queue_seconds and round(row.average_queue_seconds, 4),
        "attempts": row.attempts,
        "core_hours": round(core_hours, 4),
        "cpu_hours": round(row.cpu_hours, 4),
        "cpu_efficiency": round(row.cpu_hours / core_hours, 4) if core_hours else None,
        "hepscore_hours": scaled and round(scaled[0], 4),
        "hepscore_cpu_hours": scaled and round(scaled[1], 4),
        **{name: outcomes.get(name, 0) for name in _OUTCOMES},
    }
    return {**dict(zip(names, row.group, strict=True)), **{name: figures[name] for name in _FIELDS}}


def _hours(field: str) -> Callable[[Row], str]:
    return lambda row: "" if row[field] is None else f"{row[field]:,.2f}"


def _table(names: list[Grouping], rows: list[Row]) -> dict[str, Callable[[Row], object]]:
    """With a column for each outcome that occurs."""
    is_scaled = any(row["hepscore_hours"] is not None for row in rows)
    scaled = {"HEPscore-hours": _hours("hepscore_hours"), "of CPU": _hours("hepscore_cpu_hours")} if is_scaled else {}
    return {
        **{_HEADINGS.get(name, name): operator.itemgetter(name) for name in names},
        **{heading: _hours(f"core_hours_{fate}") for fate, heading in _FATES.items()},
        "in all": _hours("core_hours"),
        "CPU hours": _hours("cpu_hours"),
        "efficiency": lambda row: "" if row["cpu_efficiency"] is None else f"{row['cpu_efficiency']:.0%}",
        **scaled,
        "queue time": lambda row: duration(row["average_queue_seconds"]),
        **{name: operator.itemgetter(name) for name in ("attempts", *_OUTCOMES) if any(row[name] for row in rows)},
    }
