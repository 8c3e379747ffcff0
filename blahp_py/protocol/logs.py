"""Where the GAHP's warnings and errors go. Neither place may ever make it wait."""

import contextlib
import logging
import os
import queue
import stat
import sys
import syslog
import threading

from blahp_py.host.account import has_user_name, user_name
from blahp_py.text import printable


class _SyslogHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        # syslog() waits while the daemon does not read. The thread is started now, because later none may be had.
        threading.Thread(target=self._write_lines, name="syslog", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.put(f"{user_name() if has_user_name() else os.getuid()}: {printable(self.format(record))}")

    def _write_lines(self) -> None:
        while True:
            syslog.syslog(syslog.LOG_WARNING, self._lines.get())


def start_logging() -> None:
    """To syslog as well, because the gridmanager keeps our standard error only at D_FULLDEBUG."""
    syslog.openlog("blahp-py", syslog.LOG_PID, syslog.LOG_DAEMON)
    logging.raiseExceptions = False
    logging.basicConfig(format="%(levelname)s %(message)s", handlers=[logging.StreamHandler(), _SyslogHandler()])
    with contextlib.suppress(OSError):
        if stat.S_ISFIFO(os.fstat(sys.stderr.fileno()).st_mode):
            os.set_blocking(sys.stderr.fileno(), False)  # better to lose a line than to wait for a reader
