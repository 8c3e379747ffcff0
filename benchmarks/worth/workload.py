"""The owners' jobs: a pure function of the seed. Times are seconds of the replay."""

import json
import math
import random
from dataclasses import asdict, dataclass

# One second of the replay stands for this many.
COMPRESSION = 30
NODES, NODE_CORES = 8, 32
CORES = NODES * NODE_CORES
# The share of the cores that the owners ask for.
LOAD = 0.6
# Nothing counts before the first pilots have started.
WARM_UP = 5
SHORTEST, LONGEST = 10, 36
# From the last arrival until a maintenance. No job starts in the last minute, which is Slurm's shortest limit.
DRAIN_SECONDS = 75
# Cores, and how often a job has that many. From NODE_CORES up, it takes whole nodes.
SIZES = {8: 10, 16: 6, 32: 5, 64: 2, 128: 1}


@dataclass(frozen=True)
class OwnerJob:
    name: str
    arrival: float
    cores: int
    seconds: int

    @property
    def nodes(self) -> int:
        return math.ceil(self.cores / NODE_CORES)

    @property
    def limit_minutes(self) -> int:
        """Half as much again as it needs. Slurm counts limits in minutes, so they cannot be compressed."""
        return math.ceil(1.5 * self.seconds * COMPRESSION / 60)


@dataclass(frozen=True)
class Owners:
    """The owners' side of a replay."""

    jobs: list[OwnerJob]
    seconds: int
    """The length of the window, which opens after the warm-up."""
    source: str = ""

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def of(cls, text: str) -> "Owners":
        saved = json.loads(text)
        return cls([OwnerJob(**job) for job in saved["jobs"]], saved["seconds"], saved["source"])


def workload(seed: int, seconds: int) -> list[OwnerJob]:
    """Jobs that are there from the start, and random arrivals that bring LOAD until `seconds` after the warm-up."""
    chance, end = random.Random(seed), WARM_UP + seconds
    present = _shapes(chance, lambda cores, _: cores, LOAD * CORES)
    later = _shapes(chance, lambda cores, length: cores * length, LOAD * CORES * end)
    # The jobs of the start are part-way through.
    jobs = [(0.0, cores, chance.randint(1, length)) for cores, length in present]
    jobs += [(chance.uniform(0, end), cores, length) for cores, length in later]
    return [OwnerJob(f"owner{number}", *job) for number, job in enumerate(sorted(jobs))]


def _shapes(chance, measure, total):
    """Cores and lengths whose measures add up to nearly the total, so that every seed brings the same load."""
    while total >= measure(min(SIZES), SHORTEST):
        [cores], length = chance.choices([*SIZES], [*SIZES.values()]), chance.randint(SHORTEST, LONGEST)
        if measure(cores, length) <= total:
            total -= measure(cores, length)
            yield cores, length
