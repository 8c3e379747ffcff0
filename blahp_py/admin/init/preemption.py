"""The pilots' partition, and how it gives way: by the cluster's own kind of preemption, where it has one."""

from blahp_py.admin.common.associations import FENCE_ACCOUNT, PILOTS_QOS
from blahp_py.admin.common.slurm_conf import SlurmConf, merged, word_set
from blahp_py.admin.init.plan import PARTITION_FILE, Change, Plan
from blahp_py.errors import BadRequest
from blahp_py.host.shipped import shipped_folder

_NOT_A_WAY_TO_END = {"off", "gang"}
_OWNERS_ARE_SPARED = "PartitionName=DEFAULT PreemptMode=OFF"


def plan_partition(plan: Plan, preempts: bool) -> None:
    kind = _owners_preemption(plan)
    if plan.uses_sites_partition:
        _use_sites_partition(plan)
    elif not preempts:
        _without_preemption(plan, kind)
    elif kind == "qos":
        _by_qos(plan)
    elif kind == "partition_prio":
        _by_owners_tiers(plan)
    else:
        _by_new_tiers(plan)
    if kind != "qos" and not plan.uses_sites_partition:
        _name_lowest_tier(plan)


def shipped_partition(name: str, preempts: bool) -> dict[str, str]:
    file = shipped_folder("job_router") / "slurm" / ("backfill.conf" if preempts else "backfill-weighted.conf")
    return {entry.key: entry.value for entry in SlurmConf(file).partition_line("backfill")} | {"PartitionName": name}


def line_of(keys: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in keys.items() if value)


def _owners_preemption(plan: Plan) -> str:
    """Empty if the cluster has none, or only what an earlier kit turned on."""
    kind = plan.owners_value("PreemptType").lower().removeprefix("preempt/")
    is_from_kit = plan.conf.is_set_by_us("PreemptType") and not plan.conf.owners_entries("PreemptType")
    as_we_set_it = kind == "partition_prio" and word_set(plan.cluster.setting("PreemptMode")) <= {"cancel", "gang"}
    return "" if kind == "none" or (is_from_kit and as_we_set_it) else kind


def _use_sites_partition(plan: Plan) -> None:
    place = plan.cluster.place_of_partition(plan.partition)
    plan.chores.append(
        f"Pilots will use your partition {plan.partition} ({place}) as it is, and `blahp-py doctor` says what it "
        "lacks. If it is not meant for them, run init again with another --partition."
    )
    if plan.cluster.setting("PreemptType") not in ("", "preempt/none"):
        _signal_at_grace(plan)
    _keep_owners_spared(plan)


def _without_preemption(plan: Plan, kind: str) -> None:
    if not kind:
        for key in "PreemptType", "PreemptMode":
            plan.drop(key, "No job is preempted any more.")
    why = "Pilots start only where no owner's job is ahead of them, and are short, because an owner may have to wait."
    _write_partition(plan, why, shipped_partition(plan.partition, preempts=False), PreemptMode="OFF", GraceTime="")
    _keep_owners_spared(plan)


def _by_qos(plan: Plan) -> None:
    plan.pilots_qos = PILOTS_QOS
    _signal_at_grace(plan)
    why = f"This cluster preempts by QOS. The mode and grace time are those of {PILOTS_QOS}, which fence.sh makes."
    keys = shipped_partition(plan.partition, preempts=True)
    _write_partition(plan, why, keys, AllowQos=PILOTS_QOS, PreemptMode="", GraceTime="")
    others = [qos.name for qos in plan.cluster.accounting.qos.values() if PILOTS_QOS not in (qos.name, *qos.preempts)]
    if others:
        effect = f"They also preempt pilots, and each other only as before. Only the account {FENCE_ACCOUNT} gets it."
        plan.changes.append(Change(f"QOS {', '.join(others)}: Preempt+={PILOTS_QOS}, by fence.sh", effect))


def _by_owners_tiers(plan: Plan) -> None:
    _signal_at_grace(plan)
    _write_lowest_tier(plan)
    _keep_owners_spared(plan)


