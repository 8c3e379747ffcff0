"""What it would do to the owners if Slurm began to enforce its accounting, as the fence needs."""

from collections.abc import Collection

from blahp_py.admin.common.cluster import Cluster

ENFORCE = "AccountingStorageEnforce"
MAX_NAMES = 8


def enforced(cluster: Cluster) -> set[str]:
    """The controller spells out what a word such as `safe` or `all` implies."""
    return set(cluster.flags(ENFORCE))


def harm_of_associations(cluster: Cluster, grid_users: Collection[str]) -> str:
    """Empty if there is none."""
    accounting = cluster.accounting
    strangers = accounting.users_without_association(grid_users)
    if strangers:
        return (
            f"It would lock out {some_of(strangers)}, "
            "who have no association for an account and partition they use. "
            f"Give each owner one first, as with sacctmgr add user {strangers[0]} account=ACCOUNT."
        )
    if not {each.user for each in accounting.owners_associations} - {"", "root", *grid_users}:
        return "It would lock out every owner, since none has an association. Add them first, with sacctmgr add user."
    restricted = [name for name, partition in cluster.partitions.items() if _bars_an_owner(cluster, partition)]
    if restricted and cluster.is_at_least("23.02"):
        return f"The AllowAccounts or DenyAccounts of {some_of(restricted)}, which Slurm ignores so far, would bind."
    return ""


def harm_of_limits(cluster: Cluster) -> str:
    holders = cluster.accounting.owners_limits
    return f"The limits of {some_of(holders)}, which Slurm ignores so far, would bind." if holders else ""


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
    return ", ".join(names[:MAX_NAMES]) + more


def _bars_an_owner(cluster: Cluster, partition: dict[str, str]) -> bool:
    owners = {each.account for each in cluster.accounting.owners_associations if each.user not in ("", "root")}
    return any(not cluster.admits_account(partition, account) for account in owners)
