"""Slurm's accounting: the fence around the grid users, and the accounts that jobs will charge."""

from blahp_py.admin.common.associations import FENCE_ACCOUNT
from blahp_py.admin.common.enforcement import ENFORCE, enforced, harm_of_associations, harm_of_limits
from blahp_py.admin.common.slurm_conf import merged
from blahp_py.admin.common.tools import is_user
from blahp_py.admin.doctor.finding import DATABASE, Finding, Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey


def accounting(survey: Survey) -> Findings:
    cluster = survey.cluster
    if not cluster.has_accounting:
        problem = "Slurm keeps no accounting, so there is no sacct to ask about a job that it forgot, nor a fence."
        yield warning(problem, cluster.place("AccountingStorageType"), "Set up slurmdbd.")
        return
    if not cluster.accounting.associations:
        fix = f"Run sacctmgr add cluster {cluster.setting('ClusterName')}."
        yield fault("slurmdbd does not know this cluster.", DATABASE, fix)
    key = "AccountingStoreFlags"
    if "job_comment" not in cluster.flags(key):
        problem = "sacct will not show a job's CE id, owner and VO."
        yield warning(problem, cluster.place(key), f"Set {cluster.line_with(key, 'job_comment')}.")


def fence(survey: Survey) -> Findings:
    if not survey.cluster.has_accounting:
        return
    if not survey.cluster.accounting.fenced_accounts:
        problem = f"There is no account {FENCE_ACCOUNT}, so a pilot can sbatch to any partition."
        yield fault(problem, DATABASE, _run_fence(survey))
        return
    yield from _enforcement(survey)
    yield from _submit_limit(survey)
    yield from _partitions(survey)
    yield from _ways_out(survey)


def accounts(survey: Survey) -> Findings:
    for user in survey.mapped_users:
        if not is_user(user):
            fix = f"Correct the name, or run useradd -m {user}."
            yield _about_user(survey, user, f"This host has no user {user}.", fix)
    if survey.cluster.has_accounting:
        yield from _routes_accounts(survey)
        yield from _users_without_account(survey)


def _routes_accounts(survey: Survey) -> Findings:
    database, place = survey.cluster.accounting, survey.knob_place("BACKFILL_ACCOUNTS")
    known, fenced = set(database.lineages), database.fenced_accounts
    for account in sorted({account for listed in survey.account_map.values() for account in listed}):
        if account not in known:
            fix = f"Correct the name, or run sacctmgr add account {account} parent={FENCE_ACCOUNT}."
            yield fault(f"Slurm has no account {account}.", place, fix)
        elif fenced and account not in fenced:
            fix = f"Run sacctmgr modify account {account} set parent={FENCE_ACCOUNT}."
            yield fault(f"The account {account} is outside the fence.", place, fix)
    for user, listed in survey.charging_users.items():
        for account in sorted(known.intersection(listed) - database.accounts_of(user)):
            fix = f"Run sacctmgr add user {user} account={account}."
            yield fault(f"Slurm does not let {user} charge {account}.", place, fix)


def _users_without_account(survey: Survey) -> Findings:
    database = survey.cluster.accounting
    is_fenced = survey.has_routes and bool(database.fenced_accounts)
    if not is_fenced and "associations" not in enforced(survey.cluster):
        return
    for user in survey.grid_users:
        if not database.accounts_of(user):
            fix = f"Run sacctmgr add user {user} account={FENCE_ACCOUNT if is_fenced else 'ACCOUNT'}."
            yield _about_user(survey, user, f"The grid user {user} has no account in Slurm.", fix)


def _about_user(survey: Survey, user: str, problem: str, fix: str) -> Finding:
    """A site that has only switched GAHPs ran with the same map files before, and may never use this line."""
    level = warning if survey.is_switched_only and user not in survey.named_users else fault
    return level(problem, survey.mapped_users.get(user, DATABASE), fix)


def _enforcement(survey: Survey) -> Findings:
    cluster = survey.cluster
    if "associations" not in enforced(cluster):
        harm = harm_of_associations(cluster, survey.grid_users)
        added = "associations" if harm_of_limits(cluster) else "associations,limits"
        fix = f"Set {cluster.line_with(ENFORCE, added)}." + (f" But take care. {harm}" if harm else "")
        yield fault("Slurm does not enforce the fence.", cluster.place(ENFORCE), fix)
    elif "limits" not in enforced(cluster):
        harm = harm_of_limits(cluster)
        fix = f"Set {cluster.line_with(ENFORCE, 'limits')}." + (f" But take care. {harm}" if harm else "")
        level = warning if harm else fault
        yield level("Slurm does not enforce the fence's submit limit.", cluster.place(ENFORCE), fix)


def _submit_limit(survey: Survey) -> Findings:
    limit = survey.cluster.accounting.fence_limit
    if limit is None:
        yield fault(f"The account {FENCE_ACCOUNT} has no submit limit.", DATABASE, _run_fence(survey))
    elif limit < (survey.number("BACKFILL_MAX_JOBS") or 0):
        problem = f"Slurm refuses pilots past {limit}, fewer than BACKFILL_MAX_JOBS."
        yield warning(problem, survey.knob_place("BACKFILL_MAX_JOBS"), f"Set it to {limit}, or raise fence.sh's limit.")


def _partitions(survey: Survey) -> Findings:
    cluster = survey.cluster
    fenced = sorted(cluster.accounting.fenced_accounts)
    for name, other in survey.other_partitions.items():
        if name in survey.pilots_partitions:
            continue
        if admitted := [account for account in fenced if cluster.admits_account(other, account)]:
            fix = f"Set DenyAccounts={merged(other.get('DenyAccounts', ''), cluster.accounts_to_deny)}."
            if other.get("AllowAccounts", "ALL") != "ALL":
                fix = "Take it, and the accounts above it, out of AllowAccounts."
            problem = f"The partition {name} admits the account {admitted[0]}."
            yield fault(problem, cluster.place_of_partition(name), fix)


def _ways_out(survey: Survey) -> Findings:
    database = survey.cluster.accounting
    for user in survey.grid_users:
        for account in sorted(database.accounts_of(user) - database.fenced_accounts):
            fix = f"Run fence.sh for {user}, and then sacctmgr delete user {user} account={account}."
            yield fault(f"The grid user {user} can charge {account}, outside the fence.", DATABASE, fix)


def _run_fence(survey: Survey) -> str:
    limit = survey.number("BACKFILL_MAX_JOBS") or "LIMIT"
    return f"Run fence.sh {limit} {' '.join(survey.grid_users) or 'USER...'}."
