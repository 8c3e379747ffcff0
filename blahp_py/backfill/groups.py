"""The tree of groups: who is in which, and what each may have. docs/groups.md describes it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from blahp_py.errors import BadRequest
from blahp_py.text import excerpt

TOP = "."
"""Stands for what is above the top groups."""
MAX_GROUPS = 50
MAX_MEMBERS = 100
"""HTCondor's macros are text, so each use of a group's limit repeats the members."""
MAX_NUMBER = 10**9 - 1

LIMITS = ("max_idle", "max_running", "max_cores", "max_memory", "max_gpus", "max_minutes")
"""A subgroup can only lower them."""
DEFAULTS = ("default_cores", "default_memory_per_core", "default_minutes")
PLACES = ("partition", "gpu_partition", "qos")
SETTINGS = ("share", "account", *LIMITS, *DEFAULTS, *PLACES)

_MAY_BE_ZERO = ("share", "max_idle", "max_running", "max_gpus")
_WORD = "[a-z0-9][a-z0-9_-]*"
_NAME = re.compile(rf"(?=.{{1,60}}$){_WORD}(\.{_WORD})*")
_QUEUE = re.compile(r"\w[\w.-]{0,99}(@\w[\w.-]{0,63})?", re.ASCII)
# These go into HTCondor's configuration as they are, so none has a quote, a space or a dollar sign.
_MEMBER = re.compile(r"(user|vo):\w[\w.-]{0,99}|subject:https://[\w.:/~%+-]{1,200},[\w.:/~%+@=|-]{1,255}", re.ASCII)

Setting = int | str


@dataclass(frozen=True)
class Group:
    name: str
    members: tuple[str, ...] = ()
    settings: Mapping[str, Setting] = field(default_factory=dict)
    has_account: bool = False
    """Slurm is known to have it, with its users and QOS. Until then, jobs that charged it would be held."""

    @property
    def parent(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def share(self) -> int:
        return int(self.settings.get("share", 1))

    @property
    def account(self) -> str:
        return str(self.settings.get("account", self.name))

    @property
    def route(self) -> str:
        return "Backfill_" + re.sub("[.-]", "_", self.name)


class Tree:
    def __init__(self, groups: list[Group]) -> None:
        """Raises BadRequest for groups that do not fit together."""
        self._groups = {group.name: group for group in sorted(groups, key=lambda each: each.name.split("."))}
        _check_size(groups)
        for group in groups:
            _check_group(group)
            if group.parent and group.parent not in self._groups:
                raise BadRequest(f"{group.name} needs a group {group.parent} above it.")
        _check_distinct(groups)

    def __iter__(self) -> Iterator[Group]:
        """Each group comes before its subgroups."""
        return iter(self._groups.values())

    def __len__(self) -> int:
        return len(self._groups)

    def get(self, name: str) -> Group | None:
        return self._groups.get(name)

    def require(self, name: str) -> Group:
        if name not in self._groups:
            raise BadRequest(f"There is no group {excerpt(name)}. `blahp-py shares` lists them.")
        return self._groups[name]

    def with_groups(self, *changed: Group) -> "Tree":
        return Tree(list((self._groups | {group.name: group for group in changed}).values()))

    def without(self, name: str) -> "Tree":
        if subgroups := self.subgroups(self.require(name).name):
            raise BadRequest(f"Remove its subgroup {subgroups[0].name} first.")
        return Tree([group for group in self if group.name != name])

    def subgroups(self, parent: str) -> list[Group]:
        """Of the empty name or TOP, the top groups."""
        return [group for group in self if (group.parent or TOP) == (parent or TOP)]

    def division_version(self, parent: str) -> str:
        """Differs once a subgroup has come or gone, or got another share."""
        shares = [(group.name, group.share) for group in self.subgroups(parent)]
        return hashlib.sha256(repr(shares).encode()).hexdigest()[:16]

    def lineage(self, group: Group) -> list[Group]:
        """From the group itself up to the top."""
        return [group, *self.lineage(self._groups[group.parent])] if group.parent else [group]

    def setting(self, group: Group, name: str) -> Setting | None:
        """With what the group inherits."""
        found = [each.settings[name] for each in self.lineage(group) if name in each.settings]
        if not found:
            return None
        return min(found) if name in LIMITS else found[0]

    def members(self, group: Group) -> tuple[str, ...]:
        """A subgroup that names none has its parent's."""
        return next((each.members for each in self.lineage(group) if each.members), ())

    def memberships(self) -> dict[str, list[str]]:
        """By member, its groups. The highest of those that name it comes first, as its default."""
        found: dict[str, list[str]] = {}
        for group in sorted(self, key=lambda each: (not each.members, each.name.count("."))):
            for member in self.members(group):
                found.setdefault(member.lower(), []).append(group.name)
        return found

    def fraction(self, group: Group) -> float:
        """Of all groups' core-hours, while every group has work."""
        among = sum(each.share for each in self.subgroups(group.parent))
        own = group.share / among if among else 0
        return own * self.fraction(self._groups[group.parent]) if group.parent else own


def _check_size(groups: list[Group]) -> None:
    if len(groups) > MAX_GROUPS or sum(len(group.members) for group in groups) > MAX_MEMBERS:
        raise BadRequest(f"There can be {MAX_GROUPS} groups, with {MAX_MEMBERS} members in all.")


def is_group_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def _check_group(group: Group) -> None:
    if not is_group_name(group.name):
        raise BadRequest(
            f"'{excerpt(group.name)}' is no group's name. Use up to 60 letters, digits, _ and -, "
            "with a dot before a subgroup."
        )
    for member in group.members:
        check_member(member)
    for name, value in group.settings.items():
        _check_setting(name, value)


def check_member(member: str) -> None:
    if not _MEMBER.fullmatch(member):
        raise BadRequest(
            f"'{excerpt(member)}' is no member. Write user:NAME, vo:NAME or subject:https://ISSUER,SUBJECT."
        )


def _check_setting(name: str, value: Setting) -> None:
    if name not in SETTINGS:
        raise BadRequest(f"A group has no setting '{excerpt(name)}'. It has members, {', '.join(SETTINGS)}.")
    if name in ("account", *PLACES):
        form = _QUEUE if name.endswith("partition") else _NAME
        if not (isinstance(value, str) and form.fullmatch(value)):
            raise BadRequest(f"{name} must be one name of Slurm's, not '{excerpt(str(value))}'.")
        return
    least = 0 if name in _MAY_BE_ZERO else 1
    if type(value) is not int or not least <= value <= MAX_NUMBER:
        raise BadRequest(f"{name} must be a whole number from {least} up, with no unit, not '{excerpt(str(value))}'.")


def _check_distinct(groups: list[Group]) -> None:
    seen: dict[tuple[str, str], str] = {}
    for group in groups:
        for kind, name in ("route", group.route), ("account", group.account):
            if (other := seen.setdefault((kind, name), group.name)) != group.name:
                raise BadRequest(f"{other} and {group.name} would both have the {kind} {name}.")
