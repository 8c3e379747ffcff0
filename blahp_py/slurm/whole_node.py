"""How a job asks for all of a node's memory.

`--mem=0` says that. But where MaxMemPerCPU or MaxMemPerNode allows less, Slurm refuses it or lets it wait for ever.
"""

import logging
import re
import time
from typing import NamedTuple

from blahp_py.config.loading import Config
from blahp_py.slurm.commands import execute
from blahp_py.slurm.interface import SlurmError

log = logging.getLogger(__name__)

KEPT_SECONDS = 600
REQUEST_SECONDS = 10
_LIMIT = re.compile(r"\bMaxMemPer(CPU|Node) *= *([1-9][0-9]*)")


class Node(NamedTuple):
    cpus: int
    memory_mb: int


class WholeNodeMemory:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._known: dict[tuple[str, str], tuple[float, dict[str, str]]] = {}

    def options(self, partition: str, cluster: str) -> dict[str, str]:
        """Blocks. Empty, which leaves it to Slurm's default, if Slurm has never said."""
        expires, options = self._known.get((partition, cluster), (0, {}))
        if time.monotonic() >= expires:
            try:
                options = self._ask(partition, cluster)
            except SlurmError as error:
                log.warning("the memory limits of the partition %r are unknown: %s", partition, error)
                return options
            self._known[partition, cluster] = time.monotonic() + KEPT_SECONDS, options
        return options

    def _ask(self, partition: str, cluster: str) -> dict[str, str]:
        def run(program: str, *arguments: str) -> list[str]:
            where = [f"--clusters={cluster}"] if cluster else []
            return execute(self._config, [program, *where, *arguments], "", REQUEST_SECONDS, list)

        cluster_limits = _LIMIT.findall("".join(run("scontrol", "show", "config")))
        partitions = _chosen(run("scontrol", "--all", "--oneliner", "show", "partition"), partition)
        limits = [limit for line in partitions.values() for limit in _LIMIT.findall(line) or cluster_limits]
        if not limits:
            return {"mem": "0"}
        sizes = run("sinfo", "--noheader", "--exact", f"--partition={','.join(partitions)}", "--format=%c %m")
        nodes = [Node(*map(int, size)) for size in re.findall(r"(?m)^([1-9][0-9]*) ([0-9]+)", "".join(sizes))]
        return within_limits([(unit, int(amount)) for unit, amount in limits], nodes)


def _chosen(lines: list[str], wanted: str) -> dict[str, str]:
    """By name, the lines of a job's partitions."""
    by_name = {line.split()[0].partition("=")[2]: line for line in lines if line.startswith("PartitionName=")}
    if wanted:
        return {name: line for name, line in by_name.items() if name in wanted.split(",")}
    return {name: line for name, line in by_name.items() if " Default=YES" in line}


def within_limits(limits: list[tuple[str, int]], nodes: list[Node]) -> dict[str, str]:
    """The most that each of the nodes can give. A limit is so many MiB for each "CPU" or "Node"."""

    def allowed(node: Node) -> int:
        return min(node.memory_mb, *(amount * node.cpus if unit == "CPU" else amount for unit, amount in limits))

    if all(allowed(node) == node.memory_mb for node in nodes):
        return {"mem": "0"}
    if any(unit == "CPU" for unit, _ in limits):
        return {"mem-per-cpu": f"{min(allowed(node) // node.cpus for node in nodes)}M"}
    return {"mem": f"{min(map(allowed, nodes))}M"}
