"""Which pilots to ask for, and the macros of 80-backfill-site.conf that say so."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from blahp_py.forecast.gaps import WHOLE_NODE
from blahp_py.forecast.pilots import Yield

GOOD_ENOUGH = 0.9
"""Of the best. Larger pilots and longer payloads are easier to come by, and are worth giving up the rest."""


@dataclass(frozen=True)
class Advice:
    pilots: Yield
    settings: dict[str, int]

    @property
    def command(self) -> str:
        return " ".join(["blahp-py init kit", *(f"--set {name}={value}" for name, value in self.settings.items())])

    @property
    def refuses_pilots(self) -> bool:
        return any("_MAX_" in name for name in self.settings)


def advise(yields: Sequence[Yield]) -> Advice | None:
    """The pilot with the most work in it that does well, and limits only where something larger would not."""
    candidates = [each for each in yields if each.pilot_cores != WHOLE_NODE]
    best = max(each.finished for each in candidates)
    if not best:
        return None
    good = [each for each in candidates if each.finished >= GOOD_ENOUGH * best]
    chosen = max(good, key=lambda each: (each.pilot_cores * each.payload_seconds, each.payload_seconds))
    settings = {"BACKFILL_DEFAULT_MINUTES": _time_limit_minutes(chosen.payload_seconds)}
    if any(each.payload_seconds > chosen.payload_seconds for each in candidates):
        settings["BACKFILL_MAX_MINUTES"] = _time_limit_minutes(chosen.payload_seconds)
    if any(each.pilot_cores > chosen.pilot_cores for each in candidates):
        settings["BACKFILL_MAX_CORES"] = chosen.pilot_cores
    return Advice(chosen, settings)


def _time_limit_minutes(payload_seconds: float) -> int:
    """A quarter more for a slow node, and five minutes for the pilot, rounded up to five."""
    return 5 * math.ceil((1.25 * payload_seconds / 60 + 5) / 5)
