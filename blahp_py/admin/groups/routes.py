"""The tree as HTCondor's configuration. job_router/condor/86-backfill-shares.conf includes the file."""

from collections.abc import Iterator, Mapping

from blahp_py.backfill import orders
from blahp_py.backfill.groups import DEFAULTS, PLACES, Group, Setting, Tree

PATH = orders.PATH.with_name("groups.conf")
NUMBERED_ROUTES = 31
_HEADER = "# Written by `blahp-py shares`, from groups.json. Do not edit it.\n"
_SIZES = ("max_cores", "max_memory", "max_gpus", "max_minutes", *DEFAULTS)

# For each kind of member, most specific first, what a job's is.
_MEMBER_IN_MACROS = {"subject": "$(BACKFILL_JOB_IDENTITY)", "user": "Owner", "vo": "$(BACKFILL_JOB_VO)"}
# A route's REQUIREMENTS cannot use macros.
_MEMBER_IN_ROUTES = {
    "subject": '(strcat(AuthTokenIssuer, ",", AuthTokenSubject) ?: "")',
    "user": "Owner",
    "vo": '(BackfillVO ?: x509UserProxyVOName ?: "")',
}
_WISH_IN_ROUTES = 'string(BatchProject ?: AcctGroup ?: AccountingGroup ?: "")'


def configuration(tree: Tree) -> str:
    if not tree:
        return _HEADER
    macros = "".join(f"{name} = {value}\n" for name, value in _macros(tree))
    group_of_job = _group_of_job(tree)
    routes = [_group_route(tree, group, group_of_job) for group in tree]
    routes += [numbered_route(number, f" && {group_of_job} is undefined") for number in range(NUMBERED_ROUTES)]
    return "".join([_HEADER, macros, *routes])


def numbered_route(number: int, condition: str = "") -> str:
    """The kit's own, for the jobs that also meet a condition."""
    attribute = "BackfillRoute" if number else "(BackfillRoute ?: 0)"
    requirements = f"{attribute} =?= {number} && JobUniverse == 5{condition}"
    return _route(f"Backfill{number}", requirements, "$(BACKFILL_JOBS_OF_A_ROUTE)", "$(BACKFILL_MAX_IDLE_JOBS)")


def _macros(tree: Tree) -> Iterator[tuple[str, str]]:
    yield "BACKFILL_GROUP_ROUTES", " ".join(group.route for group in tree)
    yield "BACKFILL_TOP_GROUPS", " ".join(group.name for group in tree.subgroups(""))
    memberships = {member: " ".join(groups) + " " for member, groups in tree.memberships().items()}
    own_groups = [f'{lookup} ?: ""' for lookup in _member_lookups(memberships, _MEMBER_IN_MACROS)]
    yield "BACKFILL_OWN_GROUPS", f"strcat({', '.join(own_groups)})"

    choices = ["(stringListMember($(BACKFILL_WISH), $(BACKFILL_OWN_GROUPS)) ? $(BACKFILL_WISH) : undefined)"]
    choices += _member_lookups(_default_groups(tree), _MEMBER_IN_MACROS)
    yield "BACKFILL_GROUP", f"({' ?: '.join(choices)})"

    # Admission refuses a job that names another's group before it looks at the size, so this shorter form will do.
    named = _lookup({group.name: group.name for group in tree}, "$(BACKFILL_WISH)")
    yield "BACKFILL_GROUP_IF_ADMITTED", f"({' ?: '.join([named, *choices[1:]])})"

    for name in ("account", *_SIZES, *PLACES):
        table = {group.name: value for group in tree if (value := _setting(tree, group, name)) is not None}
        key = "$(BACKFILL_GROUP_IF_ADMITTED)" if name in _SIZES else "$(BACKFILL_GROUP)"
        if table:
            yield f"BACKFILL_GROUP_{name.upper()}", _lookup(table, f'{key} ?: ""')


def _setting(tree: Tree, group: Group, name: str) -> Setting | None:
    if name in ("account", "qos") and not group.has_account:
        return None
    return group.account if name == "account" else tree.setting(group, name)


def _group_of_job(tree: Tree) -> str:
    """The router sees only jobs that are admitted, so one that names a group is in it."""
    named = _lookup({group.name: group.name for group in tree}, _WISH_IN_ROUTES)
    return f"({' ?: '.join([named, *_member_lookups(_default_groups(tree), _MEMBER_IN_ROUTES)])})"


def _default_groups(tree: Tree) -> dict[str, str]:
    return {member: groups[0] for member, groups in tree.memberships().items()}


def _member_lookups(by_member: Mapping[str, str], keys: Mapping[str, str]) -> Iterator[str]:
    for kind, key in keys.items():
        prefix = f"{kind}:"
        if table := {
            member.removeprefix(prefix): each for member, each in by_member.items() if member.startswith(prefix)
        }:
            yield _lookup(table, key)


def _lookup(table: Mapping[str, Setting], key: str) -> str:
    entries = (
        f"'{name}' = {value}" if isinstance(value, int) else f"'{name}' = \"{value}\"" for name, value in table.items()
    )
    return f"([ {'; '.join(entries)} ][{key}])"


def _group_route(tree: Tree, group: Group, group_of_job: str) -> str:
    """The router has no cap on running jobs alone. Counting the idle ones too keeps them within theirs."""
    idle, running = tree.setting(group, "max_idle"), tree.setting(group, "max_running")
    return _route(
        group.route,
        f'BackfillRoute =!= -1 && JobUniverse == 5 && {group_of_job} =?= "{group.name}"',
        "$(BACKFILL_JOBS_OF_A_ROUTE)" if running is None else running,
        "$(BACKFILL_MAX_IDLE_JOBS)" if idle is None else idle,
    )


def _route(name: str, requirements: str, jobs: Setting, idle_jobs: Setting) -> str:
    return (
        f"JOB_ROUTER_ROUTE_{name} @=end\n"
        f"    REQUIREMENTS {requirements}\n"
        f"    MaxJobs = {jobs}\n"
        f"    MaxIdleJobs = {idle_jobs}\n"
        "    SET BackfillOwnRoute true\n"
        "@end\n"
    )
