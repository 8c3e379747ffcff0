"""The setting `pools`: queue names that each stand for several partitions."""

import re
from dataclasses import dataclass

from blahp_py.job.ids import CLUSTER_NAME
from blahp_py.text import excerpt

MAX_TARGETS = 32
DEFAULT_MAX_PENDING = 20
_NAME = r"\w[\w.-]{0,99}"
_TARGET = re.compile(rf"({_NAME})(?:@({CLUSTER_NAME}))?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    partition: str
    cluster: str = ""
    """Empty for the local one."""
    weight: float = 1
    is_overflow: bool = False

    def __str__(self) -> str:
        return f"{self.partition}@{self.cluster}" if self.cluster else self.partition


@dataclass(frozen=True)
class Pool:
    name: str
    targets: tuple[Target, ...]
    max_pending: int = DEFAULT_MAX_PENDING
    """A target is full when so many of one user's jobs wait there."""


def read_pools(table: object) -> tuple[Pool, ...]:
    """Raises a ValueError that says what was expected."""
    if not isinstance(table, dict) or not all(isinstance(each, dict) for each in table.values()):
        raise ValueError("a table for each pool, as in [pools.NAME]")
    return tuple(_pool(name, {key.lower(): value for key, value in keys.items()}) for name, keys in table.items())


def as_table(pools: tuple[Pool, ...]) -> dict[str, object]:
    """What `read_pools` reads."""
    return {
        pool.name: {
            "targets": {str(each): each.weight for each in pool.targets if not each.is_overflow},
            "overflow": {str(each): each.weight for each in pool.targets if each.is_overflow},
            "max_pending": pool.max_pending,
        }
        for pool in pools
    }


def _pool(name: str, keys: dict[str, object]) -> Pool:
    if not re.fullmatch(_NAME, name, re.ASCII):
        raise ValueError(f"named with letters, digits and - _ . (pool {excerpt(name)})")
    if unknown := keys.keys() - {"targets", "overflow", "max_pending"}:
        raise ValueError(f"given only targets, overflow and max_pending (pool {name} has {excerpt(min(unknown))})")
    regular = _targets(name, keys.get("targets", []), is_overflow=False)
    targets = (*regular, *_targets(name, keys.get("overflow", []), is_overflow=True))
    if not regular or not len(set(map(str, targets))) == len(targets) <= MAX_TARGETS:
        raise ValueError(f"given from 1 to {MAX_TARGETS} targets, each once (pool {name})")
    max_pending = keys.get("max_pending", DEFAULT_MAX_PENDING)
    if type(max_pending) is not int or max_pending < 1:
        raise ValueError(f"given a whole number above 0 as max_pending (pool {name})")
    return Pool(name.lower(), targets, max_pending)


def _targets(pool: str, given: object, is_overflow: bool) -> list[Target]:
    if isinstance(given, dict):
        return [_target(pool, text, weight, is_overflow) for text, weight in given.items()]
    return [_target(pool, text, 1, is_overflow) for text in (given if isinstance(given, list) else [given])]


def _target(pool: str, text: object, weight: object, is_overflow: bool) -> Target:
    if not (match := isinstance(text, str) and _TARGET.fullmatch(text.strip())):
        raise ValueError(f'given targets such as "partition@cluster" (pool {pool} has {excerpt(repr(text))})')
    if isinstance(weight, bool) or not isinstance(weight, int | float) or not 0 < weight <= 1e9:
        raise ValueError(f"given weights above 0 (pool {pool}, target {match[0]})")
    return Target(match[1], (match[2] or "").lower(), weight, is_overflow)
