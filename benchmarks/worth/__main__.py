"""Replays the owners' workload under each variant, on a site of its own, and writes the result into docs/worth.md."""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.speed.report import publish
from benchmarks.worth import plot, report, validation
from benchmarks.worth.figures import Run, figures
from benchmarks.worth.variants import VARIANTS

CHECKOUT = Path(__file__).resolve().parents[2]
RESULTS = Path("build/worth")
# With other options, it is a trial, and leaves the docs as they are.
PUBLISHED = {"variants": [], "seed": 1, "seconds": 100, "suite": "forky"}
LEAST_SECONDS = 20


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.worth", description=__doc__)
    parser.add_argument("variants", nargs="*", help=f"any of {', '.join(VARIANTS)} (default: all)")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--seconds", type=int, help="how long the owners' jobs keep arriving")
    parser.add_argument("--suite", choices=("trixie", "forky"))
    parser.add_argument("--sites", type=int, default=3, help="how many variants run at once")
    parser.set_defaults(**PUBLISHED)
    options = parser.parse_args()
    if unknown := set(options.variants) - set(VARIANTS):
        parser.error(f"no variant is named {', '.join(sorted(unknown))}")
    if options.sites < 1 or options.seconds < LEAST_SECONDS:
        parser.error(f"--sites must be at least 1, and --seconds at least {LEAST_SECONDS}")
    return options


def replay(name: str, options: argparse.Namespace) -> Run | None:
    site = [CHECKOUT / "container/run", "--suite", options.suite, "--start", ""]
    inside = ["python", "-m", "benchmarks.worth.replay", name, str(options.seed), str(options.seconds), RESULTS]
    failed = subprocess.run([*site, "--", *inside], stdin=subprocess.DEVNULL).returncode
    print(f"{name}: {'failed' if failed else 'done'}", flush=True)
    return None if failed else Run.of(json.loads((CHECKOUT / RESULTS / f"{name}.json").read_text()))


def is_trial(options: argparse.Namespace) -> bool:
    return any(getattr(options, name) != value for name, value in PUBLISHED.items())


def present(runs: dict[str, Run], options: argparse.Namespace) -> None:
    by_label = {VARIANTS[name].label: figures(run, runs["alone"]) for name, run in runs.items()}
    table = report.table(by_label, runs["alone"])
    picture = (RESULTS if is_trial(options) else Path("docs")) / "worth.png"
    del by_label[VARIANTS["alone"].label]
    plot.draw(CHECKOUT / picture, {VARIANTS[name].label: runs[name] for name in ("alone", "shipped")}, by_label)
    if not is_trial(options):
        publish(CHECKOUT / "docs/worth.md", "worth", options.suite, table)
    print(f"\n{table}\n\nThe picture is {picture}. Slurm's accounting and logs are in {RESULTS}.")


def check_the_forecast(runs: dict[str, Run], options: argparse.Namespace) -> None:
    predicted = validation.predicted(runs["alone"])
    as_shipped = [validation.measured(runs[name], runs["alone"]) for name in ("shipped", "again") if name in runs]
    measured = validation.mean(as_shipped)
    table = validation.table(predicted, measured)
    print(f"\n{table}")
    if is_trial(options):
        return
    publish(CHECKOUT / "docs/forecast.md", "validation", options.suite, table)
    if validation.largest_miss(predicted, measured) > validation.TOLERANCE:
        sys.exit(f"The forecast missed by more than {100 * validation.TOLERANCE:.0f} points.")


def main() -> None:
    options = read_options()
    (CHECKOUT / RESULTS).mkdir(parents=True, exist_ok=True)
    names = [name for name in VARIANTS if name in ("alone", "shipped", *(options.variants or VARIANTS))]
    with ThreadPoolExecutor(options.sites) as pool:
        # The last ones keep the owners waiting longest, so they go first.
        runs = dict(zip(names[::-1], pool.map(lambda name: replay(name, options), names[::-1]), strict=True))
    if not all(runs.values()):
        sys.exit(f"A replay failed. Slurm's logs are in {RESULTS}.")
    present({name: runs[name] for name in names}, options)
    check_the_forecast(runs, options)


if __name__ == "__main__":
    main()
