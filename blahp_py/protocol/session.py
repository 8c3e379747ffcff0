"""One conversation with a gridmanager, with no I/O: what to reply at once, what to carry out, what to announce."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from blahp_py.protocol.wire import MAX_LINE, Line, encode_line
from blahp_py.text import excerpt

# The gridmanager reads nothing from this but the first word. The number is that of the protocol, as in blahpd.
BANNER = ("$GahpVersion:", "1.8.0", "Mar", "31", "2008", "blahp-py (new_esc_format)", "$")
MAX_PENDING = 5000
MAX_PENDING_SIZE = 16 << 20
MAX_MESSAGE = 1000
"""HTCondor cuts a hold reason at 1,023 bytes."""
MAX_ID_OR_PREFIX = 100


class Shape(NamedTuple):
    arguments: tuple[str, ...]
    empty_result: tuple[str, ...] = ()
    """What follows the message in a failure, which has as many fields as a success."""


REQUESTS = {
    "BLAH_PING": Shape(("batch system",)),
    "BLAH_JOB_SUBMIT": Shape(("ad",), ("NULL",)),
    "BLAH_JOB_STATUS": Shape(("job id",), ("0", "NULL")),
    "BLAH_JOB_CANCEL": Shape(("job id",)),
    "BLAH_JOB_HOLD": Shape(("job id",)),
    "BLAH_JOB_RESUME": Shape(("job id",)),
    "BLAH_JOB_REFRESH_PROXY": Shape(("job id", "path")),
}
COMMANDS = sorted(
    [*REQUESTS, "ASYNC_MODE_OFF", "ASYNC_MODE_ON", "COMMANDS", "QUIT", "RESPONSE_PREFIX", "RESULTS", "VERSION"]
)


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    command: str
    arguments: tuple[str, ...]

    @property
    def size(self) -> int:
        return sum(map(len, self.arguments))


@dataclass(slots=True)
class Reply:
    output: bytes = b""
    request: Request | None = None
    """To be carried out, and then given to `succeed` or `fail`."""
    submitted: list[str] = field(default_factory=list)
    """The ids of the new jobs that `output` tells the gridmanager of."""
    quit: bool = False


class Session:
    def __init__(self) -> None:
        self._prefix = b""
        self._announces = False
        self._announced = False
        self._running = 0
        self._running_size = 0
        self._results: list[bytes] = []
        self._submitted: list[str] = []
        self._commands: dict[str, Callable[[list[str]], Reply]] = {
            "ASYNC_MODE_OFF": lambda _: self._set_async_mode(False),
            "ASYNC_MODE_ON": lambda _: self._set_async_mode(True),
            "COMMANDS": lambda _: Reply(self._line("S", *COMMANDS)),
            "QUIT": lambda _: Reply(self._line("S"), quit=True),
            "RESPONSE_PREFIX": self._set_prefix,
            "RESULTS": self._hand_over_results,
            "VERSION": lambda _: Reply(self._line("S", *BANNER)),
        }

    def banner(self) -> bytes:
        return self._line(*BANNER)

    def receive(self, line: Line) -> Reply:
        if not line.words:
            return Reply()
        command, arguments = line.words[0].upper(), line.words[1:]
        if command in self._commands:
            return self._commands[command](arguments)
        if command in REQUESTS and arguments and len(arguments[0]) <= MAX_ID_OR_PREFIX:
            return self._accept(Request(arguments[0], command, tuple(arguments[1:])), line.is_too_long)
        # With no request id there can be no result to fail in. No gridmanager sends such a line.
        return Reply(self._line("E", "Unknown command, or no request id"))

    def succeed(self, request: Request, *fields: str) -> bytes:
        """Queues the result, and returns its announcement if one is due."""
        if request.command == "BLAH_JOB_SUBMIT":
            self._submitted.append(fields[0])
        return self._finish(request, "0", "No error", *fields)

    def fail(self, request: Request, message: str) -> bytes:
        return self._finish(request, "1", excerpt(message, MAX_MESSAGE), *REQUESTS[request.command].empty_result)

    def _accept(self, request: Request, is_too_long: bool) -> Reply:
        too_many = self._running + len(self._results) >= MAX_PENDING
        if too_many or self._running_size + request.size > MAX_PENDING_SIZE:
            # The one refusal that the gridmanager survives: it sends the request again later.
            return Reply(self._line("F", "Threads limit reached"))
        self._running += 1
        self._running_size += request.size
        if fault := _fault_in(request, is_too_long):
            return Reply(self._line("S") + self.fail(request, fault))
        return Reply(self._line("S"), request)

    def _finish(self, request: Request, *fields: str) -> bytes:
        self._running -= 1
        self._running_size -= request.size
        self._results.append(encode_line([request.id, *fields]))
        return self._announcement()

    def _announcement(self) -> bytes:
        if self._announced or not (self._announces and self._results):
            return b""
        self._announced = True
        return self._line("R")

    def _hand_over_results(self, _arguments: list[str]) -> Reply:
        output = self._line("S", str(len(self._results))) + b"".join(self._prefix + line for line in self._results)
        reply = Reply(output, submitted=self._submitted)
        self._results, self._submitted, self._announced = [], [], False
        return reply

    def _set_async_mode(self, on: bool) -> Reply:
        self._announces, self._announced = on, False
        return Reply(self._line("S") + self._announcement())

    def _set_prefix(self, arguments: list[str]) -> Reply:
        if len(arguments) != 1 or len(arguments[0]) > MAX_ID_OR_PREFIX or not arguments[0].isprintable():
            return Reply(self._line("E", "RESPONSE_PREFIX takes one short word"))
        reply = Reply(self._line("S"))
        self._prefix = arguments[0].encode()
        return reply

    def _line(self, *words: str) -> bytes:
        return self._prefix + encode_line(words)


def _fault_in(request: Request, is_too_long: bool) -> str:
    expected = REQUESTS[request.command].arguments
    if is_too_long:
        return f"The request is too long: the limit is {MAX_LINE >> 20} MiB. Move data into input files."
    if len(request.arguments) != len(expected):
        return f"{request.command} takes: request id, {', '.join(expected)}."
    return ""
