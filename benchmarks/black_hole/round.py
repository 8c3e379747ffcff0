"""One GAHP's round. It runs inside a site, and prints its counts as JSON."""

import json
import os
import statistics
import sys
import time
from datetime import datetime
from pathlib import Path

from benchmarks.speed.instruments import GAHPS, stream
from tests.support import ads, site, slurm
from tests.support.gridmanager import Gahp, ad_text

BLACK_HOLE = "n2"
JOB_SECONDS = 10
LOST, SUCCEEDED = Path("/home/pilot/lost"), Path("/home/pilot/succeeded")
PAYLOAD = f"""
if [[ $SLURMD_NODENAME == {BLACK_HOLE} ]]; then echo $EPOCHSECONDS >>{LOST}; exit 1; fi
sleep {JOB_SECONDS}; echo $EPOCHSECONDS >>{SUCCEEDED}
"""


def requests(count):
    first = ads.job_ad(PAYLOAD, Out="/dev/null", Err="/dev/null")
    for number in range(count):
        yield "BLAH_JOB_SUBMIT", ad_text(first | {"JobDirectory": ads.job_directory(1000 + number)})


def times_in(path):
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def first_block_at():
    history = json.loads(site.run("blahp-py", "nodes", "history", "--json").stdout)
    return datetime.fromisoformat(history[-1]["at"]).timestamp() if history else None


def play(program, count):
    """The whole queue waits in Slurm before the nodes come free, and nobody asks the GAHP for a status."""
    loads = []
    site.run("scontrol", "update", "PartitionName=backfill", "State=DOWN")
    with Gahp(program) as gahp:
        stream(gahp, requests(count))
        site.run("scontrol", "update", "PartitionName=backfill", "State=UP")
        while slurm.jobs(",".join(slurm.LIVE_STATES)):
            loads.append(os.getloadavg()[0])
            time.sleep(5)
    lost, succeeded = times_in(LOST), times_in(SUCCEEDED)
    assert len(lost) + len(succeeded) == count, f"of {count} jobs, {len(lost)} failed and {len(succeeded)} succeeded"
    return {
        "lost": len(lost),
        "succeeded": len(succeeded),
        "to_block": (at := first_block_at()) and at - min(lost),
        "to_last_loss": max(lost) - min(lost),
        "load": statistics.fmean(loads),
    }


if __name__ == "__main__":
    print(json.dumps(play(GAHPS[sys.argv[1]], int(sys.argv[2]))))
