"""The sentences and labels that the terminal and the page share."""

from datetime import datetime

from blahp_py.forecast.gaps import WHOLE_NODE
from blahp_py.forecast.history import counted
from blahp_py.forecast.prediction import Forecast, GapClass

_UNITS = ((48 * 3600, 86400, "days"), (3600, 3600, "h"), (60, 60, "min"), (0, 1, "s"))


def length(seconds: float) -> str:
    size, unit = next((size, unit) for least, size, unit in _UNITS if seconds >= least)
    return f"{round(seconds / size, 1):g} {unit}"


def amount(core_hours: float) -> str:
    return f"{core_hours:,.0f}" if core_hours >= 100 else f"{core_hours:.3g}"


def pilot(cores: int) -> str:
    return "whole node" if cores == WHOLE_NODE else counted(cores, "core")


def gap_class(each: GapClass) -> str:
    if each.to_seconds is None:
        return f"{length(each.from_seconds)} or more"
    if not each.from_seconds:
        return f"under {length(each.to_seconds)}"
    return f"{length(each.from_seconds)} to {length(each.to_seconds)}"


def period(forecast: Forecast) -> str:
    cluster = forecast.cluster
    since, until = (f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}" for at in (cluster.since, cluster.until))
    nodes = "" if cluster.node_cores is None else f" in {counted(len(cluster.node_cores), 'node')}"
    return (
        f"{counted(cluster.jobs, 'job')} ran on {counted(cluster.cores, 'core')}{nodes}, "
        f"from {since} to {until} ({length(cluster.seconds)})."
    )


def recommendation(forecast: Forecast) -> list[str]:
    if not forecast.advice:
        return ["No gap was long enough for a payload to finish, so there are no settings to recommend."]
    pilots = forecast.advice.pilots
    size, payload = pilot(pilots.pilot_cores), length(pilots.payload_seconds)
    sentences = [
        f"Ask for pilots of up to {size}, with payloads of up to {payload}.",
        f"They would have finished {amount(pilots.finished * forecast.idle_core_hours)} core-hours, "
        f"{pilots.finished:.0%} of the idle time, and lost {pilots.lost:.0%} to preemption.",
    ]
    if forecast.advice.refuses_pilots:
        sentences.append("The limits below refuse pilots that ask for more, so agree on them with the VOs first.")
    return sentences
