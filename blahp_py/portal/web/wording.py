"""How the pages write times, amounts and states. Times are in UTC, like the days of a report."""

from datetime import UTC, datetime

from blahp_py.archive.records import Attempt
from blahp_py.job.attempt import End, State

UNKNOWN = "\N{EN DASH}"
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_TONES: dict[str | None, str] = {End.PREEMPTED: "preempted", End.REMOVED: "quiet", End.TIME_LIMIT: "quiet"}
_GROUPS = {"": "Everyone", "vo": "VO", "account": "Account", "user": "User"}
_ACTION_TONES = {"block": "bad", "blocked": "bad", "unblock": "good", "in_service": "good", "open": "good"}


def moment(at: float | None, layout: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(layout) if at else UNKNOWN


def duration(seconds: float | None) -> str:
    """In its two largest units."""
    if seconds is None:
        return UNKNOWN
    left = max(round(seconds), 0)
    parts: list[str] = []
    for size, unit in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}\N{NO-BREAK SPACE}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0\N{NO-BREAK SPACE}s"


def number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if value >= 10 else f"{round(value, 1 if value >= 1 else 2):g}"


def verdict(attempt: Attempt) -> tuple[str, str]:
    """A word or two, and the class that colours them."""
    if not attempt.outcome:
        return attempt.state, "running" if attempt.state == State.RUNNING else "quiet"
    if attempt.outcome == End.EXITED and attempt.exit_code is not None:
        return f"exit {attempt.exit_code}", "bad" if attempt.exit_code else "good"
    return attempt.outcome.replace("_", " "), _TONES.get(attempt.outcome, "bad")


def group(scope: str) -> str:
    kind, _, name = scope.partition(":")
    return f"{_GROUPS.get(kind, kind)} {name}".strip()


def tone(action: str) -> str:
    """The class that colours a decision, or a block's state."""
    return _ACTION_TONES.get(action, "preempted")
