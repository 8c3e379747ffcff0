"""Looks into an attempt's folder for a status request, which cannot wait for a file system that hangs."""

import asyncio

from blahp_py.concurrency.errands import Errands
from blahp_py.gateway.files import folder
from blahp_py.job.attempt import Attempt
from blahp_py.job.evidence import Phase

PATIENCE = 1
MAX_UNDER_WAY = 200


class Looker:
    def __init__(self) -> None:
        self._errands = Errands("look", MAX_UNDER_WAY)
        self._under_way: set[Attempt] = set()

    async def phase(self, attempt: Attempt) -> Phase | None:
        """None if the folder does not answer. A look that hangs is not repeated."""
        if attempt in self._under_way or len(self._under_way) >= MAX_UNDER_WAY:
            return None
        self._under_way.add(attempt)
        try:
            async with asyncio.timeout(PATIENCE):
                return await self._errands.run(self._look, attempt)
        except OSError:
            return None

    def _look(self, attempt: Attempt) -> Phase:
        try:
            return folder.phase(folder.placement_of(attempt))
        finally:
            self._under_way.discard(attempt)
