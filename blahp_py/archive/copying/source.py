"""What all sources have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

Position = dict[str, Any]
"""How far a source has been copied. It is stored as JSON, in the transaction that stores the rows."""


class SourceFault(Exception):
    """A source cannot be read. The others go on."""


class Scope(NamedTuple):
    gateway: str
    horizon: float
    """What ended before this is past its retention."""


@dataclass(frozen=True)
class Page:
    position: Position
    store: Callable[[sa.Connection], None] = lambda _: None
    done: float = 1
    """The share of the source that lies before `position`."""
    fault: str = ""
    can_wait: bool = False
    """What is left only confirms what the archive has."""


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def read(self, position: Position, scope: Scope) -> Page | None:
        """A bounded piece of what comes after `position`, or None if nothing does. Touches no archive."""
