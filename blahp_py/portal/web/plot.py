"""The geometry of the overview's plot. Positions are percentages, so that it fits any width and its text stays put."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from blahp_py.archive.time_series import Point


class Span(NamedTuple):
    title: str
    hours: int
    step_minutes: int
    tick_hours: int

    @property
    def tick_layout(self) -> str:
        return "%H:%M" if self.tick_hours < 24 else "%-d %b"


SPANS = {
    "3h": Span("3 hours", 3, 1, 1),
    "24h": Span("24 hours", 24, 10, 3),
    "7d": Span("7 days", 7 * 24, 60, 24),
    "30d": Span("30 days", 30 * 24, 240, 4 * 24),
}


@dataclass(frozen=True)
class Plot:
    points: list[Point]
    span: Span

    @property
    def is_empty(self) -> bool:
        return not any(point.cores > 0.001 or point.preemptions for point in self.points)

    @property
    def top_cores(self) -> int:
        return round_top(max(point.cores for point in self.points))

    @property
    def top_preemptions(self) -> int:
        return round_top(max(point.preemptions for point in self.points))

    @property
    def outline(self) -> str:
        """Of the cores, as the points of a polyline in which a step is 1 wide and the plot 100 high."""
        top = self.top_cores
        heights = [100 - 100 * point.cores / top for point in self.points]
        corners = [(0, heights[0]), *((n + 0.5, y) for n, y in enumerate(heights)), (len(heights), heights[-1])]
        return " ".join(f"{x},{y:.1f}" for x, y in corners)

    @property
    def ticks(self) -> list[tuple[float, float]]:
        """Round times, with their positions. None is so near an end that its label would stick out."""
        every = self.span.tick_hours * 3600
        places = [(point.at, 100 * n / len(self.points)) for n, point in enumerate(self.points)]
        return [(at, round(x, 2)) for at, x in places if at % every == 0 and 2 < x < 97]


def round_top(highest: float) -> int:
    """The top of an axis: a round number whose half is whole."""
    scale = 10 ** max(math.floor(math.log10(max(highest, 1))) - 1, 0)
    return int(next(n * scale for n in (2, 4, 6, 8, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100) if n * scale >= highest))
