"""Turns a round's measurements into a table of medians, and puts that in its place in the docs."""

import re
import statistics
import threading

_page_lock = threading.Lock()


def table(results, repeats):
    lines = ["| figure | ours | compared with | its figure | ours ÷ its |", "| --- | --: | --- | --: | --: |"]
    for figure, by_runner in results["figures"].items():
        medians = {runner: statistics.median(values) for runner, values in by_runner.items()}
        ours = medians.pop("ours")
        for peer, theirs in medians.items():
            ratio = _number(ours / theirs) if theirs else ""
            lines.append(f"| {figure} | {_number(ours)} | {peer} | {_number(theirs)} | {ratio} |")
        if not medians:
            lines.append(f"| {figure} | {_number(ours)} | | | |")
    most = max(len(values) for by_runner in results["figures"].values() for values in by_runner.values())
    count = f"Medians of {repeats}." if most > 1 else "Measured once."
    return "\n".join([*lines, "", " ".join([count, *results["notes"]])])


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def publish(page, name, suite, text):
    """Replaces what stands between the round's two comments. A round may have a place for each suite."""
    with _page_lock:
        place = re.compile(rf"(<!-- {name} on {suite} -->\n).*?(<!-- end -->)", re.DOTALL)
        page.write_text(place.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page.read_text()))
