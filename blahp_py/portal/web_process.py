"""The process that faces the network. It is forked before the archive is opened, and gives up root."""

import logging
import os
import pwd
import signal
import socket
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

import uvicorn
from starlette.types import ASGIApp

from blahp_py.portal.backend import Backend
from blahp_py.portal.channel import remote_backend

log = logging.getLogger(__name__)

USER = "nobody"
MAX_HEAD_BYTES = 1 << 20
"""Of a request. Its address can hold a long list of nodes."""
Applications = Callable[[Backend], dict[socket.socket, ASGIApp]]


def start_web_process(applications: Applications, ignored_signals: Iterable[int]) -> socket.socket:
    """Returns the channel on which it calls. Either process sees the other's end there. No thread may run yet."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        for number in ignored_signals:  # A terminal sends them to both processes.
            signal.signal(number, signal.SIG_IGN)
        _serve_and_exit(applications, theirs)
    theirs.close()
    return ours


def _serve_and_exit(applications: Applications, channel: socket.socket) -> NoReturn:
    try:
        _give_up_root()
        for listener, application in applications(remote_backend(channel)).items():
            threading.Thread(target=_web_server(application).run, args=([listener],), daemon=True).start()
        channel.recv(1)  # Nothing comes this way but the end.
    except ConnectionError:
        pass
    except Exception:
        log.exception("the web process has failed")
    finally:
        os._exit(0)


def _web_server(application: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        application, log_config=None, access_log=False, server_header=False, proxy_headers=False,
        lifespan="off", ws="none", http="h11", h11_max_incomplete_event_size=MAX_HEAD_BYTES,
    )  # fmt: skip
    return uvicorn.Server(config)


def _give_up_root() -> None:
    if os.geteuid():
        return
    account = pwd.getpwnam(USER)
    os.chdir("/")
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.seteuid(account.pw_uid)
    # Libraries and pages are loaded when they are first needed.
    modules = (os.__file__, uvicorn.__file__, __file__)
    unreadable = [path for path in modules if not os.access(path, os.R_OK, effective_ids=True)]
    os.seteuid(0)
    if unreadable:
        log.warning("the web process stays root, because %s cannot read %s", USER, Path(unreadable[0]).parent)
    else:
        os.setuid(account.pw_uid)
