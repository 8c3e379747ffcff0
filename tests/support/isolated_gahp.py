"""blahp-py-gahp with its ledger and the site's files in the folder given, apart from the developer's own.

Two job ids stand for bugs, which no input can cause: "raises" and "prints".
"""

import os
import sys
import syslog
from pathlib import Path

from blahp_py.config.places import Places
from blahp_py.gateway.gateway import Gateway
from blahp_py.ledger import location
from blahp_py.protocol import shell


def isolate(root):
    location.SITE_FOLDER = location.FALLBACK_FOLDER = root
    Places.of_this_user = lambda: Places((root,), (root / "blah.config",), ())
    syslog.syslog = lambda *_: None


def plant_bugs():
    cancel = Gateway.cancel

    async def faulty_cancel(gateway, job_id):
        if job_id == "raises":
            raise KeyError("two\nlines")
        if job_id == "prints":
            os.write(1, b"stray text\n")
        else:
            await cancel(gateway, job_id)

    Gateway.cancel = faulty_cancel


if __name__ == "__main__":
    isolate(Path(sys.argv.pop()))
    plant_bugs()
    shell.main()
