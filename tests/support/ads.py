"""Submit ads as the gridmanager builds them."""

import itertools
from pathlib import Path

from tests.support import site

_clusters = itertools.count(1)


def job_directory(cluster, proc=0):
    """The attribute through which a GAHP learns the HTCondor id."""
    return f"home_bl_ce.example.org_9619_ce.example.org_{cluster}.{proc}_1798196121"


def submit_ad(**attributes):
    """The ad of a new HTCondor job, as a dict. It touches no file. An attribute given as None is left out."""
    ad = {
        "Cmd": "/bin/true",
        "Iwd": "/home/pilot",
        "In": "/dev/null",
        "Out": "out",
        "Err": "err",
        "Queue": "backfill",
        "RequestMemory": 100,
        "GridResource": "batch slurm",
        "gridtype": "slurm",
        "JobDirectory": job_directory(next(_clusters)),
        **attributes,
    }
    return {name: value for name, value in ad.items() if value is not None}


def job_ad(script="true", *, user="pilot", folder=None, files=None, **attributes):
    """The ad of a bash script, written with `files` ({name: content}) to a new folder in the user's home."""
    iwd = Path("/home", user, folder or f"job{next(_clusters)}")
    return submit_ad(**{"Cmd": str(write_job(iwd, script, files, user)), "Iwd": str(iwd), **attributes})


def write_job(folder, script, files, user):
    """Writes a payload and its input files, and returns the payload's path."""
    for name, content in (files or {}).items():
        site.write(folder / name, content, user)
    return site.write(folder / "job.sh", f"#!/bin/bash\n{script}\n", user, 0o755)


def output(ad, name=None):
    """The text of a file in the job's Iwd, by default its standard output, or "" while there is none."""
    path = Path(ad["Iwd"], name or ad["Out"])
    return path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
