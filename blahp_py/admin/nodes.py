"""`blahp-py nodes`. A monitor can start it for every node at once, so only the queries import the archive."""

import itertools
import operator
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from blahp_py.admin.common.cluster import Cluster
from blahp_py.admin.common.ordering import MAX_REASON, admin_name
from blahp_py.admin.common.output import JsonOption, print_line, warn
from blahp_py.admin.common.subcommands import is_alone
from blahp_py.admin.querying.formats import CsvOption, Format, Row, local_time, print_rows
from blahp_py.admin.querying.options import ArchiveOption, GatewayOption
from blahp_py.admin.querying.times import parse_time
from blahp_py.admin.querying.words import choices_in, words_in
from blahp_py.backfill import checks, hostlist, orders
from blahp_py.backfill.avoidance import Layout
from blahp_py.backfill.blocks import BLOCK, EVERYONE, POLICY, UNBLOCK, Blocks, nodes_in, subject_of, touches
from blahp_py.config.loading import load_config
from blahp_py.config.places import Places
from blahp_py.errors import BadRequest, GatewayError
from blahp_py.ledger.records import Decision
from blahp_py.slurm.cluster_name import usual_name
from blahp_py.text import excerpt, one_line, printable

CHECKS = Path("/etc/blahp-py/node-checks.toml")
MAX_CHECKS_SIZE = 1 << 20
TABLE_LIMIT = 50
MAX_HOURS = 100_000

command = typer.Typer(rich_markup_mode=None)

Nodes = Annotated[str, typer.Argument(metavar="NODES", help="As Slurm writes them: n7, n[01-04], or m1@CLUSTER.")]
Vos = Annotated[list[str] | None, typer.Option("--vo", metavar="NAMES", help="For these VOs, split by commas.")]
Accounts = Annotated[list[str] | None, typer.Option("--account", metavar="NAMES", help="For these Slurm accounts.")]
Users = Annotated[list[str] | None, typer.Option("--user", metavar="NAMES", help="For these Unix users.")]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. Users can read it.")]

_field = operator.itemgetter
_COLUMNS: dict[str, Callable[[Row], object]] = {
    "nodes": _field("nodes"),
    "for": _field("group"),
    "until": lambda row: local_time(row["lapses_at"]),
    "by": _field("by"),
    "reason": _field("reason"),
}
_FIELDS = ["gateway", "nodes", "group", "at", "lapses_at", "by", "reason"]


@command.callback(invoke_without_command=True)
def _nodes(
    context: typer.Context,
    gateway: GatewayOption = "",
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    url: ArchiveOption = None,
) -> None:
    """List, block and unblock nodes. By itself, it lists the blocks."""
    if is_alone(context):
        _list(gateway, as_json, as_csv, url)


@command.command("list")
def _list(
    gateway: GatewayOption = "", as_json: JsonOption = False, as_csv: CsvOption = False, url: ArchiveOption = None
) -> None:
    """List the nodes that are blocked or on trial."""
    from blahp_py.admin.querying.opening import current_archive
    from blahp_py.archive.nodes import blocks_by_gateway, node_history

    form = Format.chosen(as_json, as_csv)
    with current_archive(url) as archive:
        own_orders = orders.read(orders.PATH) if url is None else None
        found = blocks_by_gateway(node_history(archive), archive.gateway, own_orders)
    rows = [
        {"state": each.state, **_row(host, each.decision), "nodes": each.range}
        for host, blocks in found.items()
        if gateway in ("", host)
        for each in blocks.standing(time.time())
    ]
    _print(form, rows, "state", "since")


@command.command()
def history(
    nodes: Annotated[str | None, typer.Argument(metavar="[NODES]", help="Only what concerns these.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2h, 3d or 2026-01-31.")] = None,
    limit: Annotated[int | None, typer.Option(min=0, max=2**62, help=f"0 for all. A table has {TABLE_LIMIT}.")] = None,
    gateway: GatewayOption = "",
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    url: ArchiveOption = None,
) -> None:
    """List every block, trial and unblock with its reason, newest first."""
    from blahp_py.admin.querying.opening import current_archive
    from blahp_py.archive.nodes import node_history

    form, asked = Format.chosen(as_json, as_csv), None if nodes is None else _named(nodes)
    with current_archive(url) as archive:
        found = node_history(archive, printable(gateway), None if since is None else parse_time(since))
    matching = (each for each in found if asked is None or touches(each.subject, *asked))
    is_cut = limit is None and form is Format.TABLE
    shown = itertools.islice(matching, TABLE_LIMIT if is_cut else limit or None)
    _print(form, [{"action": each.action, **_row(each.gateway, Decision(*each[2:]))} for each in shown], "action", "at")
    if is_cut and next(matching, None):
        warn(f"these are the newest {TABLE_LIMIT}. --limit 0 shows all.")


@command.command()
def block(
    nodes: Nodes,
    reason: Reason,
    vo: Vos = None,
    account: Accounts = None,
    user: Users = None,
    hours: Annotated[float | None, typer.Option(help="Lift it after so many hours.")] = None,
) -> None:
    """Keep new and pending jobs off nodes, by default everyone's."""
    if hours is not None and not 0 < hours <= MAX_HOURS:
        raise BadRequest(f"--hours must be above 0, and at most {MAX_HOURS:,}.")
    named, scopes = _named(nodes), _scopes(vo, account, user)
    _check_with_slurm(*named)
    _order(BLOCK, subject_of(*named), reason, scopes, time.time() + 3600 * hours if hours else 0)


