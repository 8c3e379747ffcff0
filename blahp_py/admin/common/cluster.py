"""A Slurm cluster's configuration: what its controller runs with, and the lines of slurm.conf behind that."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from blahp_py.admin.common.tools import run_tool
from blahp_py.config.loading import Config
from blahp_py.errors import GatewayError
from blahp_py.slurm.environment import slurm_environment

MAX_INCLUDE_DEPTH = 10
_UNSET = ("(null)", "none", "n/a")


@dataclass(frozen=True)
class Node:
    name: str
    cores: int
    memory_mb: int
    gpus: int
    partition: str


@dataclass(frozen=True)
class Association:
    account: str
    user: str
    parent: str
    submit_limit: str


class Cluster:
    def __init__(self, config: Config, name: str = "") -> None:
        """With no name, the cluster that sbatch uses by default."""
        self._config = config
        self._name = name
        self._failures: dict[str, GatewayError] = {}
        self._selection = [f"--clusters={name}"] if name else []

    def setting(self, key: str) -> str:
        value = self._settings.get(key.lower(), "")
        return "" if value.lower() in _UNSET else value

    def flags(self, key: str) -> list[str]:
        return self.setting(key).lower().split(",")

    @property
    def has_accounting(self) -> bool:
        return self.setting("AccountingStorageType").endswith("slurmdbd")

    @cached_property
    def partitions(self) -> dict[str, dict[str, str]]:
        lines = self._run("scontrol", *self._selection, "--all", "--oneliner", "show", "partition")
        found = (dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines if line.startswith("PartitionName="))
        return {partition["PartitionName"]: partition for partition in found}

    @cached_property
    def nodes(self) -> list[Node]:
        """A node comes once for each of its partitions."""
        lines = self._run("sinfo", *self._selection, "--all", "--Node", "--noheader", "--format=%N|%c|%m|%G|%R")
        rows = (line.split("|") for line in lines if "|" in line)
        return [Node(name, int(cpus), int(memory), _gpus(gres), part) for name, cpus, memory, gres, part in rows]

    @cached_property
    def associations(self) -> list[Association]:
        lines = self._run(
            "sacctmgr", "--noheader", "--parsable2", "list", "associations",
            f"cluster={self.setting('ClusterName')}", "format=Account,User,ParentName,GrpSubmitJobs",
        )  # fmt: skip
        return [Association(*line.split("|")) for line in lines]

    def place(self, key: str) -> str:
        """The line that sets a cluster-wide key, or else the file to add it to."""
        pattern = rf"(?!\s*(Partition|Node)Name\s*=).*\b{key}\s*="
        return next((place for place, line in reversed(self._lines) if re.match(pattern, line, re.I)), self.file)

    def place_of_partition(self, name: str) -> str:
        pattern = rf'\s*(?i:PartitionName)\s*=\s*"?{re.escape(name)}"?(\s|$)'
        return next((place for place, line in self._lines if re.match(pattern, line)), self.file)

    @property
    def file(self) -> str:
        is_local = self._name.lower() in ("", self._local_settings.get("clustername"))
        return self._local_settings.get("slurm_conf", "slurm.conf") if is_local else f"slurm.conf of {self._name}"

    @cached_property
    def _lines(self) -> list[tuple[str, str]]:
        return list(_lines_of(Path(self.file), MAX_INCLUDE_DEPTH))

    @cached_property
    def _settings(self) -> dict[str, str]:
        return self._show_config(*self._selection) if self._name else self._local_settings

    @cached_property
    def _local_settings(self) -> dict[str, str]:
        return self._show_config()

    def _show_config(self, *selection: str) -> dict[str, str]:
        pairs = (line.partition("=") for line in self._run("scontrol", *selection, "show", "config"))
        return {key.strip().lower(): value.strip() for key, _, value in pairs}

    def _run(self, name: str, *arguments: str) -> list[str]:
        program = os.path.join(self._config.settings.slurm_binpath, name)
        daemon = "slurmdbd" if name == "sacctmgr" else "slurmctld"
        # Slurm's commands take many seconds to give up, so a silent daemon is asked only once.
        if daemon not in self._failures:
            try:
                return run_tool(
                    program, *arguments, env=slurm_environment(self._config.environment)
                ).stdout.splitlines()
            except GatewayError as error:
                self._failures[daemon] = error
        raise self._failures[daemon]


def max_minutes(partition: dict[str, str]) -> int | None:
    limit = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):\d+", partition["MaxTime"])
    return int(limit[1] or 0) * 1440 + int(limit[2]) * 60 + int(limit[3]) if limit else None


def route_limits(nodes: list[Node], minutes: int | None) -> dict[str, int]:
    """By the route's setting, the most that these nodes can give one job."""
    sizes = zip(*((node.cores, node.memory_mb, node.gpus) for node in nodes), strict=True)
    names = ("BACKFILL_MAX_CORES", "BACKFILL_MAX_MEMORY", "BACKFILL_MAX_GPUS")
    return dict(zip(names, map(max, sizes), strict=False)) | ({"BACKFILL_MAX_MINUTES": minutes} if minutes else {})


def _gpus(gres: str) -> int:
    return sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)(?=$|[,(])", gres)))


def _lines_of(path: Path, depth: int) -> Iterator[tuple[str, str]]:
    """Each line's place and its text without the comment, with included files where they are included."""
    if not depth or not os.access(path, os.R_OK):
        return
    for number, text in enumerate(path.read_text(errors="replace").split("\n"), 1):
        line = text.partition("#")[0]
        if include := re.match(r"\s*include\s+(\S+)", line, re.I):
            for name in sorted(glob.glob(str(path.parent / include[1]))):
                yield from _lines_of(Path(name), depth - 1)
        else:
            yield f"{path}:{number}", line
