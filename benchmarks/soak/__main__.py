"""Soaks one GAHP, and exits 1 if blahp-py has offended. `make soak` runs this in a new site for each."""

import argparse
import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

from benchmarks.soak import stage
from benchmarks.soak.counting import offences
from benchmarks.soak.run import soak
from benchmarks.soak.summary import summary
from tests.support import site

GAHPS = {"blahp-py": site.GAHP, "blahpd": site.STOCK_GAHP}
LOGS = ("condor/GridmanagerLog*", "slurm/slurmctld.log", "syslog")

parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
parser.add_argument("gahp", choices=GAHPS)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--jobs", type=int, default=2000)
parser.add_argument("--repeats", type=int, default=3, help="how often each fault strikes")
options = parser.parse_args()
if os.environ.get("SITE_PARTS") != "":
    parser.error("it wrecks its host, so it runs only in a new site: container/run --start '' -- python -m ...")

results = stage.CHECKOUT / "build/soak" / f"{options.gahp}-{options.seed}"
shutil.rmtree(results, ignore_errors=True)
results.mkdir(parents=True)
try:
    jobs = soak(GAHPS[options.gahp], options.seed, options.jobs, options.repeats)
finally:
    for log in (path for pattern in LOGS for path in Path("/var/log").glob(pattern)):
        shutil.copy(log, results)
found = offences(jobs)
(results / "offences.jsonl").write_text("".join(json.dumps(dataclasses.asdict(each)) + "\n" for each in found))
print(f"{options.gahp}, seed {options.seed}. All offences and the logs are in {results.relative_to(stage.CHECKOUT)}")
print(summary(jobs, found))
sys.exit(bool(found) and options.gahp == "blahp-py")
