"""Finds the files of this host's schedd: the CE's if there is one, unless CONDOR_CONFIG names another."""

import os
import subprocess
from pathlib import Path

from blahp_py.archive.copying.history import HistorySource
from blahp_py.archive.copying.job_queue import QueueSource
from blahp_py.archive.copying.source import Position, Scope, Source, SourceFault
from blahp_py.config.places import condor_environment


class _Unlocated:
    name = HistorySource.name

    def read(self, position: Position, scope: Scope) -> None:
        raise SourceFault("condor_config_val gave no answer. Does this host's name resolve?")


def find_schedd() -> list[Source]:
    """Nothing on a host without HTCondor, such as a login node."""
    try:
        history, queue = _path_in("HISTORY"), _path_in("JOB_QUEUE_LOG")
    except subprocess.TimeoutExpired:
        return [_Unlocated()]
    return [*([HistorySource(history)] if history else []), *([QueueSource(queue)] if queue else [])]


def _path_in(setting: str) -> Path | None:
    environment = condor_environment()
    command = ["condor_config_val", "-subsystem", "SCHEDD", setting]
    try:
        printed = subprocess.run(command, capture_output=True, env=environment, timeout=20, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
    path = Path(os.fsdecode(printed))
    return path if printed and os.path.isdir(path.parent) else None
