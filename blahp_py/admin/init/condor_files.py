"""The kit's condor/ folder: the shipped files, with the site's values in 80-backfill-site.conf."""

import re
import shutil
import sys
from pathlib import Path

from blahp_py.admin.common.cluster import Cluster, route_limits
from blahp_py.admin.common.htcondor import HTCondor
from blahp_py.admin.common.route_settings import mistakes
from blahp_py.errors import BadRequest
from blahp_py.host.shipped import shipped_folder
from blahp_py.text import excerpt

SITE_FILE = "80-backfill-site.conf"
MOST_PILOTS = 10_000
_MACRO = re.compile(r"^(\w+) =((?:.*\\\n)*.*)", re.MULTILINE)


def condor_files(settings: dict[str, str], starts_router: bool) -> dict[str, str]:
    files = _shipped()
    text = _MACRO.sub(lambda old: f"{old[1]} = {settings[old[1]]}" if old[1] in settings else old[0], files[SITE_FILE])
    text = _without_long_flavours(text)
    if starts_router:
        text += "\nDAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER\n"
    return files | {SITE_FILE: text}


def chosen_settings(assignments: list[str]) -> dict[str, str]:
    """Those of --set."""
    known = dict(_MACRO.findall(_shipped()[SITE_FILE]))
    chosen = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        name = name.upper()
        if not equals or name not in known or not value.isprintable() or value.endswith("\\"):
            raise BadRequest(f"--set takes NAME=VALUE for a macro of {SITE_FILE}, not {excerpt(assignment)}.")
        if name == "BACKFILL_PARTITION":
            raise BadRequest("Name the partition with --partition, which Slurm's files follow too.")
        for problem, fix in mistakes(name, value):
            raise BadRequest(f"{problem} {fix}")
        chosen[name] = value
    return chosen


def fitted_settings(cluster: Cluster, partition: str) -> dict[str, str]:
    """The limits of the partition if it exists, and else of all nodes, over which it will lie."""
    nodes = [node for node in cluster.nodes if node.partition == partition] or cluster.nodes
    limits = route_limits(nodes, cluster.partitions.get(partition, {}))
    limits["BACKFILL_MAX_JOBS"] = min(MOST_PILOTS, cluster.pilots_share)
    return {name: str(limit) for name, limit in limits.items()}


def lacks_job_router(condor: HTCondor) -> bool:
    """Also if only an earlier copy of our file starts it, which the new one will replace."""
    daemons = condor.knob("DAEMON_LIST", "MASTER")
    return not daemons.lists("JOB_ROUTER") or SITE_FILE in daemons.place


def installed_gahp() -> str:
    """The one that was installed with this command."""
    beside = Path(sys.argv[0]).absolute().with_name("blahp-py-gahp")
    return str(beside) if beside.exists() else shutil.which(beside.name) or f"/usr/local/bin/{beside.name}"


def _shipped() -> dict[str, str]:
    paths = sorted(shipped_folder("job_router").glob("condor/*.conf"))
    return {path.name: path.read_text(encoding="utf-8") for path in paths}


def _without_long_flavours(text: str) -> str:
    """No job could use a flavour that is longer than the partition allows."""
    limit = int(re.findall(r"^BACKFILL_MAX_MINUTES = (\d+)", text, re.MULTILINE)[0])
    return re.sub(r" \\\n +'[^']+' *= \{ *(\d+),.*?;", lambda entry: entry[0] if int(entry[1]) <= limit else "", text)
