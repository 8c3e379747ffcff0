"""The pilots' partition: that it takes their jobs, and gives way to the owners'."""

from blahp_py.admin.common.cluster import route_limits
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey

_LOWEST = "Give the pilots' partition PriorityTier=0, and the others 1 or more."
_OTHER_WEIGHTS = ("Age", "Assoc", "FairShare", "JobSize", "QOS")


def partition(survey: Survey) -> Findings:
    name, cluster = survey.partition_name, survey.cluster
    if name not in cluster.partitions:
        fix = f"Name another, or include backfill.conf in {cluster.file} and run scontrol reconfigure."
        place = survey.setting_place("pools") if survey.pool else survey.knob_place("BACKFILL_PARTITION")
        yield fault(f"Slurm has no partition {name}.", place, fix)
        return
    if (state := survey.partition["State"]) != "UP":
        yield fault(f"The partition {name} is {state}.", survey.partition_place, "Set State=UP.")
    if survey.partition["Default"] == "YES":
        yield fault(
            "An owner's job that names no partition goes to the pilots'.", survey.partition_place, "Set Default=NO."
        )
    if cluster.setting("SchedulerType") != "sched/backfill":
        yield warning("Slurm does not look for gaps.", cluster.place("SchedulerType"), "Set it to sched/backfill.")
    yield from _limits(survey)


def tiers(survey: Survey) -> Findings:
    ours = int(survey.partition["PriorityTier"])
    for name, other in survey.neighbours.items():
        theirs = int(other["PriorityTier"])
        if theirs < ours or (theirs == ours and survey.preemption == "partition_prio"):
            problem = f"The partition {name} (tier {theirs}) is not above the pilots' (tier {ours})."
            place = survey.partition_place if ours else survey.cluster.place_of_partition(name)
            yield fault(problem, place, _LOWEST)
        elif theirs == ours and not survey.preemption:
            yield from _weights(survey, name, other)


def _weights(survey: Survey, name: str, other: dict[str, str]) -> Findings:
    """In one tier, the partition's factor has to outweigh all others."""
    cluster = survey.cluster
    rest = sum(int(cluster.setting(f"PriorityWeight{each}") or 0) for each in _OTHER_WEIGHTS)
    has_higher_factor = int(other["PriorityJobFactor"]) > int(survey.partition["PriorityJobFactor"])
    if not has_higher_factor or int(cluster.setting("PriorityWeightPartition") or 0) <= rest:
        yield fault(f"A waiting pilot can be ahead of a job in the partition {name}.", survey.partition_place, _LOWEST)


def _limits(survey: Survey) -> Findings:
    nodes = [node for node in survey.cluster.nodes if node.partition == survey.partition_name]
    if not nodes:
        yield fault("The pilots' partition has no nodes.", survey.partition_place, "Set Nodes=ALL.")
        return
    for knob, limit in route_limits(nodes, survey.partition).items():
        if (allowed := survey.number(knob) or 0) > limit:
            # Slurm refuses a job that is too large, but by default lets one that is too long wait for ever.
            level = fault if knob.endswith("MINUTES") else warning
            yield level(
                f"{knob} admits {allowed}, and Slurm has {limit}.", survey.knob_place(knob), f"Set it to {limit}."
            )
