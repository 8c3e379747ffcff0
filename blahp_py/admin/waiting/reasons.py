"""The links of the chain from the schedd to a node, and the reasons for which each can hold a job."""

import re
from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """The values are public, in `why --json` and as a label of the metrics."""

    SPOOLING = "spooling"
    HELD = "held"
    REFUSED = "refused"
    DOWNTIME = "downtime"
    NO_ROUTE = "no_route"
    IDLE_CAP = "idle_cap"
    JOB_CAP = "job_cap"
    SITE_CAP = "site_cap"
    ROUTER = "router"
    GRIDMANAGER = "gridmanager"
    SUBMIT_LIMIT = "submit_limit"
    BLOCKED_NODES = "blocked_nodes"
    SLURM_LIMIT = "slurm_limit"
    PARTITION = "partition"
    NODES_UNAVAILABLE = "nodes_unavailable"
    RESOURCES = "resources"
    SLURM = "slurm"

    @property
    def link(self) -> str:
        return next((link for link, reasons in _LINKS.items() if self in reasons), "Slurm")

    @property
    def is_before_routing(self) -> bool:
        """Such a job is not meant to run now, whatever cores are idle."""
        return self.link in ("schedd", "admission")


_LINKS = {
    "schedd": (Reason.SPOOLING, Reason.HELD),
    "admission": (Reason.REFUSED, Reason.DOWNTIME),
    "router": (Reason.NO_ROUTE, Reason.IDLE_CAP, Reason.JOB_CAP, Reason.SITE_CAP, Reason.ROUTER),
    "gridmanager": (Reason.GRIDMANAGER,),
    "gateway": (Reason.SUBMIT_LIMIT, Reason.BLOCKED_NODES),
}


class Wait(NamedTuple):
    reason: Reason
    cause: str
    remedy: str


def of_slurms_reason(word: str, account: str, partition: str) -> Wait:
    """`word` is the reason that squeue shows for a pending job."""
    said = f"Slurm's reason is {word}."
    if word.startswith("Partition") or re.match("Invalid|AccountNotAllowed|QOSNotAllowed|BadConstraints", word):
        remedy = f"See scontrol show partition {partition}, and run blahp-py doctor."
        return Wait(Reason.PARTITION, f"The partition {partition} does not let it start. {said}", remedy)
    if word.startswith(("Assoc", "Account")):
        remedy = f"It starts as other jobs end. To raise the limit, see sacctmgr show associations account={account}."
        return Wait(
            Reason.SLURM_LIMIT, f"It is at a limit of the account {account}, or of one above it. {said}", remedy
        )
    if word.startswith(("QOS", "Max")):
        remedy = "It starts as other jobs end. To raise the limit, see sacctmgr show qos."
        return Wait(Reason.SLURM_LIMIT, f"It is at a limit of its QOS. {said}", remedy)
    if word.startswith(("ReqNodeNotAvail", "Reservation")):
        remedy = "See sinfo --list-reasons and scontrol show reservations. With +minWallTime it can fit before one."
        return Wait(Reason.NODES_UNAVAILABLE, f"The nodes that it needs are down or reserved. {said}", remedy)
    if word.startswith(("Resources", "Priority", "None", "Nodes required")):
        remedy = "It starts when cores fall idle and its turn comes. Smaller or shorter pilots find room sooner."
        return Wait(Reason.RESOURCES, f"It waits for room in the partition {partition}. {said}", remedy)
    return Wait(Reason.SLURM, said, "See JOB REASON CODES in man squeue.")
