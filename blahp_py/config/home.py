"""Asks whether the user's home answers, without hanging with it. On NFS it can, while the jobs live elsewhere."""

import contextlib
import logging
import threading

from blahp_py.config.places import Places

log = logging.getLogger(__name__)

FIRST_PATIENCE = 10
"""An automounter takes a while, and there is no earlier reading to go on with."""
PATIENCE = 2


class Home:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._reader: threading.Thread | None = None
        self._is_readable = True
        self.has_been_read = False
        self.has_files = False
        """Of ours or blahpd's, when it was last read."""

    def answers(self) -> bool:
        """Blocks, within limits. A reading that hangs is neither repeated nor waited for again."""
        if self._places.home is None:
            return True
        if self._reader and self._reader.is_alive():
            return False
        self._reader = threading.Thread(target=self._read, name="home", daemon=True)
        try:
            self._reader.start()
        except RuntimeError:  # The user has as many threads as the host allows.
            self._read()
            return self._is_readable
        self._reader.join(PATIENCE if self.has_been_read else FIRST_PATIENCE)
        if self._reader.is_alive():
            log.warning("%s gives no answer, so changes to the settings in it wait", self._places.home)
            return False
        return self._is_readable

    def _read(self) -> None:
        try:
            files = self._places.files_in_home()
            for path in files:
                # A `stat` can be answered from the cache of a server that has gone.
                with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                    path.open("rb").close()
        except PermissionError:
            self._is_readable = True  # That is an answer, and loading reports it.
        except OSError:
            self._is_readable = False
        else:
            self._is_readable, self.has_been_read, self.has_files = True, True, bool(files)
