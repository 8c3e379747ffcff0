"""The groups' shares and members."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from blahp_py.backfill import group_file
from blahp_py.backfill.groups import MAX_GROUPS, MAX_MEMBERS, TOP, Group, Tree, check_member, is_group_name
from blahp_py.errors import BadRequest
from blahp_py.portal.access.roles import Caller
from blahp_py.portal.backend.context import Context
from blahp_py.portal.commands import Done
from blahp_py.portal.fields import Line, Name, Order
from blahp_py.portal.refusals import Forbidden, NotFound
from blahp_py.text import excerpt

WHOLE = 100
Members = Annotated[list[Name], Field(max_length=MAX_MEMBERS, examples=[["user:pilot"]])]


class SharesOrder(Order):
    parent: Line = Field(description="The group whose share is divided. Empty for the top groups.")
    version: Name = Field(description="That of the division as it was read. If it has changed since, nothing is saved.")
    shares: dict[Name, Annotated[int, Field(ge=0, le=WHOLE)]] = Field(
        max_length=MAX_GROUPS, description=f"For each subgroup, by its full name. They add up to {WHOLE}."
    )


class MembersOrder(Order):
    add: Members = Field(default=[], description="As `members=` of `blahp-py shares set` takes them.")
    remove: Members = Field(default=[])


@dataclass(frozen=True)
class Subgroup:
    name: str
    share: int
    """Its weight, as it is stored."""
    percent: int
    """Of its parent's share, rounded so that they add up to 100."""
    due: float
    """Its part of all groups' core-hours."""
    members: list[str]
    """With none, it has its parent's."""


@dataclass(frozen=True)
class Division:
    parent: str
    """Empty for the top groups."""
    version: str
    subgroups: list[Subgroup]


class Groups:
    def __init__(self, context: Context) -> None:
        self._context = context

    def divisions(self, caller: Caller | None) -> list[Division]:
        """A manager gets only those of their own groups."""
        tree = self._tree()
        parents = [name for name in ["", *(group.name for group in tree)] if tree.subgroups(name)]
        if caller and caller.managed_groups:
            parents = [name for name in parents if caller.manages(name)]
        return [_division(tree, name) for name in parents]

    def divide(self, caller: Caller, order: SharesOrder) -> Done:
        parent = order.parent.lower()
        caller.require_manager(parent)
        tree, shares = self._tree(), {name.lower(): share for name, share in order.shares.items()}
        if parent:
            _require(tree, parent)
        if sum(shares.values()) != WHOLE:
            raise BadRequest(f"The shares must add up to {WHOLE}, not {sum(shares.values())}.")
        names = [group.name for group in tree.subgroups(parent)]
        is_as_seen = order.version == tree.division_version(parent)  # If not, the command says so.
        if not all(map(is_group_name, shares)) or (is_as_seen and shares.keys() != set(names)):
            raise BadRequest(f"Give a share to each of these, and to no other: {', '.join(names)}.")
        words = [parent or TOP, *(f"{name}={share}" for name, share in shares.items())]
        return self._context.change(caller, "shares divide", words, if_version=order.version, reason=order.reason)

    def change_members(self, caller: Caller, name: str, order: MembersOrder) -> Done:
        """A manager moves their own people between subgroups. A new member gets an account, so that takes an admin."""
        name = name.lower()
        caller.require_manager(name.rpartition(".")[0])
        tree = self._tree()
        group = _require(tree, name)
        if not (order.add or order.remove):
            raise BadRequest("Name a member to add or to remove.")
        for member in *order.add, *order.remove:
            check_member(member)
        if not caller.is_admin:
            _require_known(tree, caller, group, order.add)
        words = [*(f"members-={each}" for each in order.remove), *(f"members+={each}" for each in order.add)]
        return self._context.change(caller, "shares set", [name, *words], reason=order.reason)

    def _tree(self) -> Tree:
        self._context.require_gateway()
        return group_file.read()


def _require(tree: Tree, name: str) -> Group:
    if not (group := tree.get(name)):
        raise NotFound(f"There is no group {excerpt(name)}.")
    return group


def _require_known(tree: Tree, manager: Caller, group: Group, members: list[str]) -> None:
    highest = [each for each in tree.lineage(group) if manager.manages(each.name)][-1]
    below = (each for each in tree if highest in tree.lineage(each))
    known = {member.lower() for each in below for member in tree.members(each)}
    for member in members:
        if member.lower() not in known:
            raise Forbidden(f"{member} is in no group of {highest.name}, so only an admin may add it.")


def _division(tree: Tree, parent: str) -> Division:
    groups = tree.subgroups(parent)
    subgroups = [
        Subgroup(group.name, group.share, percent, tree.fraction(group), list(group.members))
        for group, percent in zip(groups, percents([group.share for group in groups]), strict=True)
    ]
    return Division(parent, tree.division_version(parent), subgroups)


def percents(weights: list[int]) -> list[int]:
    """Whole numbers that add up to 100. What rounding leaves over goes to the largest remainders."""
    weights = weights if any(weights) else [1] * len(weights)
    parts = [divmod(WHOLE * weight, sum(weights)) for weight in weights]
    by_remainder = sorted(range(len(parts)), key=lambda index: -parts[index][1])
    rounded_up = by_remainder[: WHOLE - sum(whole for whole, _ in parts)]
    rounded = [whole + (index in rounded_up) for index, (whole, _) in enumerate(parts)]
    for index, weight in enumerate(weights):
        if weight and not rounded[index]:  # Saved as 0, it would give that group nothing.
            rounded[rounded.index(max(rounded))] -= 1
            rounded[index] = 1
    return rounded
