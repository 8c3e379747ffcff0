"""Chooses a transport to Slurm. As a program, it submits one script through it and prints how that went."""

import asyncio
import functools
import os
import sys
from pathlib import Path

from blahp_py.config.loading import load_config
from blahp_py.config.places import Places
from blahp_py.slurm.interface import BatchJob, SlurmError
from blahp_py.slurm.transports import open_slurm
from tests.support import site

CONFIG = Path("/etc/blahp-py/config.d/50-transport.toml")


def choose(transport, **settings):
    lines = [f"{name} = {value!r}" for name, value in {"slurm_transport": transport, **settings}.items()]
    site.write(CONFIG, "\n".join([*lines, ""]))


@functools.cache
def has_pyslurm():
    return site.run(sys.executable, "-c", "import pyslurm", check=False).returncode == 0


def attempt(**environment):
    """One submission as pilot, with no second try. Returns the name of its failure, or "Submitted", and the details."""
    said = site.run(sys.executable, "-m", __name__, user="pilot", env=environment).stdout
    return tuple(said.strip().split(" ", 1))


async def _attempt():
    config = load_config(Places.of_this_user())
    job = BatchJob("#!/bin/sh\n#SBATCH --partition=parked\n", "attempt", "/tmp")
    try:
        print("Submitted", (await open_slurm(lambda: config).submit(job, 90))[0], flush=True)
    except SlurmError as error:
        print(type(error).__name__, error, flush=True)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(_attempt())
