"""A site for tests that run outside it, where the browser is. It has no network, so all goes through a folder."""

import contextlib
import json
import socket
import subprocess
import threading
import traceback
from multiprocessing.connection import Client, Listener
from pathlib import Path

from tests.support import site

CHECKOUT = Path(__file__).parents[2]
INSIDE = Path("/run/pytest")
PORTAL_PORT = 8618


class DistantSite:
    """`port` leads to the site's own port 8618."""

    def __init__(self, folder, *parts):
        self._folder, self._parts = folder, " ".join(parts)

    def __enter__(self):
        command = [CHECKOUT / "container/run", "--start", self._parts, "--bind", f"{self._folder}:{INSIDE}"]
        subprocess.run([*command, "--build-only"], check=True)
        self._process = subprocess.Popen([*command, "--", "python", "-m", __name__], stdin=subprocess.PIPE)
        try:
            site.wait(lambda: self._process.poll() is not None or (self._folder / "ready").exists(), "the site", 300)
            self._calls = Client(str(self._folder / "calls"))
        except BaseException:
            self._process.kill()
            raise
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        _start(_relay, self._listener, socket.AF_UNIX, str(self._folder / "web"))
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._calls.close()
        self._process.communicate(timeout=120)

    def call(self, function, *arguments, **options):
        """Runs a function of a module in the site, and returns its result as JSON would have it."""
        self._calls.send((function, arguments, options))
        result, failure = self._calls.recv()
        assert not failure, failure
        return json.loads(result)

    def sh(self, script):
        return self.call(site.sh, script)


def _start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _relay(listener, family, address):
    with contextlib.suppress(OSError):  # The listener is closed.
        while True:
            _start(_join, listener.accept()[0], family, address)


def _join(near, family, address):
    with near, socket.socket(family) as far, contextlib.suppress(OSError):
        far.connect(address)
        _start(_copy, near, far)
        _copy(far, near)


def _copy(source, destination):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            destination.sendall(data)
    with contextlib.suppress(OSError):
        destination.shutdown(socket.SHUT_WR)


def _answer_calls():
    web = socket.create_server(str(INSIDE / "web"), family=socket.AF_UNIX)
    _start(_relay, web, socket.AF_INET, ("127.0.0.1", PORTAL_PORT))
    with Listener(str(INSIDE / "calls")) as listener:
        (INSIDE / "ready").touch()
        with listener.accept() as calls, contextlib.suppress(EOFError):
            while True:
                function, arguments, options = calls.recv()
                try:
                    # The site has another Python, whose pickled paths an older one cannot read.
                    calls.send((json.dumps(function(*arguments, **options), default=str), ""))
                except Exception:
                    calls.send((None, traceback.format_exc()))


if __name__ == "__main__":
    _answer_calls()
