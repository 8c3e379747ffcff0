"""The picture: who holds the cores over time, and what each set-up costs the owners and gains the grid."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.worth.figures import Figures, Run
from benchmarks.worth.variants import LEAVING_SECONDS
from benchmarks.worth.workload import COMPRESSION, CORES

OWNERS, FINISHED, SAVED, LOST, RUNNING = "#33527a", "#2a9d8f", "#8fd3c7", "#e9a03b", "#c9ced6"
GOAL_PERCENT = 95


def draw(path: Path, timelines: dict[str, Run], by_label: dict[str, Figures]) -> None:
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=(2, 3))
    clocks = above.subplots(1, len(timelines), sharey=True, squeeze=False)[0]
    for axes, (label, run) in zip(clocks, timelines.items(), strict=True):
        _timeline(axes, label, run)
    clocks[0].set_ylabel("cores busy, %")
    above.legend(*clocks[-1].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    waits, hours = below.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    ranked = dict(sorted(by_label.items(), key=lambda each: -each[1].mean_wait))
    _waits(waits, ranked)
    _hours(hours, ranked)
    for axes in *clocks, waits, hours:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def _timeline(axes, label: str, run: Run) -> None:
    layers = {
        "owners": run.owners,
        "pilots' work: finished": run.work("finished"),
        "saved": run.work("saved"),
        "lost": run.work("lost"),
        "still running": run.work("running"),
    }
    shares = [[100 * cores / CORES for cores in run.timeline(jobs)] for jobs in layers.values()]
    colours = (OWNERS, FINISHED, SAVED, LOST, RUNNING)
    axes.stackplot(range(run.seconds), shares, labels=layers, colors=colours, step="post", linewidth=0)
    axes.axhline(GOAL_PERCENT, color="black", linestyle=":", linewidth=1, label=f"{GOAL_PERCENT}%")
    axes.set(xlim=(0, run.seconds - 1), ylim=(0, 100), xlabel="seconds")
    axes.set_title(f"{label}: {run.share(run.jobs):.1%} busy", loc="left")


def _waits(axes, by_label: dict[str, Figures]) -> None:
    for row, figures in enumerate(by_label.values()):
        # Accounting has whole seconds, so the dots are fanned out, or most would hide each other.
        heights = [row + (number % 7 - 3) / 14 for number in range(len(figures.added_waits))]
        axes.scatter(figures.added_waits, heights, s=10, color=OWNERS, alpha=0.5, linewidth=0)
    means = [figures.mean_wait for figures in by_label.values()]
    axes.scatter(means, range(len(means)), marker="|", s=260, color="#c1121f", label="mean")
    axes.axvline(LEAVING_SECONDS / COMPRESSION, color="black", linestyle=":", label="the time a pilot needs to leave")
    axes.set_yticks(range(len(means)), by_label)
    axes.set_title("The added wait of each owner's job", loc="left")
    axes.set_xlabel("seconds")
    axes.legend(loc="upper right", frameon=False)


def _hours(axes, by_label: dict[str, Figures]) -> None:
    rows, left = range(len(by_label)), [0.0] * len(by_label)
    for fate, colour in ("finished", FINISHED), ("saved", SAVED), ("lost", LOST):
        hours = [getattr(figures, fate) for figures in by_label.values()]
        bars = axes.barh(rows, hours, height=0.6, left=left, color=colour)
        left = [before + more for before, more in zip(left, hours, strict=True)]
    labels = [f"{figures.kept or 0:.0%} kept, {figures.busy:.0%} busy" for figures in by_label.values()]
    axes.bar_label(bars, labels, padding=3)
    axes.set_xlim(0, 1.75 * max(left))
    axes.set_title("Pilots' work: finished, saved and lost", loc="left")
    axes.set_xlabel("core-hours")
