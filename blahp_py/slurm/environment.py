"""The environment of Slurm's commands, which is also the one that a job starts from."""

import os
import re

from blahp_py.host.account import user_name

# Slurm's own variables would beat our directives or change a listing. HTCondor's would mislead a pilot's HTCondor.
_DROPPED = re.compile(
    r"(SBATCH|SQUEUE|SACCT|SCANCEL|SCONTROL|_?CONDOR)_|SLURM_(?!CONF$|CONF_SERVER$|JWT$)|(GAHP_TEMP|X509_USER_PROXY)$"
)


def slurm_environment(inherited: dict[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in inherited.items() if not _DROPPED.match(name)}
    return {"PATH": os.defpath, "HOME": os.path.expanduser("~"), **kept, "USER": user_name(), "LOGNAME": user_name()}