@command.command()
def unblock(nodes: Nodes, reason: Reason, vo: Vos = None, account: Accounts = None, user: Users = None) -> None:
    """Lift blocks, whoever set them. With no VO, account or user, lift all on these nodes."""
    named = _named(nodes)
    _order(UNBLOCK, subject_of(*named), reason, _scopes(vo, account, user))
    for left in Blocks(orders.read(orders.PATH)).standing(time.time()):
        if touches(left.range, *named):
            warn(f"{left.range} is still blocked for {left.decision.scope or 'everyone'}: {left.decision.reason}")


@command.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def event(
    host: Annotated[str, typer.Argument(help="The node, with or without its domain, or NODE@CLUSTER.")],
    check: Annotated[str, typer.Argument(help="The service's name. For a host's own check, any word, such as host.")],
    state: Annotated[str, typer.Argument(help="OK, WARNING, CRITICAL, UNKNOWN, UP, DOWN or UNREACHABLE.")],
    state_type: Annotated[str, typer.Argument(help="SOFT or HARD.")],
    output: Annotated[list[str] | None, typer.Argument(help="What the check printed, for the reason.")] = None,
) -> None:
    """Be the event handler of Nagios or Icinga: block a node for the groups that a failed check affects."""
    given = _event(host, check, state, state_type, " ".join(output or []))
    # A table that is broken must not keep a node blocked that has recovered.
    rules = [] if given.state in checks.RECOVERIES else checks.rules_for(given.check, _table())
    changes = checks.orders_for(given, rules, Blocks(orders.read(orders.PATH)), time.time())
    if changes:
        _give(changes)
    else:
        is_known = rules or given.state in checks.RECOVERIES
        print_line("Nothing changes." if is_known else f"Nothing changes: {CHECKS} has no check {given.check}.")


def _event(host: str, check: str, state: str, state_type: str, output: str) -> checks.Event:
    nodes, cluster = _named(host)
    states = choices_in([state], "STATE", (*checks.RECOVERIES, *checks.FAILURES))
    kinds = choices_in([state_type], "STATE_TYPE", ("soft", "hard"))
    if [len(nodes), len(states), len(kinds)] != [1, 1, 1] or not check.strip():
        raise BadRequest("An event has one host, one check, one state and one state type.")
    node = nodes[0].partition(".")[0]
    return checks.Event(node, cluster, excerpt(check.strip(), 200), states[0], kinds == ["hard"], one_line(output, 200))


def _table() -> dict[str, checks.Rule]:
    try:
        if CHECKS.stat().st_size > MAX_CHECKS_SIZE:
            raise BadRequest(f"it is larger than {MAX_CHECKS_SIZE >> 20} MiB")
        return checks.parse_table(CHECKS.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise BadRequest(f"{CHECKS} is missing. It says which groups each check affects.") from None
    except UnicodeError:
        raise BadRequest(f"{CHECKS}: it is not in UTF-8.") from None
    except BadRequest as error:
        raise BadRequest(f"{CHECKS}: {error}.") from None


def _named(text: str) -> tuple[list[str], str]:
    nodes, cluster = nodes_in(text)
    if not nodes or ("@" in text and not hostlist.is_name(cluster)):
        raise BadRequest(f"'{excerpt(text)}' names no nodes. Write n7, n[01-04], or m[1-2]@CLUSTER.")
    return nodes, cluster and usual_name(cluster, load_config(Places.of_this_user()).environment.get("SLURM_CONF"))


def _scopes(*given: list[str] | None) -> list[str]:
    scopes = []
    for kind, values in zip(("vo", "account", "user"), given, strict=True):
        # An unset variable in a script must not turn one VO's block into everyone's.
        if values and not words_in(values):
            raise BadRequest(f"--{kind} is empty.")
        scopes += [f"{kind}:{name.lower()}" for name in words_in(values)]
    return list(dict.fromkeys(scopes)) or [EVERYONE]


def _check_with_slurm(nodes: list[str], cluster: str) -> None:
    """A range can have gaps, and a node can be blocked while Slurm is down."""
    try:
        names = frozenset(node.name for node in Cluster(load_config(Places.of_this_user()), cluster).nodes)
    except GatewayError as error:
        warn(f"the names could not be checked: {error}")
        return
    layout = Layout({"": names} if names else {})
    if unknown := [node for node in nodes if not layout.spelling(node)]:
        message = f"Slurm has no node {excerpt(subject_of(unknown, cluster), 200)}"
        if len(unknown) == len(nodes):
            raise BadRequest(f"{message}, so nothing was blocked.")
        warn(f"{message}. The block holds for the others, and for these if Slurm gets them.")


def _order(action: str, subject: str, reason: str, scopes: list[str], until: float = 0) -> None:
    if not (reason := one_line(reason, MAX_REASON)):
        raise BadRequest("--reason is empty.")
    by, now = admin_name(), time.time()
    _give([Decision(now, POLICY, action, subject, reason, scope, by, until) for scope in scopes])


def _give(decisions: list[Decision]) -> None:
    orders.append(orders.PATH, decisions)
    for each in decisions:
        print_line(f"{each.action.capitalize()}ed {each.subject} for {each.scope or 'everyone'}.")


def _row(gateway: str, decision: Decision) -> dict[str, Any]:
    group, by = decision.scope or "everyone", decision.by or "guard"
    values = (gateway, decision.subject, group, decision.at, decision.until or None, by, decision.reason)
    return dict(zip(_FIELDS, values, strict=True))


def _print(form: Format, rows: list[dict[str, Any]], first: str, time_heading: str) -> None:
    table: dict[str, Callable[[Row], object]]
    table = {time_heading: lambda row: local_time(row["at"]), first: _field(first), **_COLUMNS}
    if len({row["gateway"] for row in rows}) > 1:
        table = {"gateway": _field("gateway"), **table}
    print_rows(form, [first, *_FIELDS], rows, table)
