"""Two VOs at 75 and 25 flood the site. What each gets, whether a share is lent, and how soon a newcomer is routed.

It runs inside the site, with the timers that we ship for HTCondor. Slurm recomputes fair-share once a minute at best.
"""

import argparse
import json
import time

from tests.support import condor, credentials, routes, site, slurm
from tests.support.groups import FAIR_SHARE, flood, shares

VOS = ("atlas", "cms")
CORES = 32
PILOT_SECONDS = 15
POLL_SECONDS = 2


def send(vo: str, count: int, *commands: str, seconds: int = PILOT_SECONDS) -> str:
    return flood(condor.PLAIN, count, *commands, vo=vo, seconds=seconds)


def core_seconds(since: int, until: int) -> dict[str, int]:
    """By account, from Slurm's own books."""
    span = f"--starttime=uts{since} --endtime=uts{until} --truncate"
    used = dict.fromkeys(VOS, 0)
    for line in site.sh(f"sacct -aXnP {span} --format=Account,CPUTimeRAW").splitlines():
        account, seconds = line.split("|")
        used[account] += int(seconds)
    return used


def used_in_the_next(seconds: int) -> dict[str, int]:
    since = int(time.time())
    time.sleep(seconds + 10)
    return core_seconds(since, since + seconds)


def newcomers_delay() -> list[float]:
    """With no groups. From the end of condor_submit to the routed copy, by the schedd's own log."""
    send("atlas", 5000, "+xcount = 8", seconds=3600)
    site.wait(lambda: len(slurm.jobs("PENDING")) == 100, "the idle cap to fill", 300)
    delays = []
    for pause in 0, 0.7, 1.4, 0.3, 1:
        time.sleep(pause)
        job, submitted = f"{send('cms', 1)}.0", time.monotonic()
        copy = f'RoutedFromJobId "{job}"'.encode()
        with (condor.PLAIN.spool / "job_queue.log").open("rb") as log:
            log.seek(-100_000, 2)
            seen = b""
            while copy not in (seen := seen + log.read()):
                assert time.monotonic() < submitted + 120, "the newcomer's pilot was not routed"
                time.sleep(0.05)
        delays.append(round(time.monotonic() - submitted, 1))
    return delays


def start_schedd() -> None:
    routes.start_schedd("plain", *credentials.install(), "GRIDMANAGER_DEBUG =")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shares", description=__doc__)
    parser.add_argument("--minutes", type=int, default=10, help="how long both VOs flood")
    minutes = parser.parse_args().minutes
    site.run(routes.KIT / "slurm/fence.sh", 2500, "pilot")
    slurm.configure(*FAIR_SHARE, "AccountingStorageEnforce=associations,limits")
    start_schedd()
    print(
        f"Seconds until a pilot is routed past 5,000 of another VO, with polls of {POLL_SECONDS} s:", newcomers_delay()
    )

    start_schedd()
    for vo, share in ("atlas", 75), ("cms", 25):
        shares(condor.PLAIN, "set", vo, f"share={share}", f"members=vo:{vo}")
    began = int(time.time())
    clusters = {vo: send(vo, 10 * 60 * (minutes + 2) // PILOT_SECONDS, "+xcount = 4") for vo in VOS}
    used = used_in_the_next(60 * minutes)
    print(f"Of the core-hours in {minutes} minutes, atlas got {used['atlas'] / sum(used.values()):.1%}, by sacct.")
    print(f"Both together used {sum(used.values()) / (CORES * 60 * minutes):.1%} of the cores.")
    rows = json.loads(shares(condor.PLAIN, "--since", began, "--json").stdout)
    print("`blahp-py shares` says:", {row["group"]: row["got"] for row in rows})

    site.run("condor_rm", clusters["atlas"])
    time.sleep(PILOT_SECONDS)
    print(f"With no pilot of atlas, cms used {used_in_the_next(60)['cms'] / (CORES * 60):.1%} of the cores.")


if __name__ == "__main__":
    main()
