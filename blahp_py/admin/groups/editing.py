"""Reads the KEY=VALUE words by which an admin changes groups, as with sacctmgr."""

import dataclasses
import re

from blahp_py.backfill.groups import SETTINGS, TOP, Group, Setting, Tree
from blahp_py.errors import BadRequest
from blahp_py.text import excerpt

_ASSIGNMENT = re.compile(r"\s*([\w.-]*\w)\s*([+-]?)=(.*)", re.DOTALL)
# A subject has a comma of its own.
_BETWEEN_MEMBERS = re.compile(r"[\s,]+(?=(?:user|vo|subject):)|\s+", re.IGNORECASE)
_CASE_MATTERS = ("partition", "gpu_partition")


def with_assignments(tree: Tree, name: str, words: list[str]) -> Tree:
    group = old = tree.get(name) or Group(name)
    for word in words:
        key, operator, value = _parts(word)
        key = key.replace("-", "_")
        if key in ("members", "member"):
            group = _with_members(group, operator, value)
        else:
            group = _with_setting(group, key, operator, value)
    return tree.with_groups(dataclasses.replace(group, has_account=old.has_account and group.account == old.account))


def with_division(tree: Tree, parent: str, words: list[str], seen_version: str | None = None) -> Tree:
    """It can change nothing but the shares of the parent's subgroups."""
    prefix = "" if parent == TOP else f"{tree.require(parent).name}."
    if seen_version not in (None, tree.division_version(parent)):
        raise BadRequest("Someone else has changed these shares meanwhile, so yours were not saved.")
    changed = []
    for word in words:
        name, operator, share = _parts(word)
        subgroup = tree.require(prefix + name.removeprefix(prefix))
        changed.append(_with_setting(subgroup, "share", operator, share))
    return tree.with_groups(*changed)


def _parts(word: str) -> tuple[str, str, str]:
    if not (found := _ASSIGNMENT.fullmatch(word)):
        raise BadRequest(f"Write NAME=VALUE, not '{excerpt(word)}'.")
    return found[1].lower(), found[2], found[3].strip()


def _with_members(group: Group, operator: str, text: str) -> Group:
    named = {member.lower(): member for member in map(_member, _BETWEEN_MEMBERS.split(text.strip(","))) if member}
    present = {member.lower(): member for member in group.members}
    if operator == "-":
        if strangers := named.keys() - present.keys():
            raise BadRequest(f"{group.name} has no member {excerpt(min(strangers))}.")
        members = {key: member for key, member in present.items() if key not in named}
    else:
        members = present | named if operator == "+" else named
    return dataclasses.replace(group, members=tuple(members.values()))


def _member(text: str) -> str:
    kind, colon, name = text.partition(":")
    return kind.lower() + colon + name


def _with_setting(group: Group, key: str, operator: str, text: str) -> Group:
    if operator:
        raise BadRequest(f"Only members can be changed with {operator}=.")
    settings = {name: value for name, value in group.settings.items() if name != key}
    if text or key not in SETTINGS:  # The tree refuses an unknown key.
        settings[key] = _value(key, text)
    return dataclasses.replace(group, settings=settings)


def _value(key: str, text: str) -> Setting:
    if key in _CASE_MATTERS:
        return text
    if key in ("account", "qos"):
        return text.lower()
    number = text.removesuffix("%") if key == "share" else text
    return int(number) if re.fullmatch("[0-9]{1,12}", number) else text
