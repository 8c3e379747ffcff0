"""The picture: who holds the cores over time, and what each set-up costs the owners and gains the grid."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.worth.figures import Figures, Run
from benchmarks.worth.variants import LEAVING_SECONDS
from benchmarks.worth.workload import COMPRESSION, CORES

OWNERS, GAINED, LOST, UNFINISHED = "#33527a", "#2a9d8f", "#e9a03b", "#c9ced6"
GOAL_PERCENT = 95


def draw(path: Path, timelines: dict[str, Run], by_label: dict[str, Figures]) -> None:
    figure = Figure(figsize=(11, 8), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=(2, 3))
    clocks = above.subplots(1, len(timelines), sharey=True, squeeze=False)[0]
    for axes, (label, run) in zip(clocks, timelines.items(), strict=True):
        _timeline(axes, label, run)
    clocks[0].set_ylabel("cores busy, %")
    above.legend(*clocks[-1].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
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
        "pilots that finished": run.pilots("COMPLETED"),
        "preempted": run.pilots("PREEMPTED"),
    }
    layers["still running"] = [job for job in run.jobs if not any(job in jobs for jobs in layers.values())]
    shares = [[100 * cores / CORES for cores in run.timeline(jobs)] for jobs in layers.values()]
    colours = (OWNERS, GAINED, LOST, UNFINISHED)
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
    rows, gained = range(len(by_label)), [figures.gained for figures in by_label.values()]
    axes.barh(rows, gained, height=0.6, color=GAINED)
    bars = axes.barh(rows, [figures.lost for figures in by_label.values()], height=0.6, left=gained, color=LOST)
    axes.bar_label(bars, [f"{figures.busy:.0%} busy" for figures in by_label.values()], padding=3)
    axes.set_xlim(0, 1.25 * axes.get_xlim()[1])
    axes.set_title("Pilots' work, gained and lost", loc="left")
    axes.set_xlabel("core-hours")
