"""What a monitor's event means: the site's table of checks, and the orders that follow from it."""

import dataclasses
import fnmatch
import re
import tomllib
from dataclasses import dataclass
from typing import Any, NamedTuple

from blahp_py.errors import BadRequest
from blahp_py.guard.blocks import BLOCK, CHECK, EVERYONE, POLICY, UNBLOCK, Blocks, subject_of
from blahp_py.ledger.records import Decision
from blahp_py.text import excerpt

RECOVERIES = ("ok", "up")
FAILURES = ("warning", "critical", "down", "unknown", "unreachable")
_SAY_NOTHING = ("unknown", "unreachable")
"""The monitor could not look, so the node is neither better nor worse than it was."""
_GROUP = re.compile(r"(vo|account|user) *: *(\S.*)")


@dataclass(frozen=True)
class Rule:
    groups: tuple[str, ...]
    """As scopes."""
    states: tuple[str, ...] = ("critical", "down")
    soft: bool = False


class Event(NamedTuple):
    node: str
    cluster: str
    check: str
    state: str
    is_hard: bool
    output: str


def parse_table(text: str) -> dict[str, Rule]:
    """By the pattern of a check's name."""
    try:
        return {name.lower(): _rule(name, entry) for name, entry in tomllib.loads(text).items()}
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"it is not TOML: {error}") from None


def rules_for(check: str, table: dict[str, Rule]) -> list[Rule]:
    name = check.lower()
    return [rule for pattern, rule in table.items() if name == pattern or fnmatch.fnmatchcase(name, pattern)]


def orders_for(event: Event, rules: list[Rule], blocks: Blocks, now: float) -> list[Decision]:
    """Only what changes something, because a monitor repeats itself."""
    by = CHECK + event.check
    held = {each.scope for each in blocks.on_node(event.cluster, event.node) if each.by.lower() == by.lower()}
    failing = [rule for rule in rules if event.state in rule.states]
    affected = {scope for rule in failing for scope in rule.groups}
    wanted = {scope for rule in failing if event.is_hard or rule.soft for scope in rule.groups}
    cleared = set() if event.state in _SAY_NOTHING else held - affected
    reason = f"{event.check} is {event.state.upper()}" + (f": {event.output}" if event.output else "")
    subject = subject_of([event.node], event.cluster)
    changes = [(BLOCK, scope) for scope in sorted(wanted - held)] + [(UNBLOCK, scope) for scope in sorted(cleared)]
    return [Decision(now, POLICY, action, subject, reason, scope, by) for action, scope in changes]


def _rule(name: str, entry: Any) -> Rule:
    where, keys = f"[{excerpt(name)}]", [field.name for field in dataclasses.fields(Rule)]
    if not isinstance(entry, dict):
        raise BadRequest(f'{excerpt(name)} must be a table: a line {where}, then one such as groups = ["vo:cms"]')
    fields = {key.lower(): value for key, value in entry.items()}
    if unknown := sorted(fields.keys() - keys):
        advice = "A check's name needs quotes if it has a dot"
        raise BadRequest(f"{where} has the key {excerpt(unknown[0])}, and the keys are {', '.join(keys)}. {advice}")
    states = _words(fields.get("states", list(Rule.states)), f"{where} states")
    if wrong := [state for state in states if state not in FAILURES]:
        raise BadRequest(f"{where} has the state {excerpt(wrong[0])}, and the states are {', '.join(FAILURES)}")
    if not isinstance(soft := fields.get("soft", False), bool):
        raise BadRequest(f"{where} soft must be true or false")
    return Rule(tuple(_scope(group, where) for group in _words(fields.get("groups"), f"{where} groups")), states, soft)


def _words(value: object, what: str) -> tuple[str, ...]:
    words = [value] if isinstance(value, str) else value
    if not (isinstance(words, list) and words and all(isinstance(word, str) for word in words)):
        raise BadRequest(f"{what} must be a list of strings in quotes")
    return tuple(word.strip().lower() for word in words)


def _scope(group: str, where: str) -> str:
    if group == "everyone":
        return EVERYONE
    if not (found := _GROUP.fullmatch(group)) or "," in group:
        raise BadRequest(
            f"{where} has the group '{excerpt(group)}'. Write everyone, vo:NAME, account:NAME or user:NAME"
        )
    return f"{found[1]}:{found[2]}"
