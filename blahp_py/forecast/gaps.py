"""When cores stood idle, and for how long. Times are seconds from the start of the period.

The idle cores of a node form a stack: a core that falls idle goes on top, and a job takes the topmost. That is how
Slurm's `youngest_first` picks the pilots to preempt. A gap is the time for which some layers of the stack stay idle.
"""

from array import array
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blahp_py.forecast.history import Integers

WHOLE_NODE = 0
"""As a pilot's size."""


class Steps(NamedTuple):
    """A level that holds from each time until the next."""

    times: Integers
    levels: Integers

    def areas_until(self, moments: Integers) -> Integers:
        """The integral from the first time to each moment."""
        areas = np.concatenate([[0], np.cumsum(self.levels[:-1] * np.diff(self.times))])
        last = np.searchsorted(self.times, moments, side="right") - 1
        found: Integers = areas[last] + self.levels[last] * (moments - self.times[last])
        return found


class Uses(NamedTuple):
    """Cores of a node that a job held."""

    node: Integers
    start: Integers
    end: Integers
    cores: Integers


@dataclass(frozen=True)
class Gaps:
    seconds: Integers
    below: Integers
    """How many of the node's idle cores lie under the gap, and stay idle for longer."""
    cores: Integers
    node_cores: Integers
    is_open: NDArray[np.bool]
    """Whether it lasts to the end of the period."""

    @property
    def core_seconds(self) -> float:
        return float(np.sum(self.seconds * self.cores))

    def cores_for(self, pilot_cores: int) -> Integers:
        """What pilots of this size can use of each gap. A pilot lasts as long as its topmost core."""
        top = self.below + self.cores
        if pilot_cores == WHOLE_NODE:
            return np.where(top == self.node_cores, top, 0)
        return (top // pilot_cores - self.below // pilot_cores) * pilot_cores


def in_use(start: Integers, end: Integers, cores: Integers) -> Steps:
    times, changes = np.concatenate([start, end]), np.concatenate([cores, -cores])
    order = np.argsort(times)
    times, levels = times[order], np.cumsum(changes[order])
    is_last_of_its_second = np.append(times[1:] != times[:-1], True)
    return Steps(times[is_last_of_its_second], levels[is_last_of_its_second])


def idle(uses: Uses, node_cores: Integers, seconds: int) -> Steps:
    """The nodes' periods lie end to end, a second apart, so that one pass finds the gaps of them all."""
    first = np.arange(len(node_cores)) * (seconds + 1)
    free = in_use(
        np.concatenate([first, first[uses.node] + uses.start]),
        np.concatenate([first + seconds, first[uses.node] + uses.end]),
        np.concatenate([node_cores, -uses.cores]),
    )
    return Steps(free.times, np.maximum(free.levels, 0))


def find_gaps(uses: Uses, node_cores: Integers, seconds: int) -> Gaps:
    start, end, below, top = _layers(idle(uses, node_cores, seconds))
    node, end_in_period = np.divmod(end, seconds + 1)
    return Gaps(end - start, below, top - below, node_cores[node], end_in_period == seconds)


def _layers(free: Steps) -> Integers:
    """Cuts the area under the steps into the longest rectangles: their starts, ends, bottoms and tops."""
    found = array("q")
    stack = [(0, 0)]
    for now, level in zip(free.times.data, free.levels.data, strict=True):
        since = now
        while stack[-1][1] > level:
            since, top = stack.pop()
            found.extend((since, now, max(stack[-1][1], level), top))
        if stack[-1][1] < level:
            stack.append((since, level))
    return np.frombuffer(found, np.int64).reshape(-1, 4).T
