"""The kit's slurm/ folder."""

import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from blahp_py.admin.common.associations import FENCE_ACCOUNT
from blahp_py.admin.common.cluster import Cluster
from blahp_py.admin.common.enforcement import ENFORCE
from blahp_py.admin.common.slurm_conf import OUR_FILES
from blahp_py.admin.init.fence import plan_fence
from blahp_py.admin.init.plan import FENCE_FILE, PARTITION_FILE, Change, Plan
from blahp_py.admin.init.preemption import line_of, plan_partition, shipped_partition
from blahp_py.errors import GatewayError
from blahp_py.host.shipped import shipped_folder

_HEADINGS = {
    PARTITION_FILE: "The partition for grid pilots. Include it before the first PartitionName line of your own.",
    FENCE_FILE: f"Keeps the account `{FENCE_ACCOUNT}`, and those below it, out of the owners' partitions, even when a "
    f"pilot calls sbatch itself. Run fence.sh first, and include this right after {PARTITION_FILE}.",
}
_MERGED = "`blahp-py init` merged these keys with the cluster's own. Slurm keeps only a key's last line."


@dataclass(frozen=True)
class SlurmFiles:
    texts: dict[str, str]
    changes: list[Change] = field(default_factory=list)
    chores: list[str] = field(default_factory=list)


def slurm_files(cluster: Cluster, partition: str, preempts: bool, grid_users: Collection[str]) -> SlurmFiles:
    missing = [path for path in cluster.conf.unreadable if path.name not in OUR_FILES or path.exists()]
    if missing:
        raise GatewayError(f"{missing[0]} cannot be read. SLURM_CONF can name a copy of the controller's slurm.conf.")
    plan = Plan(cluster, partition)
    plan.refuse_to_lose_lines()
    plan_partition(plan, preempts)
    plan_fence(plan, grid_users)
    plan.carry_over()
    plan.patch.include_before(plan.include_offset, PARTITION_FILE, FENCE_FILE)

    texts = {name: _conf_text(name, [f"# {_MERGED}", *lines]) for name, lines in plan.lines.items()}
    texts["fence.sh"] = _fence_script(plan.pilots_qos)
    texts["slurm.patch"] = plan.patch.text(inside=True)
    if elsewhere := plan.patch.text(inside=False):
        texts["elsewhere.patch"] = elsewhere
        plan.chores.append("Some of your files are outside Slurm's folder. Also run patch -d / -p0 <elsewhere.patch.")
    if not cluster.is_at_least("23.11") and any(ENFORCE in change.what for change in plan.changes):
        plan.chores.append(f"Restart slurmctld too. Before Slurm 23.11, it reads {ENFORCE} only as it starts.")
    return SlurmFiles(texts, plan.changes, plan.chores)


def slurm_files_for_unknown_cluster(partition: str, preempts: bool) -> SlurmFiles:
    """With no cluster-wide key, since any could replace a rule of the owners', or be one that their Slurm lacks."""
    notice = "# Slurm's configuration could not be read, so this is incomplete. Run `blahp-py init` again where it can."
    lines = {
        PARTITION_FILE: line_of(shipped_partition(partition, preempts)),
        FENCE_FILE: f"PartitionName=DEFAULT DenyAccounts={FENCE_ACCOUNT}",
    }
    texts = {name: _conf_text(name, [notice, "", line]) for name, line in lines.items()}
    return SlurmFiles(texts | {"fence.sh": _fence_script("")})


def may_hold_owners_rules(installed: Path) -> bool:
    """An earlier kit can have moved the only copy of them into it."""
    try:
        return _MERGED.encode() in installed.read_bytes()
    except OSError:
        return True


def _conf_text(name: str, lines: list[str]) -> str:
    return "".join(_folded(line) + "\n" for line in [f"# {_HEADINGS[name]}", *lines])


def _folded(line: str) -> str:
    return textwrap.fill(line, 100, subsequent_indent="# ") if line.startswith("#") else line


def _fence_script(qos: str) -> str:
    script = (shipped_folder("job_router") / "slurm/fence.sh").read_text(encoding="utf-8")
    return re.sub(r"^qos=$", f"qos={qos}", script, flags=re.MULTILINE)
