"""The gridmanager's side of the protocol, one request at a time."""

import contextlib
import itertools
import os
import pwd
import select
import subprocess
import time
from typing import Self

from blahp_py.admin.common.htcondor import HTCondor
from blahp_py.admin.common.tools import as_user
from blahp_py.errors import GatewayError
from blahp_py.protocol.wire import Line, LineReader, encode_line

REPLY_SECONDS = 20
RESULT_SECONDS = 300


class Refusal(GatewayError):
    """The GAHP's result is a failure."""


class Silence(GatewayError):
    """The GAHP has ended, or does not answer."""


class GahpClient:
    def __init__(self, program: str, user: str, condor: HTCondor) -> None:
        kept = {name: text for name, text in condor.environment.items() if name in ("PATH", "CONDOR_CONFIG")}
        # In a session of its own, it outlives Ctrl-C for long enough to cancel the job.
        self._process = subprocess.Popen(
            [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0, cwd="/",
            env=kept | {"HOME": pwd.getpwnam(user).pw_dir}, start_new_session=True, **as_user(user),
        )  # fmt: skip
        self._reader = LineReader()
        self._lines: list[Line] = []
        self._ids = itertools.count(1)

    def __enter__(self) -> Self:
        try:
            self._read()  # the banner
        except Silence:
            self._process.kill()
            raise
        return self

    def __exit__(self, *_error: object) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=REPLY_SECONDS)
        self._process.kill()

    def request(self, command: str, argument: str) -> list[str]:
        """The result's fields after its code and message."""
        request_id, deadline = str(next(self._ids)), time.monotonic() + RESULT_SECONDS
        self._ask(command, request_id, argument)
        while time.monotonic() < deadline:
            for answered, code, message, *fields in [self._read() for _ in range(int(self._ask("RESULTS")[1]))]:
                if answered == request_id:
                    if code != "0":
                        raise Refusal(message)
                    return fields
            time.sleep(0.1)
        raise GatewayError(f"The GAHP gave no result for {command} in {RESULT_SECONDS} s.")

    def _ask(self, *words: str) -> list[str]:
        assert self._process.stdin
        self._process.stdin.write(encode_line(words))
        if (reply := self._read())[:1] != ["S"]:
            raise GatewayError(f"The GAHP answered {words[0]} with: {' '.join(reply)}")
        return reply

    def _read(self) -> list[str]:
        output = self._process.stdout
        assert output
        while not self._lines:
            is_ready = select.select([output], [], [], REPLY_SECONDS)[0]
            if not (is_ready and (chunk := os.read(output.fileno(), 1 << 16))):
                raise Silence("The GAHP ended, or stopped answering.")
            self._lines += self._reader.feed(chunk)
        return self._lines.pop(0).words
