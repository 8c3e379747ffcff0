"""Reads the SQLite file that `blahp-py serve` keeps current, without SQLAlchemy, which takes long to import."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from blahp_py.archive.location import configured_file, this_gateway
from blahp_py.archive.revision import REVISION

MAX_AGE_SECONDS = 10

Select = Callable[[str, Sequence[Any]], Sequence[Sequence[Any]]]
"""From SQL that both databases take, with a ? for each value, to all of its rows."""


class Readable(Protocol):
    def selecting(self) -> contextlib.AbstractContextManager[Select]: ...


class KeptFile:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def selecting(self) -> contextlib.AbstractContextManager[Select]:
        return contextlib.nullcontext(self._select)

    def is_current(self) -> bool:
        """And free of faults."""
        gateway = this_gateway()
        return (
            self._select("SELECT version_num FROM alembic_version", []) == [(REVISION,)]
            and any(
                0 <= time.time() - current_at < MAX_AGE_SECONDS
                for (current_at,) in self._select("SELECT current_at FROM services WHERE gateway = ?", [gateway])
            )
            and not self._select("SELECT 1 FROM sources WHERE gateway = ? AND fault != ''", [gateway])
        )

    def _select(self, sql: str, values: Sequence[Any]) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()


@contextlib.contextmanager
def kept_file() -> Iterator[KeptFile | None]:
    """None if there is no such file, or anything is amiss. `Archive` then does the work, or says what is wrong."""
    with contextlib.ExitStack() as stack:
        kept = None
        with contextlib.suppress(sqlite3.Error):
            if path := configured_file():
                connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
                file = KeptFile(stack.enter_context(contextlib.closing(connection)))
                kept = file if file.is_current() else None
        with contextlib.suppress(sqlite3.Error):
            yield kept
