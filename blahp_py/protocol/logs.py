"""Where the GAHP's warnings and errors go. Neither place may ever make it wait."""

import contextlib
import logging
import os
import stat
import sys
import syslog
from concurrent.futures import ThreadPoolExecutor

from blahp_py.host.account import user_name
from blahp_py.text import printable


class _SyslogHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread = ThreadPoolExecutor(1, "syslog")  # syslog() waits while the daemon does not read

    def emit(self, record: logging.LogRecord) -> None:
        self._thread.submit(syslog.syslog, syslog.LOG_WARNING, f"{user_name()}: {printable(self.format(record))}")


def start_logging() -> None:
    """To syslog as well, because the gridmanager keeps our standard error only at D_FULLDEBUG."""
    syslog.openlog("blahp-py", syslog.LOG_PID, syslog.LOG_DAEMON)
    logging.raiseExceptions = False
    logging.basicConfig(format="%(levelname)s %(message)s", handlers=[logging.StreamHandler(), _SyslogHandler()])
    with contextlib.suppress(OSError):
        if stat.S_ISFIFO(os.fstat(sys.stderr.fileno()).st_mode):
            os.set_blocking(sys.stderr.fileno(), False)  # better to lose a line than to wait for a reader
