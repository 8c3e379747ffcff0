"""The figures as a table."""

from benchmarks.worth.figures import Figures, Run, added_waits

HEADINGS = (
    "set-up", "cores busy", "added wait, s: median", "mean", "90%", "most",
    "core-hours: gained", "lost", "put off",
)  # fmt: skip


def table(by_label: dict[str, Figures], alone: Run) -> str:
    rows = [HEADINGS, ("---", *["--:"] * (len(HEADINGS) - 1))]
    rows += [(label, *_cells(figures)) for label, figures in by_label.items()]
    note = (
        f"The waits are those of {len(added_waits(alone, alone))} jobs that arrive in {alone.seconds} s. "
        f"Without the gateway, the owners use {alone.core_hours(alone.owners):.0f} core-hours."
    )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", note])


def _cells(figures: Figures) -> list[str]:
    median, most_jobs, all_jobs = (f"{figures.wait_within(percent):.0f}" for percent in (50, 90, 100))
    hours = (str(round(each)) for each in (figures.gained, figures.lost, figures.put_off))
    return [f"{figures.busy:.1%}", median, f"{figures.mean_wait:.1f}", most_jobs, all_jobs, *hours]
