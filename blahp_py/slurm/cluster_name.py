"""What the local cluster is called, for the records. Read from slurm.conf, which costs the controller nothing."""

import contextlib
import functools
import re
from pathlib import Path

_USUAL_PATHS = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")


@functools.cache
def local_cluster_name(slurm_conf: str | None) -> str:
    for path in (slurm_conf,) if slurm_conf else _USUAL_PATHS:
        with contextlib.suppress(OSError):
            text = Path(path).read_text(errors="replace")
            if names := re.findall(r'^\s*ClusterName\s*=\s*"?([\w.-]+)', text, re.MULTILINE | re.IGNORECASE):
                return str(names[-1]).lower()
    return "local"


def usual_name(cluster: str, slurm_conf: str | None) -> str:
    """Empty for the local cluster, also where it is named."""
    return "" if not cluster or cluster.lower() == local_cluster_name(slurm_conf) else cluster.lower()
