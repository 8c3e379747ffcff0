"""Lasting connections that each carry one submission at a time. They save the start of an sbatch for every job."""

import asyncio
import re
import select
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from blahp_py.slurm import output
from blahp_py.slurm.description import Description
from blahp_py.slurm.interface import AnswerLost, Busy, QueueFull, SlurmError
from blahp_py.text import one_line

CHANNELS = 4
LIFETIME = 300
"""After so long all is opened anew, which takes up a changed slurm.conf and frees the memory of an idle GAHP."""
BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)
"""What reading an answer fails with."""


class Connection(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def has_hung_up(self) -> bool:
        """Between requests, only a connection that has been closed has something to read."""
        if self.writer.is_closing() or self.reader.at_eof():
            return True
        # The loop may not have seen it yet.
        poll = select.poll()
        poll.register(self.writer.get_extra_info("socket"), select.POLLIN)
        return bool(poll.poll(0))

    def close(self) -> None:
        self.writer.transport.abort()


class Channel(Protocol):
    async def submit(self, job: Description, deadline: float) -> str:
        """Returns the job's id. It connects when it is first used, and again after a failure."""

    def close(self) -> None: ...


class ChannelPool:
    """Channels of one kind, opened as they are needed."""

    def __init__(self, new_channel: Callable[[], Channel]) -> None:
        self.is_retired = False
        self._new_channel: Callable[[], Channel] | None = new_channel
        self._idle: list[Channel] = []
        asyncio.get_running_loop().call_later(LIFETIME, self.retire)

    async def submit(self, job: Description, deadline: float) -> str:
        assert self._new_channel, "a retired pool takes no jobs"
        channel = self._idle.pop() if self._idle else self._new_channel()
        try:
            # A little later than the limits of the steps that run on threads, whose own messages say more.
            async with asyncio.timeout(seconds_until(deadline) + 2):
                return await channel.submit(job, deadline)
        except TimeoutError:
            channel.close()
            raise AnswerLost("the submission got no answer in time") from None
        except asyncio.CancelledError:
            channel.close()  # or the next job would get this one's answer
            raise
        finally:
            self._take_back(channel)

    def retire(self) -> None:
        """Submissions that are under way finish first."""
        self.is_retired, self._new_channel = True, None
        while self._idle:
            self._idle.pop().close()

    def _take_back(self, channel: Channel) -> None:
        if self.is_retired:
            channel.close()
        else:
            self._idle.append(channel)


def seconds_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.01)


def is_authentication_failure(said: str) -> bool:
    return bool(re.search("authentication|credential", said, re.IGNORECASE))


def library_failure(said: str) -> SlurmError:
    """Slurm's library gives only the last error, without the lines by which sbatch shows that it passes."""
    if "missing socket" in said:
        return AnswerLost(one_line(said))
    if "MaxJobCount" in said:
        return QueueFull(one_line(said))
    if is_authentication_failure(said) or re.search("(nodes|ports) are (busy|in use)", said):
        return Busy(one_line(said))
    return output.failure(said)
