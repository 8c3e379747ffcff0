"""The ways in which sacct writes a time, under any SLURM_TIME_FORMAT that gives the year, and a duration."""

import contextlib
import functools
import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from blahp_py.errors import BadRequest
from blahp_py.forecast.history import LATEST_TIME, Integers
from blahp_py.text import excerpt

UNKNOWN = -1
_NO_TIME = {"", "unknown", "none", "n/a", "invalid"}
_ADVICE = "Save the listing again with SLURM_TIME_FORMAT=%s."
_CLOCK = re.compile(
    r"T?(?<![0-9])(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,][0-9]+)?)?"
    r"(?: ?(?P<half>[AP]M))?(?: ?(?P<zone>Z|UTC|GMT|[+-][0-9]{2}:?[0-9]{2}))?"
)
_DAY_LAYOUTS = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y",
    "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%b-%y",
    "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%a %b %d %Y", "%a %d %b %Y",
)  # fmt: skip
_DURATION = re.compile(r"(?:(?:([0-9]{1,5})-)?([0-9]{1,5}):)?([0-9]{1,2}):([0-9]{2})(?:\.[0-9]+)?")


class BadTime(BadRequest):
    def __init__(self, text: str, problem: str) -> None:
        super().__init__(f"the time '{excerpt(text)}' {problem}")
        self.text = text


def moments(texts: Sequence[str]) -> Integers:
    """All at once, because one 13/02/2026 tells what every 01/02/2026 means. A time without a zone is local."""
    found = np.empty(len(texts), np.int64)
    unusual = []
    for place, text in enumerate(texts):
        try:
            found[place] = _usual_moment(text)
        except (ValueError, OverflowError):
            unusual.append(place)
    examples: dict[str, str] = {}
    for place in unusual:
        examples.setdefault(_day_and_clock(texts[place])[0], texts[place])
    days = _days(examples)
    for place in unusual:
        found[place] = _unusual_moment(texts[place], days)
    out_of_range = (found < UNKNOWN) | (found > LATEST_TIME)
    if out_of_range.any():
        raise BadTime(texts[int(out_of_range.argmax())], f"is out of range. {_ADVICE}")
    return found


@functools.lru_cache(maxsize=1 << 16)
def seconds(text: str) -> int:
    """Of Elapsed or ElapsedRaw."""
    if text.lower() in _NO_TIME:
        return UNKNOWN
    if re.fullmatch("[0-9]{1,9}", text):
        return int(text)
    found = _DURATION.fullmatch(text)
    if not found:
        raise BadRequest(f"'{excerpt(text)}' is no elapsed time. Slurm writes [days-]hours:minutes:seconds.")
    days, hours, minutes, rest = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def _usual_moment(text: str) -> int:
    if text.isdecimal():
        return int(text) or UNKNOWN
    if text.lower() in _NO_TIME:
        return UNKNOWN
    if ":" not in text:
        raise ValueError("a day alone")
    return int(datetime.fromisoformat(text).timestamp())


def _day_and_clock(text: str) -> tuple[str, re.Match[str]]:
    if text.endswith("+"):
        raise BadTime(text, "is truncated. Save the listing again with --parsable2.")
    clock = _CLOCK.search(text.upper())
    if not clock:
        raise BadTime(text, f"has no time of day. {_ADVICE}")
    day = f"{text[: clock.start()]} {text[clock.end() :]}"
    return " ".join(day.replace(",", " ").split()).strip("-_"), clock


def _days(examples: dict[str, str]) -> dict[str, str]:
    """Each day in ISO's form, by the layouts that fit them all. `examples` has a whole time for each."""
    readings: dict[str, dict[str, str]] = {layout: {} for layout in _DAY_LAYOUTS}
    for day, example in examples.items():
        for layout in list(readings):
            try:
                readings[layout][day] = datetime.strptime(day, layout).date().isoformat()
            except ValueError:
                del readings[layout]
        if not readings:
            raise BadTime(example, f"has no year, or its day is not written like the others. {_ADVICE}")
    chosen, *others = readings.values()
    for day, example in examples.items():
        if any(other[day] != chosen[day] for other in others):
            raise BadTime(example, f"is ambiguous: the day or the month could come first. {_ADVICE}")
    return chosen


def _unusual_moment(text: str, days: dict[str, str]) -> int:
    day, clock = _day_and_clock(text)
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "PM")
    zone = "Z" if clock["zone"] in ("UTC", "GMT") else clock["zone"] or ""
    with contextlib.suppress(ValueError, OverflowError):
        return _usual_moment(f"{days[day]}T{hour:02}:{clock['minute']}:{clock['second'] or '00'}{zone}")
    raise BadTime(text, "does not exist.")
