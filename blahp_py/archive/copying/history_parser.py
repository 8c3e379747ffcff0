"""Turns a piece of the history into rows of `condor_jobs`.

That is half of an import's work, so it is also a program: `-m history_parser GATEWAY HORIZON`. It is started for each
page, and so imports little.
"""

import marshal
import re
import sys
from typing import Any

from blahp_py.archive import ads

BANNER = re.compile(rb"\n\*\*\* .*\n")


def parse(records: bytes, gateway: str, horizon: float) -> list[tuple[Any, ...]]:
    """Each record ends with its banner."""
    jobs = filter(None, (ads.condor_job(gateway, "history", record) for record in BANNER.split(records)[:-1]))
    kept = {(job.condor_id, job.queued_at): job for job in jobs if (job.completed_at or job.queued_at) >= horizon}
    return list(map(tuple, kept.values()))


if __name__ == "__main__":
    sys.stdout.buffer.write(marshal.dumps(parse(sys.stdin.buffer.read(), sys.argv[1], float(sys.argv[2]))))
