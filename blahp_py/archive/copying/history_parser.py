"""Turns a piece of the history into rows. That is half of an import's work, so a child process does it."""

import marshal
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from blahp_py.archive import ads
from blahp_py.memory_file import memory_file

BANNER = re.compile(rb"\n\*\*\* .*\n")
WORTH_A_PROCESS = 1 << 20
_PACKAGES = Path(__file__).parents[3]


def rows_in(records: bytes, gateway: str, horizon: float) -> list[tuple[Any, ...]]:
    """For `condor_jobs`. Each record ends with its banner."""
    if len(records) < WORTH_A_PROCESS:
        return _parse(records, gateway, horizon)
    with memory_file() as given, memory_file() as printed:
        given.write(records)
        given.seek(0)
        command = [sys.executable, "-S", "-P", "-m", __name__, gateway, repr(horizon)]
        environment = {**os.environ, "PYTHONPATH": str(_PACKAGES)}
        if subprocess.run(command, stdin=given, stdout=printed, env=environment, start_new_session=True).returncode:
            raise ChildProcessError("the process that parses it has died")
        printed.seek(0)
        return list(marshal.loads(printed.read()))


def _parse(records: bytes, gateway: str, horizon: float) -> list[tuple[Any, ...]]:
    jobs = filter(None, (ads.condor_job(gateway, "history", record) for record in BANNER.split(records)[:-1]))
    kept = {(job.condor_id, job.queued_at): job for job in jobs if (job.completed_at or job.queued_at) >= horizon}
    return list(map(tuple, kept.values()))


if __name__ == "__main__":
    sys.stdout.buffer.write(marshal.dumps(_parse(sys.stdin.buffer.read(), sys.argv[1], float(sys.argv[2]))))
