"""The jobs that a cluster has run, whichever log told of them. Times are whole seconds since the epoch."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

MAX_CORES = 100_000_000
LATEST_TIME = 2**33
"""In the year 2242. With these two limits, no sum of core-seconds overflows."""


@dataclass(frozen=True)
class NodeLists:
    texts: list[str]
    """Each different list once, as Slurm writes it."""
    of_job: Integers
    """For each job, its list's place in `texts`."""


@dataclass(frozen=True)
class History:
    start: Integers
    end: Integers
    cores: Integers
    node_lists: NodeLists | None = None
    stated_cores: int | None = None
    """The cluster's size, if the log gives it."""
    assumptions: list[str] = field(default_factory=list)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
