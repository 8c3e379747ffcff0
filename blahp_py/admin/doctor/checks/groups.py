"""That the routes and Slurm's accounts follow the groups, and that each partition they name takes pilots."""

from blahp_py.admin.common.slurm_changes import Command
from blahp_py.admin.doctor.finding import DATABASE, Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey
from blahp_py.admin.groups import routes
from blahp_py.admin.groups.accounts import Accounts, why_shares_are_ignored
from blahp_py.admin.groups.places import missing_places
from blahp_py.backfill import group_file
from blahp_py.backfill.groups import Group, Tree
from blahp_py.errors import BadRequest

_APPLY = "Run blahp-py shares apply."


def in_routes(survey: Survey) -> Findings:
    tree, listed = survey.groups, survey.condor.knob("JOB_ROUTER_ROUTE_NAMES", "JOB_ROUTER")
    if listed.lists("Backfill") and not all(map(listed.lists, ["Backfill0", *(group.route for group in tree)])):
        problem = "All VOs and groups share one route, so one can keep the others out."
        yield warning(problem, listed.place, "Write your own routes, and then $(JOB_ROUTER_ROUTE_NAMES).")
    written = routes.PATH.read_text() if routes.PATH.exists() else routes.configuration(Tree([]))
    if written != routes.configuration(tree):
        yield fault("The routes are not those of the groups.", routes.PATH, _APPLY)
    for group in tree:
        if not tree.members(group) and not tree.subgroups(group.name):
            fix = f"Run blahp-py shares set {group.name} members=vo:NAME."
            yield warning(f"The group {group.name} has no members.", group_file.PATH, fix)
        if not group.has_account:
            yield fault(f"The jobs of {group.name} do not charge its account yet.", group_file.PATH, _APPLY)


def in_slurm(survey: Survey) -> Findings:
    yield from _other_partitions(survey)
    cluster, tree = survey.cluster, survey.groups
    if tree and (problem := why_shares_are_ignored(cluster)):
        fix = "Slurm's admin has to decide: fair-share needs slurmdbd and a weight, and orders the owners' jobs too."
        yield warning(problem, cluster.place("PriorityWeightFairshare"), fix)
    for group in tree:
        for place in missing_places(group, cluster, survey.config.settings):
            yield fault(f"Slurm has no {place}.", group_file.PATH, f"Correct it with blahp-py shares set {group.name}.")
    if tree and cluster.has_accounting:
        yield from _drift(Accounts(tree, cluster.accounting, survey.mapped_users), list(tree))


def _drift(accounts: Accounts, groups: list[Group]) -> Findings:
    try:
        accounts.check()
    except BadRequest as error:
        yield fault(str(error), DATABASE, "Until then, no group can be changed.")
        return
    for group in groups:
        if commands := list(accounts.commands_for(group)):
            problem = f"Slurm's account {group.account} differs from its group, by: {'; '.join(map(_gist, commands))}."
            yield fault(problem, DATABASE, _APPLY)


def _gist(command: Command) -> str:
    return " ".join(command[command.index("set") + 1 :] if "set" in command else command[2:5])


def _other_partitions(survey: Survey) -> Findings:
    """The pilots' main partition has checks of its own."""
    cluster = survey.cluster
    for name in survey.condor.knob("BACKFILL_GPU_PARTITION").words:
        targets = [each for each in survey.config.settings.targets(name) if each.cluster == cluster.name]
        if missing := [each.partition for each in targets if each.partition not in cluster.partitions]:
            yield fault(
                f"Slurm has no partition {missing[0]}.", survey.knob_place("BACKFILL_GPU_PARTITION"), "Correct it."
            )
    for name in sorted(survey.routed_partitions & survey.other_partitions.keys()):
        partition, place = cluster.partitions[name], cluster.place_of_partition(name)
        if survey.preemption and partition["PreemptMode"] == "OFF":
            problem = f"Pilots in the partition {name} are not preempted."
            yield warning(problem, place, f"Give it the PriorityTier and PreemptMode of {survey.partition_name}.")
        accounts = sorted(cluster.accounting.fenced_accounts) if cluster.has_accounting else []
        if accounts and not any(cluster.admits_account(partition, account) for account in accounts):
            fix = f"Take {accounts[0]} and the accounts around it out of DenyAccounts, or put them into AllowAccounts."
            yield fault(f"Pilots are sent to the partition {name}, which admits none of their accounts.", place, fix)
