"""`blahp-py init`"""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from blahp_py.admin.common.cluster import Cluster, max_minutes, route_limits
from blahp_py.admin.common.htcondor import ConfigOption, HTCondor
from blahp_py.admin.common.output import print_table, warn
from blahp_py.config.loading import load_config
from blahp_py.config.places import Places
from blahp_py.errors import BadRequest, GatewayError
from blahp_py.host.shipped import shipped_folder

SITE_FILE = "condor/80-backfill-site.conf"
PARTITION_FILE = "slurm/backfill.conf"


def command(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    partition: Annotated[str, typer.Option(metavar="NAME", help="The pilots' partition.")] = "backfill",
    no_preemption: Annotated[
        bool, typer.Option("--no-preemption", help="Make pilots short and of low priority instead.")
    ] = False,
    staging_dir: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A folder that the nodes see, if they cannot see SPOOL.")
    ] = None,
    condor_config: ConfigOption = None,
) -> None:
    """Write this site's HTCondor and Slurm files, for review."""
    _check_arguments(folder, partition, staging_dir)
    condor, cluster = HTCondor(condor_config), Cluster(load_config(Places.of_this_user()))
    files = _kit(partition, preemption=not no_preemption)
    longest = re.search(r"^PartitionName=.* MaxTime=(\d+)", files[PARTITION_FILE], re.MULTILINE)
    settings = {"SLURM_GAHP": _gahp(), "BACKFILL_PARTITION": partition, **_limits(cluster, partition)}
    settings |= {"BACKFILL_MAX_MINUTES": longest[1]} if longest else {}
    files[SITE_FILE] = _without_long_flavours(_with_settings(files[SITE_FILE], settings))
    homes = {"condor": "/etc/condor/config.d", "slurm": "/etc/slurm", "blahp-py": "/etc/blahp-py/config.d"}
    try:
        homes["condor"] = condor.config_folder
        if _lacks_job_router(condor):
            files[SITE_FILE] += "\nDAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER\n"
    except GatewayError as error:
        warn(f"Check that DAEMON_LIST has JOB_ROUTER. {error}")
    if staging_dir:
        files["blahp-py/50-site.toml"] = f"staging_dir = {json.dumps(str(staging_dir), ensure_ascii=False)}\n"
    _write(folder, files)
    print_table(["wrote", "for"], [(folder / name, homes.get(name.partition("/")[0], "")) for name in files])


def _check_arguments(folder: Path, partition: str, staging_dir: Path | None) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise BadRequest(f"{folder} is not empty. Name a new folder, so that nothing is overwritten.")
    if not re.fullmatch(r"\w[\w.-]*", partition, re.ASCII):
        raise BadRequest(f"A partition's name is letters, digits and _ . -, not {partition}.")
    if staging_dir and not (staging_dir.is_absolute() and str(staging_dir).isprintable()):
        raise BadRequest(f"--staging-dir must be an absolute path, not {staging_dir}.")


def _kit(partition: str, preemption: bool) -> dict[str, str]:
    kit = shipped_folder("job_router")
    paths = {f"condor/{path.name}": path for path in sorted(kit.glob("condor/*.conf"))}
    paths[PARTITION_FILE] = kit / (PARTITION_FILE if preemption else "slurm/backfill-weighted.conf")
    paths |= {f"slurm/{path.name}": path for path in sorted(kit.glob("slurm/fence.*"))}
    paths |= {f"examples/{path.name}": path for path in sorted(shipped_folder("examples").iterdir())}
    files = {name: path.read_text(encoding="utf-8") for name, path in paths.items()}
    named = files[PARTITION_FILE].replace("PartitionName=backfill", f"PartitionName={partition}")
    return files | {PARTITION_FILE: named.replace("/backfill-weighted.conf", "/backfill.conf")}


def _lacks_job_router(condor: HTCondor) -> bool:
    """Also if only an earlier copy of our file starts it, which the new one will replace."""
    daemons = condor.knob("DAEMON_LIST", "MASTER")
    return not daemons.lists("JOB_ROUTER") or Path(SITE_FILE).name in daemons.place


def _gahp() -> str:
    """The one that was installed with this command."""
    beside = Path(sys.argv[0]).absolute().with_name("blahp-py-gahp")
    return str(beside) if beside.exists() else shutil.which(beside.name) or f"/usr/local/bin/{beside.name}"


def _limits(cluster: Cluster, partition: str) -> dict[str, int]:
    """Those of the partition if it exists, and else of all nodes, over which it will lie."""
    try:
        nodes = [node for node in cluster.nodes if node.partition == partition] or cluster.nodes
        longest = max_minutes(cluster.partitions[partition]) if partition in cluster.partitions else None
    except GatewayError as error:
        warn(f"Set the largest node's size in {SITE_FILE} yourself, because Slurm did not answer. {error}")
        return {}
    return route_limits(nodes, longest)


def _with_settings(text: str, settings: dict[str, object]) -> str:
    def line(old: re.Match[str]) -> str:
        return f"{old[1]} = {settings[old[1]]}" if old[1] in settings else old[0]

    return re.sub(r"^(\w+) =.*", line, text, flags=re.MULTILINE)


def _without_long_flavours(text: str) -> str:
    """No job could use a flavour that is longer than the partition allows."""
    limit = int(re.findall(r"^BACKFILL_MAX_MINUTES = (\d+)", text, re.MULTILINE)[0])
    return re.sub(r" \\\n +'[^']+' *= \{ *(\d+),.*?;", lambda entry: entry[0] if int(entry[1]) <= limit else "", text)


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        path.chmod(0o755 if text.startswith("#!") else 0o644)
