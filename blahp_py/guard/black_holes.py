"""Tells a broken node from a broken payload, by one user's recent runs on one cluster.

A failure shows in seconds and a success takes a minute, so a node is judged by its latest unbroken run of failures.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from blahp_py.guard.blocks import BLOCK, BLOCKED, POLICY, TRIAL, TRIAL_SECONDS, UNBLOCK, Blocks, state_of, subject_of
from blahp_py.ledger.records import Decision

QUICK_SECONDS = 60
WINDOW_SECONDS = 600
MAX_RUNS = 5000
"""Only the latest count, so that memory does not grow with the rate of jobs."""
TRIAL_FAILURES = 2
LONGEST_BLOCK = 8 * 3600
CHANCE = 0.001
"""A streak counts only if it is less likely than this at the rate at which the user's jobs fail elsewhere."""
FRESH_SECONDS = 15


class Run(NamedTuple):
    """One start of one job. One that was preempted or cancelled early says nothing of its node, and is no Run."""

    node: str
    started_at: float
    seconds: float
    has_failed: bool
    """Within QUICK_SECONDS. If not, it has succeeded, or has lasted this long so far."""
    is_certain: bool = True
    """False while it is running and young enough to fail quickly yet."""


@dataclass(frozen=True)
class Rules:
    failures: int
    """0 turns the guard off."""
    block_seconds: float
    cluster_size: int

    @property
    def trial_failures(self) -> int:
        return min(self.failures, TRIAL_FAILURES)

    @property
    def most_blocks(self) -> int:
        return self.cluster_size // 2

    @property
    def most_unproven(self) -> int:
        """So many nodes may be blocked while no job does well anywhere. Moving jobs is the only way to find out."""
        return max(min(2, self.most_blocks), self.cluster_size // 10, 1)


@dataclass
class _Record:
    """Of one node."""

    failures: list[Run] = field(default_factory=list)
    good: list[Run] = field(default_factory=list)

    def streak(self, since: float = -math.inf) -> list[Run]:
        """A job that began before the node broke, or in the same second, does not speak for it."""
        since = max([since, *(run.started_at for run in self.good)])
        return [run for run in self.failures if run.started_at >= since]

    def has_passed(self, trial: Decision) -> bool:
        return any(run.is_certain and run.started_at >= int(trial.at) for run in self.good)


class Detector:
    def __init__(self, user: str, cluster: str) -> None:
        self._user, self._cluster = user, cluster
        self._runs: dict[tuple[str, int], Run] = {}
        self._excused_until = -math.inf
        """Failures up to this time were the payload's."""

    def observe(self, runs: Mapping[tuple[str, int], Run], now: float) -> None:
        """Takes the runs that Slurm remembers, by job id and start. Those that it forgets are kept for the window."""
        known = {key: run for key, run in self._runs.items() if run.is_certain} | dict(runs)
        recent = [(key, run) for key, run in known.items() if run.started_at > now - WINDOW_SECONDS]
        self._runs = dict(sorted(recent, key=lambda item: item[1].started_at)[-MAX_RUNS:])

    def longest_streak(self) -> int:
        return max((len(record.streak()) for record in self._records().values()), default=0)

    def blames_payload(self, now: float) -> bool:
        return now < self._excused_until + QUICK_SECONDS

    def is_undecided(self, blocks: Blocks, now: float) -> bool:
        """Whether a node that is still in use is failing right now, so that another look will soon say more."""
        own = blocks.own(self._cluster)
        in_use = (record for node, record in self._records().items() if _state(own, node, now) != BLOCKED)
        streaks = (record.streak(self._excused_until) for record in in_use)
        return any(len(runs) > 1 and _last_end(runs) > now - FRESH_SECONDS for runs in streaks)

    def decide(self, blocks: Blocks, rules: Rules, now: float) -> list[Decision]:
        own, records = blocks.own(self._cluster), self._records()
        if not rules.failures:
            return [self._decision(now, UNBLOCK, node, "The node guard was turned off.") for node in own]
        if _fails_everywhere(records, rules):
            self._excused_until = now
            return [*self._run_trials(own, records, now), *self._lift_mistakes(own, records, now)]
        room = max(0, rules.most_blocks - sum(state_of(each, now) == BLOCKED for each in own.values()))
        return [*self._run_trials(own, records, now), *islice(self._new_blocks(blocks, records, rules, now), room)]

    def _records(self) -> dict[str, _Record]:
        records: defaultdict[str, _Record] = defaultdict(_Record)
        failed = [run.seconds for run in self._runs.values() if run.has_failed]
        # A job that is still young speaks for its node once it has clearly outlived those that fail.
        outlived = 2 * max(failed, default=QUICK_SECONDS) + 5
        for run in self._runs.values():
            if run.has_failed:
                records[run.node].failures.append(run)
            elif run.is_certain or run.seconds > outlived:
                records[run.node].good.append(run)
        return dict(records)

    def _lift_mistakes(self, own: dict[str, Decision], records: dict[str, _Record], now: float) -> Iterator[Decision]:
        """Only blocks that rest on these same failures. An older one had a reason of its own."""
        reason = f"Jobs fail quickly on {len(records)} nodes and do well on none"
        for node in records:
            if _state(own, node, now) == BLOCKED:
                yield self._decision(now, UNBLOCK, node, f"{reason}, so the payload is at fault.")

    def _run_trials(self, own: dict[str, Decision], records: dict[str, _Record], now: float) -> Iterator[Decision]:
        for node, last in own.items():
            state = state_of(last, now)
            if not state:
                yield self._decision(now, UNBLOCK, node, "It has been on trial for a day, and has not failed.")
            elif state == TRIAL and last.action == BLOCK:
                yield self._decision(now, TRIAL, node, "Its block has run out.", last.until + TRIAL_SECONDS)
            elif state == TRIAL and node in records and records[node].has_passed(last):
                yield self._decision(now, UNBLOCK, node, "A job did well on it in its trial.")

    def _new_blocks(self, blocks: Blocks, records: dict[str, _Record], rules: Rules, now: float) -> Iterator[Decision]:
        """The worst node first."""
        own = blocks.own(self._cluster)
        for node, record in sorted(records.items(), key=lambda item: -len(item[1].failures)):
            last, key = own.get(node), (self._cluster, node)
            # Slurm gives times in whole seconds.
            opened_at = int(last.at if last else blocks.opened_at.get(key, 0))
            streak = record.streak(max(opened_at, self._excused_until))
            if last is None and len(streak) >= rules.failures and _stands_out(node, len(streak), records, rules):
                yield self._decision(now, BLOCK, node, f"{_told(streak)}.", now + rules.block_seconds)
            elif last and _is_trial(last, now) and len(streak) >= rules.trial_failures and not record.has_passed(last):
                seconds = max(min(2 * blocks.last_length.get(key, 0), LONGEST_BLOCK), rules.block_seconds)
                yield self._decision(now, BLOCK, node, f"In its trial, {_told(streak)}.", now + seconds)

    def _decision(self, now: float, action: str, node: str, reason: str, until: float = 0) -> Decision:
        subject = subject_of([node], self._cluster)
        return Decision(now, POLICY, action, subject, reason, f"user:{self._user}", until=until)


def _state(own: dict[str, Decision], node: str, now: float) -> str:
    return state_of(own[node], now) if node in own else ""


def _is_trial(decision: Decision, now: float) -> bool:
    return decision.action == TRIAL == state_of(decision, now)


def _told(streak: list[Run]) -> str:
    jobs = "1 job" if len(streak) == 1 else f"{len(streak)} jobs in a row"
    return f"{jobs} failed within {max(1, *(run.seconds for run in streak)):.0f} s of starting"


def _last_end(runs: list[Run]) -> float:
    return max(run.started_at + run.seconds for run in runs)


def _failure_rate(record: _Record, rules: Rules) -> float:
    """What a node did before its present streak is history."""
    is_failing = len(record.streak()) >= rules.failures
    return 1 if is_failing else len(record.failures) / (len(record.failures) + len(record.good))


def _fails_everywhere(records: dict[str, _Record], rules: Rules) -> bool:
    return len(records) > rules.most_unproven and all(_failure_rate(each, rules) == 1 for each in records.values())


def _stands_out(node: str, streak: int, records: dict[str, _Record], rules: Rules) -> bool:
    """Each other node counts once, or a second black hole would drown all that are sound."""
    rates = [_failure_rate(record, rules) for other, record in records.items() if other != node]
    if min(rates, default=1) == 1:
        return len(records) <= rules.most_unproven
    return (sum(rates) / len(rates)) ** streak < CHANCE
