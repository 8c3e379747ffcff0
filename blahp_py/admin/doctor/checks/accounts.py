"""Slurm's accounting: the fence around the grid users, and the accounts that jobs will charge."""

from blahp_py.admin.doctor.checks.ledger import ledger_folders
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import FENCE_ACCOUNT, Survey

_RUN_FENCE = "Run fence.sh LIMIT USER..."
_DATABASE = "Slurm's accounting database"


def accounting(survey: Survey) -> Findings:
    cluster = survey.cluster
    if not cluster.has_accounting:
        problem = "Slurm keeps no accounting, so there is no fence, and no sacct to ask about a job that it forgot."
        yield warning(problem, cluster.place("AccountingStorageType"), "Set up slurmdbd.")
        return
    if not cluster.associations:
        fix = f"Run sacctmgr add cluster {cluster.setting('ClusterName')}."
        yield fault("slurmdbd does not know this cluster.", _DATABASE, fix)
    if "job_comment" not in cluster.flags("AccountingStoreFlags"):
        problem = "sacct will not show a job's CE id, owner and VO."
        yield warning(problem, cluster.place("AccountingStoreFlags"), "Add job_comment to AccountingStoreFlags.")


def fence(survey: Survey) -> Findings:
    cluster = survey.cluster
    if not cluster.has_accounting:
        return
    if not (fenced := _fenced_accounts(survey)):
        yield fault(
            f"There is no account {FENCE_ACCOUNT}, so a pilot can sbatch to any partition.", _DATABASE, _RUN_FENCE
        )
        return
    if not {"limits", "safe", "all"} & set(cluster.flags("AccountingStorageEnforce")):
        fix = "Include fence.conf, or set AccountingStorageEnforce=associations,limits."
        yield fault("Slurm does not enforce the fence.", cluster.place("AccountingStorageEnforce"), fix)
    yield from _submit_limit(survey)
    yield from _partitions(survey, fenced)
    yield from _ways_out(survey, fenced)


def accounts(survey: Survey) -> Findings:
    if not survey.cluster.has_accounting:
        return
    associations, place = survey.cluster.associations, survey.knob_place("BACKFILL_ACCOUNTS")
    known, fenced = {each.account for each in associations}, _fenced_accounts(survey)
    for account in sorted({account for listed in survey.account_map.values() for account in listed}):
        if account not in known:
            fix = f"Correct the name, or run sacctmgr add account {account} parent={FENCE_ACCOUNT}."
            yield fault(f"Slurm has no account {account}.", place, fix)
        elif fenced and account not in fenced:
            fix = f"Run sacctmgr modify account {account} set parent={FENCE_ACCOUNT}."
            yield fault(f"The account {account} is outside the fence.", place, fix)
    for user, listed in survey.mapped_users.items():
        for account in sorted(known.intersection(listed) - _accounts_of(survey, user)):
            fix = f"Run sacctmgr add user {user} account={account}."
            yield fault(f"Slurm does not let {user} charge {account}.", place, fix)
    for user in _grid_users(survey):
        if fenced and not _accounts_of(survey, user):
            yield fault(f"The grid user {user} has no account in Slurm.", _DATABASE, _RUN_FENCE)


def _fenced_users(survey: Survey) -> set[str]:
    fenced = _fenced_accounts(survey)
    return {each.user for each in survey.cluster.associations if each.user and each.account in fenced}


def _grid_users(survey: Survey) -> list[str]:
    """Those named, those behind the fence, and those for whom the gateway has run."""
    seen = set(ledger_folders().values()) - {"root", *survey.condor.knob("BACKFILL_TRUSTED_USERS").words}
    return sorted({*survey.named_users, *survey.mapped_users, *_fenced_users(survey), *seen})


def _accounts_of(survey: Survey, user: str) -> set[str]:
    return {each.account for each in survey.cluster.associations if each.user.lower() == user.lower()}


def _lineages(survey: Survey) -> dict[str, list[str]]:
    """Each account, with itself and all above it."""
    parents = {each.account: each.parent for each in survey.cluster.associations if not each.user}

    def lineage(account: str) -> list[str]:
        return [account, *lineage(parents.get(account, ""))] if account else []

    return {account: lineage(account) for account in parents}


def _fenced_accounts(survey: Survey) -> set[str]:
    return {account for account, lineage in _lineages(survey).items() if FENCE_ACCOUNT in lineage}


def _submit_limit(survey: Survey) -> Findings:
    top = next(each for each in survey.cluster.associations if each.account == FENCE_ACCOUNT and not each.user)
    if not top.submit_limit:
        yield fault(f"The account {FENCE_ACCOUNT} has no submit limit.", _DATABASE, _RUN_FENCE)
    elif int(top.submit_limit) < (survey.number("BACKFILL_MAX_JOBS") or 0):
        problem = f"Slurm refuses pilots past {top.submit_limit}, fewer than BACKFILL_MAX_JOBS."
        yield warning(problem, survey.knob_place("BACKFILL_MAX_JOBS"), "Lower it, or run fence.sh with a higher limit.")


def _partitions(survey: Survey, fenced: set[str]) -> Findings:
    lineages = _lineages(survey)
    for name, other in survey.other_partitions.items():
        if admitted := sorted(account for account in fenced if _admits(other, lineages[account])):
            fix = f"Include fence.conf before this line, or add {FENCE_ACCOUNT} to its DenyAccounts."
            fix = fix if other.get("AllowAccounts", "ALL") == "ALL" else "Take it out of AllowAccounts."
            yield fault(
                f"The partition {name} admits the account {admitted[0]}.", survey.cluster.place_of_partition(name), fix
            )
    if not any(_admits(survey.partition, lineages[account]) for account in fenced):
        problem = f"The pilots' own partition denies the account {FENCE_ACCOUNT}."
        yield fault(problem, survey.partition_place, "Put this line before fence.conf, and let it allow the account.")


def _admits(partition: dict[str, str], lineage: list[str]) -> bool:
    if (allowed := partition.get("AllowAccounts", "ALL")) != "ALL":
        return bool(set(allowed.split(",")) & set(lineage))
    return not set(partition.get("DenyAccounts", "").split(",")) & set(lineage)


def _ways_out(survey: Survey, fenced: set[str]) -> Findings:
    for user in _grid_users(survey):
        for account in sorted(_accounts_of(survey, user) - fenced):
            fix = f"Run fence.sh for {user}, and then sacctmgr delete user {user} account={account}."
            yield fault(f"The grid user {user} can charge {account}, outside the fence.", _DATABASE, fix)
