"""One soak, inside a site where nothing runs yet."""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.soak import evidence, stage
from benchmarks.soak.counting import Job
from benchmarks.soak.factory import Factory
from benchmarks.soak.faults import FAULTS, Strike
from benchmarks.soak.plan import Round, plan
from benchmarks.soak.relay import Relay
from tests.support import site

MAX_OPEN_JOBS = 400
"""The next round waits while there are more, so that on a slow machine the faults do not outrun the jobs."""
BACKLOG_PATIENCE = 15
END_PATIENCE = 150
"""Longer than either GAHP waits for anything."""


def soak(gahp: str, seed: int, jobs: int, repeats: int) -> list[Job]:
    rounds = plan(seed, jobs, sorted(FAULTS), repeats)
    factory, relay = Factory(), Relay()
    stage.set_up(gahp)
    for payload in (payload for each in rounds for payload in each.payloads):
        site.make_folder(stage.iwd(payload), stage.USER)
    _play(rounds, factory, relay)
    _say("all faults are healed")
    factory.remove_endless()
    _wait_until_down_to(0, lambda: _tend(factory), END_PATIENCE)
    _wait_until_down_to(0, lambda: len(evidence.live_slurm_jobs()), END_PATIENCE)
    evidence.gather(factory.jobs)
    return list(factory.jobs.values())


def _play(rounds: list[Round], factory: Factory, relay: Relay) -> None:
    with ThreadPoolExecutor(len(rounds)) as threads:
        strikes = []
        for number, each in enumerate(rounds, 1):
            _wait_until_down_to(MAX_OPEN_JOBS, lambda: _tend(factory), BACKLOG_PATIENCE)
            factory.submit(each.payloads)
            _say(f"round {number} of {len(rounds)}: {each.fault}")
            strikes.append(threads.submit(FAULTS[each.fault], Strike(factory, relay, random.Random(each.seed))))
            time.sleep(each.pause)
    for strike in strikes:
        strike.result()


def _tend(factory: Factory) -> int:
    factory.release_held()
    return factory.open_jobs()


def _wait_until_down_to(goal: int, count: Callable[[], int], patience: float) -> None:
    """Gives up once the count has not fallen for `patience` seconds."""
    lowest, fell_at = float("inf"), time.monotonic()
    while (now := count()) > goal and time.monotonic() < fell_at + patience:
        if now < lowest:
            lowest, fell_at = now, time.monotonic()
        time.sleep(2)


def _say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, flush=True)
