"""The set-ups that are compared. Each differs from what we ship in one way, and gives times as a real site would."""

from dataclasses import dataclass

PILOT_CORES = 8
PAYLOAD_SECONDS = range(300, 900)
# What a pilot needs to leave once it has the signal.
LEAVING_SECONDS = 60


@dataclass(frozen=True)
class Variant:
    label: str
    has_gateway: bool = True
    partition_file: str = "backfill.conf"
    edits: tuple[tuple[str, str], ...] = ()
    """Texts of that file, and what replaces them."""
    bf_interval: int = 30
    idle_cap: int = 100
    condor: tuple[str, ...] = ()
    request: tuple[str, ...] = ()
    """More lines of the pilots' submit file."""
    pilots_leave: bool = True


VARIANTS = {
    "alone": Variant("no gateway", has_gateway=False),
    "shipped": Variant("as shipped"),
    "again": Variant("as shipped, a second run"),
    "any-age": Variant("no youngest_first", edits=((",youngest_first", ""),)),
    "slow-backfill": Variant("bf_interval=120", bf_interval=120),
    "idle-cap": Variant("idle cap of 4", idle_cap=4),
    "time-min": Variant("minWallTime = 2", request=("+minWallTime = 2",)),
    "whole-node": Variant("whole-node pilots", request=("+WantWholeNode = true",)),
    "deaf-short": Variant("signal ignored, GraceTime=60", edits=(("Time=300", "Time=60"),), pilots_leave=False),
    "deaf": Variant("signal ignored", pilots_leave=False),
    "no-signal": Variant("no send_user_signal", edits=(("send_user_signal,", ""),)),
    "weighted": Variant(
        "no preemption", partition_file="backfill-weighted.conf", condor=("BACKFILL_MAX_MINUTES = 240",)
    ),
}
