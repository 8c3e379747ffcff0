"""What a check reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

DATABASE = "Slurm's accounting database"
"""The place of a finding that no file holds."""


@dataclass(frozen=True)
class Finding:
    level: Literal["fault", "warning"]
    """A fault loses jobs or harms the cluster's owners. A warning is something that a site may choose."""
    problem: str
    place: str
    """`file:line`, or a file or folder alone where there is no line yet."""
    fix: str


Findings = Iterator[Finding]


def fault(problem: str, place: object, fix: str) -> Finding:
    return Finding("fault", problem, str(place), fix)


def warning(problem: str, place: object, fix: str) -> Finding:
    return Finding("warning", problem, str(place), fix)
