"""A slurmrestd of the GAHP's own, on a Unix socket. It runs as the user, so it needs no token and no set-up."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import weakref

from blahp_py.config.loading import Config
from blahp_py.slurm.environment import slurm_environment
from blahp_py.slurm.interface import Busy, Refused
from blahp_py.text import one_line

# The server must not outlive a GAHP that is killed, so a shell beside it waits for the end of the GAHP's pipe.
# It logs every request, so only the first lines, which say why it does not start, are kept.
_GUARDED = """
folder=$1; shift
{ read -r; kill -KILL $$; rm -rf "$folder"; } <&0 &>/dev/null &
exec "$@" "unix:$folder/socket" </dev/null &> >(dd bs=1 count=2000 status=none >"$folder/log"; exec cat >/dev/null)
"""


class OwnRestd:
    """The server ends when the last reference to this object goes."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._server: _Server | None = None

    def connect(self, deadline: float) -> socket.socket:
        """Blocks. Starts the server if it is not running."""
        with self._lock:
            if self._server is None or self._server.has_exited():
                self._server = _Server(self._config)
            return self._server.connect(deadline)


class _Server:
    def __init__(self, config: Config) -> None:
        environment = slurm_environment(config.environment)
        self._program = _find(config.settings.slurm_binpath, environment["PATH"])
        self._folder = tempfile.mkdtemp(prefix="blahp-py-slurmrestd-")
        command = [self._program, "-a", "rest_auth/local", "-s", "slurmctld"]
        self._process = subprocess.Popen(
            ["/bin/bash", "-pc", _GUARDED, "guard", self._folder, *command],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment, cwd="/",
        )  # fmt: skip
        weakref.finalize(self, _stop, self._process)

    def has_exited(self) -> bool:
        """It is not reaped here, so that its id is nobody else's when the guard uses it."""
        return bool(os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))

    def connect(self, deadline: float) -> socket.socket:
        while not self.has_exited():
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                return connect_unix(f"{self._folder}/socket", deadline)
            if time.monotonic() > deadline:
                raise Busy(f"{self._program} did not start in time: {self._log()}")
            time.sleep(0.01)
        time.sleep(0.2)  # for its last words
        raise Refused(f"{self._program} exited at its start: {self._log()}")

    def _log(self) -> str:
        with open(f"{self._folder}/log", errors="replace") as log:
            return one_line(log.read())


def connect_unix(path: str, deadline: float) -> socket.socket:
    with contextlib.ExitStack() as on_failure:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(max(deadline - time.monotonic(), 0.01))
        connection.connect(path)
        on_failure.pop_all()
    return connection


def _stop(process: "subprocess.Popen[bytes]") -> None:
    threading.Thread(target=process.communicate, daemon=True).start()


def _find(binpath: str, path: str) -> str:
    folders = [binpath, os.path.join(binpath, "../sbin")] if binpath else []
    if program := shutil.which("slurmrestd", path=os.pathsep.join([*folders, path, "/usr/sbin"])):
        return program
    raise Refused("slurmrestd is not installed. The site's admin must install it, or change slurm_transport")
