"""What becomes of the gaps when pilots of one size fill them, each with a payload of one length."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from blahp_py.forecast.gaps import Gaps

START_SECONDS = 30
"""From a core's falling idle until a payload works on it. It is the default of Slurm's bf_interval."""
CHECKPOINT_SECONDS = 120
"""What an interruption costs a payload that checkpoints: loading its state, and the work since it was saved."""


@dataclass(frozen=True)
class Yield:
    """In shares of the idle core-hours."""

    pilot_cores: int
    payload_seconds: float
    finished: float
    lost: float
    """To preemption. A payload that still runs when the period ends is neither finished nor lost."""
    unfinished: float
    """Lost, or still running."""
    with_checkpoints: float
    """Finished or saved."""


def yields(gaps: Gaps, pilot_cores: int, payloads: Iterable[float], start: float = START_SECONDS) -> Iterator[Yield]:
    lengths, which = np.unique(gaps.seconds, return_inverse=True)
    weights = gaps.cores_for(pilot_cores) / (gaps.core_seconds or 1)
    of_all = np.bincount(which, weights, len(lengths))
    of_closed = np.bincount(which, weights * ~gaps.is_open, len(lengths))
    for payload in payloads:
        whole_payloads, rest = np.divmod(lengths, start + payload)
        finished = float(np.sum(of_all * whole_payloads * payload))
        last_payload = np.maximum(rest - start, 0)
        saved = float(np.sum(of_all * np.maximum(last_payload - CHECKPOINT_SECONDS, 0)))
        lost, unfinished = (float(np.sum(each * last_payload)) for each in (of_closed, of_all))
        yield Yield(pilot_cores, payload, finished, lost, unfinished, finished + saved)
