"""Sends each submission through the transport that the site has chosen. All else goes through Slurm's commands."""

import asyncio
import functools
import logging
import time
from collections.abc import Callable

from blahp_py.concurrency.threads import Threads
from blahp_py.config.loading import Config
from blahp_py.slurm.channels import CHANNELS, Channel, ChannelPool
from blahp_py.slurm.commands import Commands
from blahp_py.slurm.description import NeedsSbatch, describe
from blahp_py.slurm.environment import slurm_environment
from blahp_py.slurm.interface import BatchJob, Refused, Slurm
from blahp_py.slurm.pacing import Pacer, slot
from blahp_py.slurm.pyslurm import pyslurm_channels

log = logging.getLogger(__name__)


def open_slurm(current_config: Callable[[], Config]) -> Slurm:
    """Starts nothing yet. Each submission follows the configuration as it is then."""
    return _Transports(current_config)


class _Transports(Commands):
    def __init__(self, current_config: Callable[[], Config]) -> None:
        super().__init__(current_config)
        self._pacer = Pacer(CHANNELS)
        self._channel_slots = asyncio.Semaphore(CHANNELS)
        self._channel_workers = Threads("connect", 2 * CHANNELS)
        self._opened: tuple[Config, ChannelPool] | None = None
        self._inherited: tuple[Config, dict[str, str]] | None = None

    async def submit(self, job: BatchJob, seconds: float) -> tuple[str, str]:
        deadline = time.monotonic() + seconds
        if not (per_second := self._current_config().settings.max_submits_per_second):
            return await self._submit(job, deadline)
        async with self._pacer.turn(per_second, deadline):
            return await self._submit(job, deadline)

    async def _submit(self, job: BatchJob, deadline: float) -> tuple[str, str]:
        config = self._current_config()
        if config.settings.slurm_transport != "commands":
            try:
                return await self._through_channel(config, job, deadline), ""
            except NeedsSbatch as cause:
                _log_once(config.settings.slurm_transport, str(cause))
            except Refused as error:
                # Only sbatch says whether it is a submit limit, which passes, or a limit on the job's size.
                if "violates accounting/QOS policy" not in str(error):
                    raise
        return await super().submit(job, deadline - time.monotonic())

    async def _through_channel(self, config: Config, job: BatchJob, deadline: float) -> str:
        description = describe(job, self._environment(config))
        async with slot(self._channel_slots, deadline, "earlier submissions are still waiting for the controller"):
            return await self._pool(config).submit(description, deadline)

    def _environment(self, config: Config) -> dict[str, str]:
        if self._inherited is None or self._inherited[0] is not config:
            self._inherited = config, slurm_environment(config.environment)
        return self._inherited[1]

    def _pool(self, config: Config) -> ChannelPool:
        if self._opened:
            opened_with, pool = self._opened
            if opened_with is config and not pool.is_retired:
                return pool
            pool.retire()
        pool = ChannelPool(_channels(config, self._channel_workers))
        self._opened = config, pool
        return pool


def _channels(config: Config, workers: Threads) -> Callable[[], Channel]:
    if config.settings.slurm_transport == "pyslurm":
        return pyslurm_channels(config, workers)
    from blahp_py.slurm.rest import rest_channels  # Only a GAHP that needs h11 pays for its import.

    return rest_channels(config, workers)


@functools.lru_cache(maxsize=100)
def _log_once(transport: str, cause: str) -> None:
    log.warning("jobs with this go through sbatch, because %s cannot express it: %s", transport, cause)
