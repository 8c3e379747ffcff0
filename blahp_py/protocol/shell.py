"""blahp-py-gahp: the one place that reads standard input and writes standard output."""

import asyncio
import logging
import os
import selectors
import signal
import sys
from typing import NoReturn

from blahp_py.errors import GatewayError
from blahp_py.gateway.gateway import Gateway
from blahp_py.gateway.journal import start_logging
from blahp_py.protocol.dispatch import carry_out
from blahp_py.protocol.session import Request, Session
from blahp_py.protocol.wire import Line, LineReader
from blahp_py.workers import spawn, wait_up_to

log = logging.getLogger(__name__)

USAGE = """\
blahp-py-gahp speaks HTCondor's batch GAHP protocol on standard input and output, and drives Slurm.
The gridmanager starts it: set SLURM_GAHP or BATCH_GAHP to its path in HTCondor's configuration."""
STDIN, STDOUT, STDERR = 0, 1, 2
FINISH_SECONDS = 2


class Shell:
    def __init__(self, output: int) -> None:
        self._output = output
        self._session = Session()
        self._gateway = Gateway()
        self._requests: set[asyncio.Task[None]] = set()
        self._readable = asyncio.Event()
        self._is_over = False
        self._held_back: bytearray | None = None

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            loop.add_signal_handler(number, self._end)
        self._write(self._session.banner())
        reader = LineReader()
        while chunk := await self._read():
            for line in reader.feed(chunk):
                if not self._is_over:
                    await self._answer(line)
        self._end()
        await wait_up_to(FINISH_SECONDS, *self._requests)
        await self._gateway.stop()

    def _end(self) -> None:
        self._is_over = True
        self._readable.set()
        self._gateway.note_departure()

    async def _read(self) -> bytes:
        loop = asyncio.get_running_loop()
        if not self._is_over:
            self._readable.clear()
            loop.add_reader(STDIN, self._readable.set)
            await self._readable.wait()
            loop.remove_reader(STDIN)
        try:
            return b"" if self._is_over else os.read(STDIN, 1 << 16)
        except OSError:
            return b""

    async def _answer(self, line: Line) -> None:
        reply = self._session.receive(line)
        if reply.submitted:
            # Results that arrive meanwhile must not be announced ahead of this reply.
            self._held_back = bytearray()
            await spawn(self._gateway.note_delivery(reply.submitted))  # a failure there is only logged
            reply.output, self._held_back = reply.output + self._held_back, None
        self._write(reply.output)
        if reply.request:
            task = spawn(self._carry_out(reply.request))
            self._requests.add(task)
            task.add_done_callback(self._requests.discard)
        if reply.quit:
            self._end()

    async def _carry_out(self, request: Request) -> None:
        try:
            fields = await carry_out(self._gateway, request)
        except GatewayError as error:
            self._write(self._session.fail(request, str(error)))
        except Exception as error:
            log.exception("%s failed", request.command)
            self._write(self._session.fail(request, f"A fault in blahp-py: {error!r}. Tell the site's admin."))
        else:
            self._write(self._session.succeed(request, *fields))

    def _write(self, data: bytes) -> None:
        if self._held_back is not None:
            self._held_back += data
            return
        try:
            while data and not self._is_over:
                data = data[os.write(self._output, data) :]
        except OSError:
            self._end()


def main() -> NoReturn:
    if {"-h", "--help"} & set(sys.argv[1:]):
        print(USAGE)
        sys.exit(0)
    # Stray text would abort the gridmanager, so whatever else prints in this process prints to standard error.
    output = os.dup(STDOUT)
    os.dup2(STDERR, STDOUT)
    os.set_blocking(output, True)
    os.chdir("/")
    start_logging()
    # Unlike epoll, poll accepts a plain file as standard input.
    asyncio.SelectorEventLoop(selectors.PollSelector()).run_until_complete(_serve(output))
    # A thread that hangs on a file system would keep a normal exit waiting.
    os._exit(0)


async def _serve(output: int) -> None:
    await Shell(output).run()
