"""The set-ups that are compared. Each differs from what we ship in one way, and gives times as a real site would."""

from dataclasses import dataclass
from typing import Literal

PILOT_CORES = 8
PAYLOAD_SECONDS = range(300, 900)
# What a pilot needs to leave once it has the signal, or to save.
LEAVING_SECONDS = 60

# The owners' side: seeded jobs, the same before a reservation of all nodes, or a stretch of a real log.
Scenario = Literal["worth", "maintenance", "log"]
# What payload.sh does at the signal: it leaves, ignores it, finishes if the features say that it can, or saves.
Manner = Literal["leaves", "deaf", "features", "resumes"]


@dataclass(frozen=True)
class Variant:
    label: str
    scenario: Scenario = "worth"
    has_gateway: bool = True
    partition_file: str = "backfill.conf"
    edits: tuple[tuple[str, str], ...] = ()
    """Texts of that file, and what replaces them."""
    bf_interval: int = 30
    idle_cap: int = 100
    condor: tuple[str, ...] = ()
    site_script: str = ""
    request: tuple[str, ...] = ()
    """More lines of the pilots' submit file."""
    owners_options: tuple[str, ...] = ()
    manner: Manner = "leaves"
    payload_seconds: range = PAYLOAD_SECONDS


def _before_maintenance(label: str, manner: Manner) -> Variant:
    """Slurm's shortest limit stands for 30 minutes, so only longer payloads can outlast a gap."""
    limits = ("+maxWallTime = 3", "+minWallTime = 1")
    return Variant(label, "maintenance", request=limits, manner=manner, payload_seconds=range(600, 3600))


_EXEMPTION = (("PreemptType=", "PreemptExemptTime=0:300\nPreemptType="),)
_SUSPENSION = (("\nPreemptMode=CANCEL", "\nPreemptMode=SUSPEND,GANG"), ("CANCEL GraceTime=300", "SUSPEND"))

VARIANTS = {
    "alone": Variant("no gateway", has_gateway=False),
    "shipped": Variant("as shipped"),
    "again": Variant("as shipped, a second run"),
    "featureless": Variant("no features written", site_script="echo export JOBFEATURES=/none MACHINEFEATURES=/none"),
    "features": Variant("payloads read the features", manner="features"),
    "resume": Variant("payloads resume", manner="resumes"),
    "exempt": Variant("PreemptExemptTime=5:00", edits=_EXEMPTION),
    "suspend": Variant("PreemptMode=SUSPEND", edits=_SUSPENSION),
    "suspend-memory": Variant("SUSPEND, owners need memory", edits=_SUSPENSION, owners_options=("--mem-per-cpu=4000",)),
    "any-age": Variant("no youngest_first", edits=((",youngest_first", ""),)),
    "slow-backfill": Variant("bf_interval=120", bf_interval=120),
    "idle-cap": Variant("idle cap of 4", idle_cap=4),
    "whole-node": Variant("whole-node pilots", request=("+WantWholeNode = true",)),
    "deaf": Variant("signal ignored", manner="deaf"),
    "no-signal": Variant("no send_user_signal", edits=(("send_user_signal,", ""),)),
    "weighted": Variant(
        "init --no-preemption", partition_file="backfill-weighted.conf", condor=("BACKFILL_MAX_MINUTES = 240",)
    ),
    "maintenance-alone": Variant("no gateway", "maintenance", has_gateway=False),
    "maintenance": _before_maintenance("payloads do neither", "leaves"),
    "maintenance-features": _before_maintenance("payloads read the features", "features"),
    "maintenance-resume": _before_maintenance("payloads resume", "resumes"),
    "log-alone": Variant("no gateway", "log", has_gateway=False),
    "log": Variant("payloads do neither", "log"),
    "log-features": Variant("payloads read the features", "log", manner="features"),
    "log-resume": Variant("payloads resume", "log", manner="resumes"),
}
ALONE = {variant.scenario: name for name, variant in VARIANTS.items() if not variant.has_gateway}
