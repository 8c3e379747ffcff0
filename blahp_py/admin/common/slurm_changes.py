"""Commands that change Slurm. Where the gateway may not run them, they are printed for Slurm's admin."""

import shlex

from blahp_py.admin.common.cluster import Cluster
from blahp_py.admin.common.output import print_line, warn
from blahp_py.errors import GatewayError

Command = list[str]


def run_in_order(cluster: Cluster, commands: list[Command]) -> list[Command]:
    """Stops at the first that fails, and returns it with the rest."""
    for number, command in enumerate(commands):
        try:
            cluster.change(*command)
        except GatewayError as error:
            warn(str(error))
            return commands[number:]
    return []


def print_commands(heading: str, commands: list[Command]) -> None:
    print_line(f"# {heading}")
    for command in commands:
        print_line(shlex.join(command))
