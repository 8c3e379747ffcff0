"""The forecast as one web page that needs no other file."""

from datetime import datetime
from pathlib import Path

import jinja2
import numpy as np

from blahp_py.forecast import wording
from blahp_py.forecast.cluster import Cluster
from blahp_py.forecast.prediction import PAYLOAD_SECONDS, Forecast
from blahp_py.text import printable

_STEPS_OF_THE_TIMELINE = 240
_TICKS = (0.1, 0.3, 0.5, 0.7, 0.9)


def page(forecast: Forecast, source: str) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = "{:.0%}".format
    plotted_cores = forecast.advice.pilots.pilot_cores if forecast.advice else 1
    return templates.get_template("page.html").render(
        forecast=forecast,
        source=printable(source),
        wording=wording,
        payloads=PAYLOAD_SECONDS,
        plotted=forecast.yields[plotted_cores],
        idle_shares=_idle_shares(forecast.cluster),
        ticks=_ticks(forecast.cluster),
    )


def _idle_shares(cluster: Cluster) -> list[float]:
    """On average, in each step of the timeline."""
    edges = np.unique(np.linspace(0, cluster.seconds, _STEPS_OF_THE_TIMELINE + 1).astype(np.int64))
    shares: list[float] = (np.diff(cluster.idle.areas_until(edges)) / np.diff(edges) / cluster.cores).tolist()
    return shares


def _ticks(cluster: Cluster) -> dict[float, str]:
    layout = "%Y-%m-%d" if cluster.seconds > 5 * 86400 else "%d %b %H:%M"
    return {at: datetime.fromtimestamp(cluster.since + at * cluster.seconds).strftime(layout) for at in _TICKS}
