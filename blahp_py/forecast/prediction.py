"""The whole forecast for a cluster, and its form in JSON."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from blahp_py.forecast.advice import Advice, advise
from blahp_py.forecast.cluster import Cluster
from blahp_py.forecast.gaps import WHOLE_NODE, Gaps
from blahp_py.forecast.pilots import Yield, yields

MINUTE, HOUR = 60, 3600
PILOT_CORES = (1, 4, 8, 16, 32)
PAYLOAD_SECONDS = (15 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR, 12 * HOUR, 24 * HOUR)
GAP_SECONDS = (0, 15 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR, 24 * HOUR, 72 * HOUR)


class GapClass(NamedTuple):
    from_seconds: int
    to_seconds: int | None
    share: float
    """Of the idle core-hours."""


@dataclass(frozen=True)
class Forecast:
    cluster: Cluster
    gap_classes: list[GapClass]
    median_gap_seconds: int
    """Half of the idle core-hours lie in gaps that are at least so long."""
    yields: dict[int, list[Yield]]
    """By the pilots' cores, for each of PAYLOAD_SECONDS."""
    advice: Advice | None

    @property
    def core_hours(self) -> float:
        return self.cluster.cores * self.cluster.seconds / HOUR

    @property
    def idle_core_hours(self) -> float:
        return self.cluster.idle_core_seconds / HOUR

    @property
    def idle_share(self) -> float:
        return self.idle_core_hours / self.core_hours


def predict(cluster: Cluster) -> Forecast:
    if cluster.node_cores is None:
        sizes = [cores for cores in PILOT_CORES if cores <= cluster.cores]
    else:
        sizes = [*(cores for cores in PILOT_CORES if cores <= cluster.node_cores.max()), WHOLE_NODE]
    by_size = {cores: list(yields(cluster.gaps, cores, PAYLOAD_SECONDS)) for cores in sizes}
    advice = advise([each for row in by_size.values() for each in row])
    return Forecast(cluster, _gap_classes(cluster.gaps), _median_seconds(cluster.gaps), by_size, advice)


def _gap_classes(gaps: Gaps) -> list[GapClass]:
    classes = np.searchsorted(GAP_SECONDS, gaps.seconds, side="right") - 1
    shares = np.bincount(classes, gaps.seconds * gaps.cores, len(GAP_SECONDS)) / (gaps.core_seconds or 1)
    return list(map(GapClass, GAP_SECONDS, (*GAP_SECONDS[1:], None), shares.tolist()))


def _median_seconds(gaps: Gaps) -> int:
    if not gaps.core_seconds:
        return 0
    longest_first = np.argsort(-gaps.seconds)
    so_far = np.cumsum((gaps.seconds * gaps.cores)[longest_first])
    return int(gaps.seconds[longest_first[np.searchsorted(so_far, gaps.core_seconds / 2)]])


def as_json(forecast: Forecast) -> dict[str, object]:
    cluster, advice = forecast.cluster, forecast.advice
    return {
        "since": datetime.fromtimestamp(cluster.since, UTC).isoformat(),
        "until": datetime.fromtimestamp(cluster.until, UTC).isoformat(),
        "jobs": cluster.jobs,
        "cores": cluster.cores,
        "nodes": None if cluster.node_cores is None else len(cluster.node_cores),
        "core_hours": round(forecast.core_hours, 4),
        "idle_core_hours": round(forecast.idle_core_hours, 4),
        "median_gap_seconds": forecast.median_gap_seconds,
        "gaps": [each._replace(share=round(each.share, 4))._asdict() for each in forecast.gap_classes],
        "pilots": [_yield_as_json(each) for row in forecast.yields.values() for each in row],
        "assumptions": cluster.assumptions,
        "recommended": advice
        and {**_yield_as_json(advice.pilots), "settings": advice.settings, "command": advice.command},
    }


def _yield_as_json(each: Yield) -> dict[str, object]:
    return {
        "pilot_cores": None if each.pilot_cores == WHOLE_NODE else each.pilot_cores,
        "payload_seconds": each.payload_seconds,
        "finished": round(each.finished, 4),
        "lost": round(each.lost, 4),
        "with_checkpoints": round(each.with_checkpoints, 4),
    }
