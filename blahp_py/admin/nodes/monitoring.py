"""The event handler of a monitor, which can start it for every node at once."""

import time
from pathlib import Path
from typing import Annotated

import typer

from blahp_py.admin.common.output import print_line
from blahp_py.admin.nodes.blocking import print_changes
from blahp_py.admin.nodes.naming import named_nodes
from blahp_py.backfill import orders
from blahp_py.errors import BadRequest
from blahp_py.guard import checks
from blahp_py.guard.blocks import Blocks
from blahp_py.notation.words import choices_in
from blahp_py.text import excerpt, one_line

CHECKS = Path("/etc/blahp-py/node-checks.toml")
MAX_CHECKS_SIZE = 1 << 20


def event(
    host: Annotated[str, typer.Argument(help="The node, with or without its domain, or NODE@CLUSTER.")],
    check: Annotated[str, typer.Argument(help="The service's name. For a host's own check, any word, such as host.")],
    state: Annotated[str, typer.Argument(help="OK, WARNING, CRITICAL, UNKNOWN, UP, DOWN or UNREACHABLE.")],
    state_type: Annotated[str, typer.Argument(help="SOFT or HARD.")],
    output: Annotated[list[str] | None, typer.Argument(help="What the check printed, for the reason.")] = None,
) -> None:
    """Be the event handler of Nagios or Icinga. It blocks a node for the groups that a failed check affects."""
    given = _event(host, check, state, state_type, " ".join(output or []))
    # A table that is broken must not keep a node blocked that has recovered.
    rules = [] if given.state in checks.RECOVERIES else checks.rules_for(given.check, _table())
    changes = checks.orders_for(given, rules, Blocks(orders.read(orders.PATH)), time.time())
    if changes:
        orders.append(orders.PATH, changes)
        print_changes(changes)
    else:
        is_known = rules or given.state in checks.RECOVERIES
        print_line("Nothing changes." if is_known else f"Nothing changes: {CHECKS} has no check {given.check}.")


def _event(host: str, check: str, state: str, state_type: str, output: str) -> checks.Event:
    nodes, cluster = named_nodes(host)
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
