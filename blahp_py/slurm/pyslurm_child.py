"""The program that runs PySlurm: a line of JSON in, a line of JSON out. It imports nothing of blahp-py's.

Its argument is Slurm's release. Its first line says whether it can work.
"""

import importlib.metadata
import json
import os
import re
import socket
import sys
from collections.abc import Iterator
from typing import Any


def load(slurm_release: str) -> Any:
    # The version comes first, because importing a build for another release can crash.
    try:
        version = importlib.metadata.version("pyslurm")
    except importlib.metadata.PackageNotFoundError:
        raise ImportError(f"PySlurm is not installed for {sys.executable}") from None
    if major_release(version) != major_release(slurm_release):
        raise ImportError(f"PySlurm {version} is built for another Slurm than this site's, which is {slurm_release}")
    try:
        return importlib.import_module("pyslurm")
    except Exception as error:
        raise ImportError(f"PySlurm {version} cannot be loaded: {error}") from None


def major_release(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", version)[:2]]


def submit(pyslurm: Any, script: str, **arguments: Any) -> str:
    # None or an empty list would turn on every kind of profiling. An empty iterator leaves it to the site.
    arguments["profile_types"] = iter(())
    # PySlurm first tries a script's text as a path, and fails if it is too long for one.
    with open(os.memfd_create("script"), "w") as file:
        print(script, end="", file=file, flush=True)
        return str(pyslurm.JobSubmitDescription(script=f"/proc/self/fd/{file.fileno()}", **arguments).submit())


def answers(slurm_release: str, requests: Iterator[bytes]) -> Iterator[dict[str, str]]:
    try:
        pyslurm = load(slurm_release)
    except ImportError as error:
        yield {"error": str(error)}
        return
    os.environ.pop("SLURM_JWT", None)  # PySlurm hands the job all of our SLURM_ variables.
    yield {}
    for line in requests:
        try:
            yield {"id": submit(pyslurm, **json.loads(line))}
        except Exception as error:
            yield {"error": str(error)}


if __name__ == "__main__":
    with socket.socket(fileno=0) as parent:
        for answer in answers(sys.argv[1], parent.makefile("rb")):
            parent.sendall(json.dumps(answer).encode() + b"\n")