def _by_new_tiers(plan: Plan) -> None:
    modes = word_set(merged(plan.owners_value("PreemptMode"), plan.cluster.setting("PreemptMode")))
    values = {"PreemptType": "preempt/partition_prio", "PreemptMode": "CANCEL,GANG" if "gang" in modes else "CANCEL"}
    plan.set(PARTITION_FILE, values, "The owners' jobs preempt pilots. No job of theirs is preempted.")
    _signal_at_grace(plan, also="youngest_first")
    _write_lowest_tier(plan)
    if _must_keep_a_mode(plan):
        return
    _spare_owners(plan)
    if plan.cluster.setting("PreemptType") in ("", "preempt/none"):
        _keep_modes_asleep(plan)


def _must_keep_a_mode(plan: Plan) -> bool:
    """Before 23.11, preemption ends the OverSubscribe of a partition with PreemptMode=OFF. One tier needs no OFF."""
    theirs = {name: keys for name, keys in plan.cluster.partitions.items() if name != plan.partition}
    sharing = [name for name, keys in theirs.items() if keys["OverSubscribe"].startswith(("FORCE", "YES"))]
    if not sharing or plan.cluster.is_at_least("23.11"):
        return False
    has_tiers = len({keys["PriorityTier"] for keys in theirs.values()}) > 1
    if has_tiers or any(plan.owners_partition_value(name, "PreemptMode").upper() == "OFF" for name in sharing):
        raise BadRequest(
            f"Before Slurm 23.11, preemption with PreemptMode=OFF would end OverSubscribe in the partition "
            f"{sharing[0]}. Use --no-preemption, or upgrade Slurm."
        )
    return True


def _signal_at_grace(plan: Plan, also: str = "") -> None:
    """`also` would reorder the owners' own preemption, so it is only for a cluster that has none."""
    key, added = plan.cluster.grace_signal
    effect = "A preempted job that has a --signal, as pilots do, gets it when its grace time starts."
    if also and key == "PreemptParameters":
        added = merged(added, also)
        effect += " The youngest pilots go first."
    plan.add_words(PARTITION_FILE, key, added, effect)


def _write_lowest_tier(plan: Plan) -> None:
    keys = shipped_partition(plan.partition, preempts=True)
    installed = plan.conf.partition_entries(plan.partition, "PreemptMode")
    requeues = bool(installed) and installed[-1].value.upper() == "REQUEUE"
    why = "Every partition of tier 1, the default, or higher preempts this one."
    _write_partition(plan, why, keys, PreemptMode="REQUEUE" if requeues else keys["PreemptMode"])


def _write_partition(plan: Plan, why: str, shipped: dict[str, str], **needed: str) -> None:
    """What the admin has changed in the line of an earlier kit, such as its nodes, is kept."""
    spelling = {key.lower(): key for key in shipped | needed}
    line = plan.conf.partition_line(plan.partition)
    installed = {spelling.get(entry.key.lower(), entry.key): entry.value for entry in line}
    plan.write(PARTITION_FILE, why, line_of(shipped | installed | needed))


def _spare_owners(plan: Plan) -> None:
    plan.write(PARTITION_FILE, "Else the higher of the owners' tiers would preempt the lower.", _OWNERS_ARE_SPARED)


def _keep_owners_spared(plan: Plan) -> None:
    if any(entry.is_ours and entry.is_partition_default and entry.sets("PreemptMode") for entry in plan.conf.entries):
        _spare_owners(plan)


def _keep_modes_asleep(plan: Plan) -> None:
    """A partition's PreemptMode does nothing until the cluster has a PreemptType."""
    for name in plan.owners_partitions:
        mode = plan.owners_partition_value(name, "PreemptMode")
        if word_set(mode) - _NOT_A_WAY_TO_END:
            plan.patch.set_in_partition(name, "PreemptMode", "OFF")
            effect = "The mode has had no effect so far. Without this edit, higher tiers would preempt its jobs."
            plan.changes.append(Change(f"Partition {name}, PreemptMode: {mode} -> OFF, by slurm.patch", effect))


def _name_lowest_tier(plan: Plan) -> None:
    for name in plan.owners_partitions:
        if plan.cluster.partitions.get(name, {}).get("PriorityTier") == "0":
            plan.chores.append(
                f"The partition {name} ({plan.cluster.place_of_partition(name)}) has PriorityTier=0, so pilots do not "
                "give way to it. Add 1 to the tier of each of your partitions, which keeps their order."
            )
