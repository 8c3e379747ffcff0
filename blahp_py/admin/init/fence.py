"""The fence, as far as it can be raised without binding an owner who was free before."""

from collections.abc import Collection

from blahp_py.admin.common.associations import FENCE_ACCOUNT
from blahp_py.admin.common.enforcement import ENFORCE, enforced, harm_of_associations, harm_of_limits
from blahp_py.admin.common.slurm_conf import merged, word_set
from blahp_py.admin.init.condor_files import MOST_PILOTS
from blahp_py.admin.init.plan import FENCE_FILE, Change, Plan

_EFFECTS = {
    "associations": "From now on a user needs an association to submit. All who have submitted lately have one.",
    "limits": f"Limits in Slurm's accounting bind. Only the account {FENCE_ACCOUNT} has one.",
}


def plan_fence(plan: Plan, grid_users: Collection[str]) -> None:
    if not plan.cluster.has_accounting:
        plan.chores.append("Slurm keeps no accounting, so there is no fence. Skip fence.sh, or set up slurmdbd first.")
        return
    _enforce(plan, grid_users)
    _close_partitions(plan, grid_users)
    _show_account_changes(plan)


def _show_account_changes(plan: Plan) -> None:
    """What fence.sh, run as the set-up runs it, does to an account that is there already."""
    account = plan.cluster.accounting.association("", FENCE_ACCOUNT, "")
    if not account:
        return

    def show(key: str, old: str, new: str, effect: str) -> None:
        if old != new:
            what = f"Account {FENCE_ACCOUNT}, {key}: {old or 'unset'} -> {new}, by fence.sh"
            plan.changes.append(Change(what, effect))

    old_limit = account.limits.get("GrpSubmitJobs", "")
    effect = f"The most jobs that its users may have in Slurm, after fence.sh {MOST_PILOTS}."
    if old_limit:
        effect += " For another limit, give fence.sh that number, and set BACKFILL_MAX_JOBS no higher."
    show("GrpSubmitJobs", old_limit, str(min(MOST_PILOTS, plan.cluster.pilots_share)), effect)
    if plan.pilots_qos:
        show("QOS", ",".join(account.qos), plan.pilots_qos, "Its users lose every other QOS that they have from it.")
        show("DefaultQOS", account.default_qos, plan.pilots_qos, "Its users' jobs can be preempted.")


def _enforce(plan: Plan, grid_users: Collection[str]) -> None:
    running = enforced(plan.cluster)
    harms = {
        "associations": "" if "associations" in running else harm_of_associations(plan.cluster, grid_users),
        "limits": "" if "limits" in running else harm_of_limits(plan.cluster),
    }
    added = []
    for word, harm in harms.items():
        if harm:
            plan.chores.append(f"The fence needs `{word}` in {ENFORCE}, which this kit leaves out. {harm}")
            break  # Limits imply associations.
        added.append(word)
    if added:
        effects = [_EFFECTS[word] for word in added if word not in running]
        plan.add_words(FENCE_FILE, ENFORCE, ",".join(added), " ".join(effects) or "The fence needs this enforced.")


def _close_partitions(plan: Plan, grid_users: Collection[str]) -> None:
    accounting, denied = plan.cluster.accounting, plan.cluster.accounts_to_deny
    has_own_default = any(
        entry.is_partition_default and entry.sets("DenyAccounts") and not entry.is_ours for entry in plan.conf.entries
    )
    by_default = not (plan.uses_sites_partition or has_own_default)
    if by_default:
        why = "Holds for each later partition that has no DenyAccounts or AllowAccounts of its own."
        plan.write(FENCE_FILE, why, f"PartitionName=DEFAULT DenyAccounts={denied}")
    closed = [name for name in plan.owners_partitions if _close(plan, name, denied, by_default)]
    if closed:
        others = sorted(accounting.fenced_users - set(grid_users))
        effect = f"The account {FENCE_ACCOUNT} cannot run there."
        if others:
            effect += f" It has these users now, who must all be grid users: {', '.join(others)}."
        plan.changes.append(Change(f"Partitions {', '.join(closed)}: DenyAccounts+={denied}", effect))


def _close(plan: Plan, name: str, denied: str, by_default: bool) -> bool:
    """Whether that is a change."""
    allowed = word_set(plan.owners_partition_value(name, "AllowAccounts")) - {"all"}
    if allowed:  # Slurm then ignores DenyAccounts.
        for account in sorted(allowed & {"root", FENCE_ACCOUNT, *plan.cluster.accounting.fenced_accounts}):
            place = plan.cluster.place_of_partition(name)
            plan.chores.append(f"The partition {name} ({place}) admits pilots. Take {account} out of AllowAccounts.")
        return False
    theirs = plan.owners_partition_value(name, "DenyAccounts")
    if not word_set(denied) <= word_set(theirs) and (theirs or not by_default):
        plan.patch.set_in_partition(name, "DenyAccounts", merged(theirs, denied))
    return not word_set(denied) <= word_set(plan.cluster.partitions.get(name, {}).get("DenyAccounts", ""))
