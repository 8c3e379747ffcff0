"""The service's life: its sockets, its threads and its signals."""

import ipaddress
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from blahp_py.archive.database import Archive
from blahp_py.errors import GatewayError
from blahp_py.portal.application import monitoring_application, portal_application
from blahp_py.portal.metrics import Metrics
from blahp_py.portal.sync_loop import SyncLoop
from blahp_py.portal.waiting import Waiting, WaitingLoop
from blahp_py.text import excerpt

log = logging.getLogger(__name__)

STOP_SECONDS = 5
# condor_master sends SIGQUIT for a fast shutdown.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)


def serve(
    archive: Archive, address: str, metrics_address: str | None, waiting_jobs: Callable[[], list[Waiting]]
) -> None:
    """Until a signal asks it to stop."""
    signals = _catch_signals()
    sync_loop = SyncLoop(archive)
    waiting_loop = WaitingLoop(waiting_jobs, sync_loop)
    servers = _web_servers(archive, sync_loop, Metrics(archive, sync_loop, waiting_loop), address, metrics_address)
    parts: list[SyncLoop | WaitingLoop | _WebServer] = [*servers, sync_loop, waiting_loop]
    threads = [threading.Thread(target=part.run, daemon=True) for part in parts]
    for thread in threads:
        thread.start()
    log.info("stopping on %s", next(each for each in signals if each in STOP_SIGNALS).name)
    for part in parts:
        part.stop()
    _await_or_exit(threads)
    archive.close()


def _catch_signals() -> Iterator[signal.Signals]:
    """Through a pipe, because a signal that the kernel hands to another thread would not wake the main one."""
    caught, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    # SIGHUP is condor_reconfig's, which must not end the service.
    for number in *STOP_SIGNALS, signal.SIGHUP:
        signal.signal(number, lambda *_: None)
    return iter(lambda: signal.Signals(os.read(caught, 1)[0]), None)


def _await_or_exit(threads: list[threading.Thread]) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    if any(thread.is_alive() for thread in threads):
        # Python's own exit would wait for a read that hangs. Copying is in transactions, so nothing is lost.
        log.warning("leaving unfinished work to the next start")
        os._exit(0)


class _WebServer:
    def __init__(self, application: ASGIApp, listener: socket.socket) -> None:
        self._listener = listener
        config = uvicorn.Config(
            application, log_config=None, access_log=False, server_header=False, proxy_headers=False,
            lifespan="off", ws="none", timeout_graceful_shutdown=STOP_SECONDS,
        )  # fmt: skip
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True


def _web_servers(
    archive: Archive, sync_loop: SyncLoop, metrics: Metrics, address: str, metrics_address: str | None
) -> list[_WebServer]:
    listener = _listen(address)
    is_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    servers = [_WebServer(portal_application(archive, sync_loop, metrics, is_loopback), listener)]
    if metrics_address is not None:
        servers.append(_WebServer(monitoring_application(sync_loop, metrics), second := _listen(metrics_address)))
        log.info("the metrics are also at %smetrics", _url_of(second))
    log.info("the portal of %s is at %s", archive, _url_of(listener))
    if not is_loopback:
        log.warning("the portal has no login: whoever reaches that address sees every user's jobs")
    return servers


def _listen(address: str) -> socket.socket:
    host, port = _host_and_port(address)
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(place, family=family)
    except (OSError, UnicodeError) as error:
        raise GatewayError(f"cannot listen on {excerpt(address)}: {getattr(error, 'strerror', error)}") from None


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit("//" + (address if ":" in address else f":{address}").strip())
        if parts.port is not None and not parts.path:
            return parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        pass
    raise GatewayError(f"'{excerpt(address)}' is no address. Write it like 8618, 0.0.0.0:8618 or [::1]:8618.")


def _url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
