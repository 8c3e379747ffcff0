"""The figures of the first page, and the record of decisions."""

import time
from dataclasses import dataclass

from blahp_py.archive import schema
from blahp_py.archive.decisions import ArchivedDecision, decisions
from blahp_py.archive.filters import JobFilter
from blahp_py.archive.paging import Page, Place, page_of_attempts
from blahp_py.archive.records import Attempt
from blahp_py.archive.time_series import Point, time_series
from blahp_py.archive.vo_sums import VoSums, sums_by_vo, total_of
from blahp_py.portal.backend.context import Context

LATEST_ATTEMPTS = 12
LATEST_DECISIONS = 10
MAX_VOS = 50


@dataclass
class Overview:
    since: int
    points: list[Point]
    vos: list[tuple[str, VoSums]]
    """Those with the most core-hours, the most first."""
    other_vos: list[VoSums]
    total: VoSums
    latest: Page[Attempt]
    decisions: list[ArchivedDecision]


class Overviews:
    def __init__(self, context: Context) -> None:
        self._archive = context.archive

    def of_span(self, hours: int, step_minutes: int, gateway: str) -> Overview:
        """The plot and the sums begin at one moment, and the tiles show the sums' total, so that all agree."""
        now, step = time.time(), max(step_minutes * schema.MINUTE, schema.STEP)
        since = int((now - hours * 3600) // step * step)
        sums = sums_by_vo(self._archive, since, now, gateway)
        vos = sorted(sums.items(), key=lambda item: (-item[1].all_core_hours, -item[1].counts.total(), item[0]))
        wanted = JobFilter(gateways=[gateway] if gateway else [])
        return Overview(
            since=since,
            points=time_series(self._archive, since, step_minutes, gateway),
            vos=vos[:MAX_VOS],
            other_vos=[each for _, each in vos[MAX_VOS:]],
            total=total_of(sums.values()),
            latest=page_of_attempts(self._archive, wanted, Place.read(""), LATEST_ATTEMPTS),
            decisions=self.decisions(None, None, LATEST_DECISIONS, gateway),
        )

    def decisions(self, policy: str | None, since: float | None, limit: int, gateway: str) -> list[ArchivedDecision]:
        with self._archive.reading() as connection:
            return decisions(connection, policy, since, limit, gateway=gateway)
