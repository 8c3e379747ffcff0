"""The figures as a table."""

from benchmarks.worth.figures import Figures, Run, added_waits

HEADINGS = (
    "set-up", "cores busy", "kept", "added wait, s: median", "mean", "90%", "most",
    "core-hours: finished", "saved", "lost", "put off",
)  # fmt: skip


def table(by_label: dict[str, Figures], alone: Run, source: str = "") -> str:
    rows = [HEADINGS, ("---", *["--:"] * (len(HEADINGS) - 1))]
    rows += [(label, *_cells(figures)) for label, figures in by_label.items()]
    note = (
        f"{source}The window is {alone.seconds} s, and the waits are those of {len(added_waits(alone, alone))} jobs. "
        f"Without the gateway, the owners use {alone.core_hours(alone.owners):.0f} core-hours."
    )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", note])


def _cells(figures: Figures) -> list[str]:
    median, most_jobs, all_jobs = (f"{figures.wait_within(percent):.0f}" for percent in (50, 90, 100))
    hours = (str(round(each)) for each in (figures.finished, figures.saved, figures.lost, figures.put_off))
    kept = "" if figures.kept is None else f"{figures.kept:.0%}"
    return [f"{figures.busy:.1%}", kept, median, f"{figures.mean_wait:.1f}", most_jobs, all_jobs, *hours]
