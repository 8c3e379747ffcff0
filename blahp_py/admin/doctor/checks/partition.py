"""The pilots' partition: that it takes their jobs, and gives way to the owners'."""

from blahp_py.admin.common.cluster import max_minutes, route_limits
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey

SHORT_GRACE_SECONDS = 60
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
        if theirs < ours or (theirs == ours and _preempts(survey)):
            problem = f"The partition {name} (tier {theirs}) is not above the pilots' (tier {ours})."
            place = survey.partition_place if ours else survey.cluster.place_of_partition(name)
            yield fault(problem, place, "Give the pilots' partition PriorityTier=0, and the others 1 or more.")
        elif theirs == ours:
            yield from _weights(survey, name, other)


def preemption(survey: Survey) -> Findings:
    cluster, modes = survey.cluster, survey.partition["PreemptMode"].split(",")
    if not _preempts(survey):
        yield from _without_preemption(survey)
    elif not {"CANCEL", "REQUEUE"} & set(modes):
        problem = f"With PreemptMode={','.join(modes)}, a pilot never frees its node for an owner."
        yield fault(problem, survey.partition_place, "Set PreemptMode=CANCEL.")
    elif survey.config.settings.on_preemption == "requeue" and "REQUEUE" not in modes:
        problem = 'on_preemption is "requeue", but Slurm cancels a preempted pilot.'
        yield fault(problem, survey.partition_place, "Set PreemptMode=REQUEUE.")
    top = max((int(other["PriorityTier"]) for other in survey.neighbours.values()), default=0)
    for name, other in survey.neighbours.items():
        if _preempts(survey) and int(other["PriorityTier"]) < top and other["PreemptMode"] != "OFF":
            problem = f"Higher tiers also preempt the jobs of the partition {name}."
            yield warning(problem, cluster.place_of_partition(name), "Set PreemptMode=OFF, unless that is meant.")


def grace(survey: Survey) -> Findings:
    cluster, seconds = survey.cluster, int(survey.partition["GraceTime"])
    if not _preempts(survey):
        return
    if seconds < SHORT_GRACE_SECONDS:
        problem = f"A preempted pilot has {seconds} s to finish."
        yield (warning if seconds else fault)(problem, survey.partition_place, "Set GraceTime=300.")
    signals = "send_user_signal" in cluster.flags("PreemptParameters")
    if not signals and "preempt_send_user_signal" not in cluster.flags("SlurmctldParameters"):
        problem = "A preempted pilot gets no signal until its grace time is over."
        yield fault(problem, cluster.place("PreemptParameters"), "Add send_user_signal to PreemptParameters.")


def _preempts(survey: Survey) -> bool:
    return survey.cluster.setting("PreemptType") == "preempt/partition_prio"


def _without_preemption(survey: Survey) -> Findings:
    place, kind = survey.cluster.place("PreemptType"), survey.cluster.setting("PreemptType")
    if kind == "preempt/qos":
        problem = "Slurm preempts by QOS, which is not checked here."
        yield warning(problem, place, "See that the owners' QOS preempts the pilots', and that this has a GraceTime.")
    elif max_minutes(survey.partition) is None:
        problem = "Pilots are never preempted, and their partition has no MaxTime."
        yield fault(problem, place, "Set PreemptType=preempt/partition_prio, or use blahp-py init --no-preemption.")


def _weights(survey: Survey, name: str, other: dict[str, str]) -> Findings:
    cluster, key = survey.cluster, "PriorityWeightPartition"
    rest = sum(int(cluster.setting(f"PriorityWeight{each}") or 0) for each in _OTHER_WEIGHTS)
    problem = f"A waiting pilot can be ahead of a job in the partition {name}."
    if int(other["PriorityJobFactor"]) <= int(survey.partition["PriorityJobFactor"]):
        yield fault(problem, survey.partition_place, "Set PriorityJobFactor=0 here, and 1 or more in the others.")
    elif int(cluster.setting(key) or 0) <= rest:
        yield fault(problem, cluster.place(key), f"With priority/multifactor, set {key} above {rest}.")


def _limits(survey: Survey) -> Findings:
    nodes = [node for node in survey.cluster.nodes if node.partition == survey.partition_name]
    if not nodes:
        yield fault("The pilots' partition has no nodes.", survey.partition_place, "Set Nodes=ALL.")
        return
    for knob, limit in route_limits(nodes, max_minutes(survey.partition)).items():
        if (allowed := survey.number(knob) or 0) > limit:
            # Slurm refuses a job that is too large, but by default lets one that is too long wait for ever.
            level = fault if knob.endswith("MINUTES") else warning
            yield level(
                f"{knob} admits {allowed}, and Slurm has {limit}.", survey.knob_place(knob), f"Set it to {limit}."
            )
