"""What has to match between this install and the host: PySlurm, and the service's program."""

import importlib.metadata
import shutil
import sys
from pathlib import Path

from blahp_py.admin.common.lines import places_of
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey

UNIT = Path("/etc/systemd/system/blahp-py.service")


def install(survey: Survey) -> Findings:
    if survey.config.settings.slurm_transport == "pyslurm":
        yield from _pyslurm(survey)
    if UNIT.is_file():
        for place in places_of(UNIT, r"^ExecStart\s*=\s*(\S*/env\s+)?blahp-py\b"):
            fix = f"Set ExecStart={shutil.which('blahp-py') or '/usr/bin/blahp-py'} serve."
            yield warning("The service runs whichever blahp-py is first on the path.", place, fix)


def _pyslurm(survey: Survey) -> Findings:
    needed = _release(survey.cluster.setting("SLURM_VERSION"))
    try:
        installed = importlib.metadata.version("pyslurm")
    except importlib.metadata.PackageNotFoundError:
        installed = ""
    if not installed or _release(installed) != needed:
        problem = f"Slurm {needed[0]}.{needed[1]:02} needs the PySlurm of that release, not {installed or 'none'}."
        install_it = f"{sys.executable} -m pip install 'pyslurm=={needed[0]}.{needed[1]}.*'"
        fix = f'Run {install_it}, or build it from its source, or set slurm_transport = "commands".'
        yield fault(problem, survey.setting_place("slurm_transport"), fix)


def _release(version: str) -> tuple[int, int]:
    year, month = version.split(".")[:2]
    return int(year), int(month)
