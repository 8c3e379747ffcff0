"""The times that an admin types, and reads."""

import contextlib
import re
import time
from datetime import UTC, date, datetime, tzinfo

from blahp_py.errors import BadRequest
from blahp_py.text import excerpt

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AGE = re.compile(
    r"(?:now-)?([0-9]{1,9}(?:\.[0-9]+)?) ?(s|m|h|d|w)(?:ec(?:ond)?s?|in(?:ute)?s?|ours?|ays?|eeks?)?(?: ago)?"
)
_YEAR_FIRST = re.compile(r"^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})")
_SHORT_HOUR = re.compile(r"[ t]+(?=[0-9]:)")
_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse_time(text: str, zone: tzinfo | None = None) -> float:
    """A date with no zone is in `zone`, by default the local one."""
    word = text.strip().lower()
    if age := _AGE.fullmatch("0s" if word == "now" else word):
        return max(time.time() - float(age[1]) * _UNITS[age[2]], 0)
    if re.fullmatch("[0-9]{9,10}", word):
        return int(word)
    if word in _DAYS_AGO:
        word = str(date.fromordinal(datetime.now(zone).toordinal() - _DAYS_AGO[word]))
    with contextlib.suppress(ValueError, OverflowError):
        padded = _YEAR_FIRST.sub(lambda m: f"{m[1]}-{m[2]:0>2}-{m[3]:0>2}", _SHORT_HOUR.sub(" 0", word))
        moment = datetime.fromisoformat(padded.upper())
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    raise BadRequest(
        f"'{excerpt(text)}' is no time. Write an age (90m, 2d), a date with the year first (2026-01-31 14:00), "
        "today, yesterday, or seconds since 1970."
    )


def parse_coming_time(text: str, base: float) -> float:
    """A length of time counts on from `base`. In `parse_time` it is an age."""
    word = text.strip().lower()
    length = _AGE.fullmatch(re.sub(r"^(?:now *)?\+ *|^in +", "", word))
    if length and not word.startswith("now-") and not word.endswith("ago"):
        return (time.time() if word.startswith("now") else base) + float(length[1]) * _UNITS[length[2]]
    try:
        return parse_time(text)
    except BadRequest:
        problem = f"'{excerpt(text)}' is no time. Write now, +2h, or a date with the year first (2026-01-31 14:00)."
        raise BadRequest(problem) from None


def parse_day(text: str) -> date:
    """In UTC."""
    try:
        return datetime.fromtimestamp(parse_time(text, UTC), UTC).date()
    except ValueError:
        raise BadRequest(f"'{excerpt(text)}' is out of range.") from None


def local_time(moment: float | None) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}" if moment else ""


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
