"""Slurm's accounting database: accounts, associations and QOS, and the fence that is made of them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from blahp_py.admin.common.slurm_conf import words

FENCE_ACCOUNT = "grid"
PILOTS_QOS = "grid_pilots"
RECENT_DAYS = 90

_LIMITS = (
    "GrpJobs,GrpSubmitJobs,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpWall,MaxTRESPerJob,MaxTRESPerNode,MaxTRESMins,MaxWall"
)
_ASSOCIATION_LIMITS = f"{_LIMITS},MaxJobs,MaxSubmitJobs"
_QOS_LIMITS = f"{_LIMITS},MaxJobsPU,MaxSubmitPU,MaxTRESPU,MaxJobsPA,MaxSubmitPA,MaxTRESPA,MinTRES"


@dataclass(frozen=True)
class Association:
    account: str
    user: str
    parent: str
    partition: str
    qos: list[str]
    default_qos: str
    share: str
    limits: dict[str, str]
    """Those that are set, by sacctmgr's name."""

    @property
    def usual_qos(self) -> str:
        """The one that a job gets if it names none."""
        if self.default_qos:
            return self.default_qos
        return self.qos[0] if len(self.qos) == 1 else "normal"


@dataclass(frozen=True)
class Qos:
    name: str
    preempts: list[str]
    preempt_mode: str
    grace_time: str
    limits: dict[str, str]


class Accounting:
    def __init__(self, cluster_name: str, run: Callable[..., list[str]]) -> None:
        self.cluster_name = cluster_name
        self._run = run

    @cached_property
    def associations(self) -> list[Association]:
        columns = f"Account,User,ParentName,Partition,QOS,DefaultQOS,Share,{_ASSOCIATION_LIMITS}"
        rows = self._list("associations", f"cluster={self.cluster_name}", f"format={columns}")
        return [
            Association(
                account, user, parent, partition, words(qos), default, share, _named(_ASSOCIATION_LIMITS, limits)
            )
            for account, user, parent, partition, qos, default, share, *limits in rows
        ]

    @cached_property
    def qos(self) -> dict[str, Qos]:
        rows = self._list("qos", f"format=Name,Preempt,PreemptMode,GraceTime,{_QOS_LIMITS}")
        return {
            name: Qos(name, words(preempts), mode, grace, _named(_QOS_LIMITS, limits))
            for name, preempts, mode, grace, *limits in rows
        }

    @cached_property
    def default_accounts(self) -> dict[str, str]:
        rows = self._list("users", "withassoc", f"cluster={self.cluster_name}", "format=User,DefaultAccount")
        return {user.lower(): account for user, account in rows}

    @cached_property
    def lineages(self) -> dict[str, list[str]]:
        """Each account, with itself and all above it."""
        parents = {each.account: each.parent for each in self.associations if not each.user}

        def lineage(account: str) -> list[str]:
            return [account, *lineage(parents.get(account, ""))] if account else []

        return {account: lineage(account) for account in parents}

    @cached_property
    def fenced_accounts(self) -> set[str]:
        return {account for account, lineage in self.lineages.items() if FENCE_ACCOUNT in lineage}

    @property
    def fenced_users(self) -> set[str]:
        return {each.user for each in self.associations if each.user and each.account in self.fenced_accounts}

    @property
    def fence_limit(self) -> int | None:
        top = self.association("", FENCE_ACCOUNT, "")
        return int(top.limits["GrpSubmitJobs"]) if top and "GrpSubmitJobs" in top.limits else None

    @property
    def owners_associations(self) -> list[Association]:
        return [each for each in self.associations if each.account not in self.fenced_accounts]

    def accounts_of(self, user: str) -> set[str]:
        return {each.account for each in self._by_user.get(user.lower(), [])}

    def association(self, user: str, account: str, partition: str) -> Association | None:
        """The one that a job in that partition runs under."""
        found = {each.partition: each for each in self._by_user.get(user.lower(), []) if each.account == account}
        return found.get(partition.lower()) or found.get("")

    def users_without_association(self, grid_users: Collection[str]) -> list[str]:
        """The owners who have lately submitted a job that, by its account and partition, would still have none."""
        strangers = set()
        for user, named_account, partitions in self._jobs_without_association:
            account = named_account.lower() or self.default_accounts.get(user.lower(), "")
            if not all(self.association(user, account, partition) for partition in partitions.split(",")):
                strangers.add(user)
        return sorted(strangers - {"", *grid_users})

    @property
    def owners_limits(self) -> list[str]:
        """Who has a limit outside the fence, as "account physics" or "QOS long"."""
        limited = [each for each in self.owners_associations if each.limits]
        holders = [f"user {each.user}" if each.user else f"account {each.account}" for each in limited]
        holders += [f"QOS {name}" for name, qos in self.qos.items() if qos.limits and name != PILOTS_QOS]
        return list(dict.fromkeys(holders))

    @cached_property
    def _by_user(self) -> dict[str, list[Association]]:
        """The accounts' own are under the empty name."""
        found: dict[str, list[Association]] = {}
        for each in self.associations:
            found.setdefault(each.user.lower(), []).append(each)
        return found

    @cached_property
    def _jobs_without_association(self) -> set[tuple[str, ...]]:
        """A job with no association has the id 0 there, which spares slurmdbd a list of all jobs."""
        found = self._run(
            "sacct", "--allusers", "--allocations", "--noheader", "--parsable2", "--associations=0",
            f"--clusters={self.cluster_name}", f"--starttime=now-{RECENT_DAYS}days", "--format=User,Account,Partition",
        )  # fmt: skip
        return {tuple(line.split("|", 2)) for line in found if line}

    def _list(self, *arguments: str) -> list[list[str]]:
        return [line.split("|") for line in self._run("sacctmgr", "--noheader", "--parsable2", "list", *arguments)]


def _named(columns: str, values: list[str]) -> dict[str, str]:
    return {name: value for name, value in zip(words(columns), values, strict=True) if value}
