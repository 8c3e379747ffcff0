"""Calls from the web process to the service's own, which has the archive and root's rights.

Each call has a socket of its own, so none waits for another. What goes up is JSON, and is checked against the method's
annotations, since the web process is not trusted. What comes down is pickled.
"""

import dataclasses
import inspect
import json
import logging
import socket
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, cast

from pydantic import validate_call
from pydantic_core import to_json

from blahp_py.errors import GatewayError
from blahp_py.portal.backend import Backend
from blahp_py.portal.refusals import Fault

log = logging.getLogger(__name__)

MAX_CALL_BYTES = 1 << 20


def remote_backend(channel: socket.socket) -> Backend:
    """Its methods take their arguments by position."""
    return cast(Backend, _Remote(channel, []))


class _Remote:
    def __init__(self, channel: socket.socket, names: list[str]) -> None:
        self._channel, self._names = channel, names

    def __getattr__(self, name: str) -> "_Remote":
        return _Remote(self._channel, [*self._names, name])

    def __call__(self, *arguments: object) -> Any:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._channel, [b"."], [theirs.fileno()])
        with Connection(ours.detach()) as call:
            call.send_bytes(to_json([".".join(self._names), arguments]))
            answer = call.recv()
        if isinstance(answer, GatewayError):
            raise answer
        return answer


def answer_calls(channel: socket.socket, backend: Backend) -> None:
    """Until the web process has ended."""
    methods = {
        f"{part.name}.{name}": validate_call(method)
        for part in dataclasses.fields(backend)
        for name, method in inspect.getmembers(getattr(backend, part.name), inspect.ismethod)
        if not name.startswith("_")
    }
    while True:
        message, descriptors, *_ = socket.recv_fds(channel, 1, 1)
        if not message:
            return
        for descriptor in descriptors:
            call: Connection = Connection(descriptor)
            try:
                threading.Thread(target=_answer, args=(call, methods), daemon=True).start()
            except RuntimeError as error:  # No thread can start just now. The caller sees its socket close.
                log.error("a request is dropped: %s", error)
                call.close()


def _answer(call: Connection, methods: dict[str, Callable[..., object]]) -> None:
    with call:
        try:
            name, arguments = json.loads(call.recv_bytes(MAX_CALL_BYTES))
            answer = methods[name](*arguments)
        except GatewayError as error:
            answer = error
        except Exception:  # A fault of ours must cost no more than this request.
            log.exception("a request has failed")
            answer = Fault()
        call.send(answer)
