"""Runs seeds until so many jobs have gone through, replays one, or takes the safeguards out one at a time."""

import argparse
import gc
import multiprocessing
import os
import sys
import time
from collections import Counter
from typing import NamedTuple

from tests.simulation.plan import JOBS
from tests.simulation.safeguards import SAFEGUARDS
from tests.simulation.world import World

MOST_FAILURES = 25
SEEDS_FOR_A_SAFEGUARD = 500


class Run(NamedTuple):
    seed: int
    jobs: int
    faults: Counter
    violation: str


def run_seed(seed):
    world = World(seed)
    violation = world.run()
    return Run(seed, len(world.jobs), world.strikes, str(violation or "").partition("\n")[0])


def new_pool(processes):
    # A run makes millions of short-lived objects, and the collector would go through the world for every few.
    return multiprocessing.Pool(processes, initializer=gc.set_threshold, initargs=(50_000, 20, 20))


def simulate(first_seed, jobs_wanted, processes):
    began, jobs, runs, faults, failures = time.monotonic(), 0, 0, Counter(), 0
    with new_pool(processes) as pool:
        for run in pool.imap(run_seed, range(first_seed, first_seed + jobs_wanted // JOBS + MOST_FAILURES)):
            jobs, runs, faults = jobs + run.jobs, runs + 1, faults + run.faults
            if run.violation:
                failures += 1
                print(f"seed {run.seed}: {run.violation}\n  make simulate SIMULATE='--replay {run.seed}'", flush=True)
            if jobs >= jobs_wanted or failures >= MOST_FAILURES:
                break
    minutes = (time.monotonic() - began) / 60
    print(
        f"{jobs:,} jobs in {runs:,} runs, with {faults.total():,} faults of {len(faults)} kinds: {minutes:.1f} minutes"
    )
    print(f"{failures} violations")
    return failures == 0


def first_violation_without(safeguard):
    with SAFEGUARDS[safeguard]():
        return safeguard, next((run for run in map(run_seed, range(SEEDS_FOR_A_SAFEGUARD)) if run.violation), None)


def take_out_safeguards(processes):
    missed = 0
    with new_pool(processes) as pool:
        for safeguard, run in pool.imap(first_violation_without, SAFEGUARDS):
            missed += run is None
            print(f"{safeguard}\n  " + (f"seed {run.seed}: {run.violation}" if run else "NOT CAUGHT"), flush=True)
    print(f"{len(SAFEGUARDS) - missed} of {len(SAFEGUARDS)} caught")
    return missed == 0


def replay(seed):
    world = World(seed)
    violation = world.run()
    print(world.story() if violation else f"seed {seed}: no violation")
    return violation is None


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--replay", type=int, metavar="SEED", help="print the timeline of that seed's violation")
    parser.add_argument("--safeguards", action="store_true", help="show that the loss of each safeguard is caught")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options.replay)
    if options.safeguards:
        return take_out_safeguards(options.processes)
    return simulate(options.first_seed, options.jobs, options.processes)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
