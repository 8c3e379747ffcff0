"""Which of a pool's targets gets the next job."""

import bisect
import itertools
from collections.abc import Mapping
from enum import StrEnum

from blahp_py.config.pools import Target

_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Standing(StrEnum):
    OPEN = "open"
    FULL = "full"
    UNREACHABLE = "unreachable"


def choose(standings: Mapping[Target, Standing], turn: float) -> Target:
    """By weight, among the best that there are. `turn` lies in [0, 1).

    When all are full a job must wait somewhere, and when none answers one must be tried.
    """
    rank = {target: (list(Standing).index(standing), target.is_overflow) for target, standing in standings.items()}
    best = [target for target in rank if rank[target] == min(rank.values())]
    bounds = list(itertools.accumulate(target.weight for target in best))
    return best[bisect.bisect_left(bounds, turn * bounds[-1])]


def next_turn(turn: float) -> float:
    """These steps cover [0, 1) so evenly that even a short run of jobs follows the weights, from any start."""
    return (turn + _GOLDEN_RATIO) % 1
