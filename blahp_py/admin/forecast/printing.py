"""The forecast on a terminal."""

from collections.abc import Callable

from blahp_py.admin.common.output import print_line, print_table
from blahp_py.forecast import wording
from blahp_py.forecast.pilots import Yield
from blahp_py.forecast.prediction import PAYLOAD_SECONDS, Forecast


def print_forecast(forecast: Forecast) -> None:
    print_line(wording.period(forecast))
    print_line(f"{wording.amount(forecast.idle_core_hours)} core-hours were idle, {forecast.idle_share:.0%} of all.")
    if forecast.idle_core_hours:
        _heading(f"Half of the idle time lies in gaps of {wording.length(forecast.median_gap_seconds)} or more.")
        print_table(
            ["gap", "idle time"], [(wording.gap_class(gap), f"{gap.share:4.0%}") for gap in forecast.gap_classes]
        )
        _heading("The share of the idle time that would finish, by the payloads' length:")
        _print_shares(forecast, lambda each: each.finished)
        _heading("If payloads save checkpoints, and go on from them by themselves:")
        _print_shares(forecast, lambda each: each.with_checkpoints)
    _heading("Assumed:")
    for assumption in forecast.cluster.assumptions:
        print_line(f"- {assumption}")
    _heading("Recommended:")
    for sentence in wording.recommendation(forecast):
        print_line(sentence)
    if forecast.advice:
        _heading(f"  {forecast.advice.command}")


def _heading(text: str) -> None:
    print_line()
    print_line(text)


def _print_shares(forecast: Forecast, share: Callable[[Yield], float]) -> None:
    rows = [(wording.pilot(cores), *(f"{share(each):4.0%}" for each in row)) for cores, row in forecast.yields.items()]
    print_table(["pilot", *map(wording.length, PAYLOAD_SECONDS)], rows)
