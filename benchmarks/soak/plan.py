"""What a seed decides: the jobs, and which fault strikes after each batch of them."""

import random
from dataclasses import dataclass
from enum import StrEnum


class Ending(StrEnum):
    EXIT = "exit"
    SIGNAL = "signal"
    NEVER = "never"
    """It runs until it is removed, so it stays in Slurm if nobody cancels it."""


@dataclass(frozen=True)
class Payload:
    number: int
    ending: Ending = Ending.EXIT
    value: int = 0
    """The exit code or the signal."""
    seconds: float = 0
    partition: str = "backfill"
    disk: str = "steady"


@dataclass(frozen=True)
class Round:
    payloads: list[Payload]
    fault: str
    seed: int
    """For the fault's own choices."""
    pause: float


def plan(seed: int, jobs: int, faults: list[str], repeats: int) -> list[Round]:
    """Every fault strikes `repeats` times."""
    chance = random.Random(seed)
    order = [fault for _ in range(repeats) for fault in chance.sample(faults, len(faults))]
    bounds = [jobs * index // len(order) for index in range(len(order) + 1)]
    return [
        Round(
            [_payload(chance, number, to_be_removed=0.5 if "removed" in fault else 0.03) for number in range(*batch)],
            fault,
            chance.getrandbits(32),
            chance.uniform(1, 4),
        )
        for fault, *batch in zip(order, bounds, bounds[1:], strict=False)
    ]


def _payload(chance: random.Random, number: int, to_be_removed: float) -> Payload:
    disk = "hanging" if chance.random() < 0.1 else "steady"
    if chance.random() < to_be_removed:
        return Payload(number, Ending.NEVER, 0, 86400, chance.choice(["backfill", "parked", "parked"]), disk)
    ending, value = chance.choices(
        [(Ending.EXIT, 0), (Ending.EXIT, chance.randint(1, 255)), (Ending.SIGNAL, chance.choice([6, 9, 11]))],
        weights=[80, 18, 2],
    )[0]
    seconds = chance.uniform(6, 12) if chance.random() < 0.15 else chance.uniform(0, 2)
    return Payload(number, ending, value, round(seconds, 1), "backfill", disk)
