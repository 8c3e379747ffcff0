"""What someone who has logged in may change. Any of them may read."""

from collections.abc import Iterable
from dataclasses import dataclass

from blahp_py.backfill.groups import TOP, is_group_name
from blahp_py.errors import BadRequest
from blahp_py.portal.refusals import Forbidden
from blahp_py.text import excerpt

VIEWER, ADMIN, MANAGER = "viewer", "admin", "manager:"


@dataclass(frozen=True)
class Caller:
    name: str
    """As changes are recorded. It begins with how they logged in."""
    roles: tuple[str, ...]
    """viewer, admin, or manager:GROUP."""

    @property
    def is_admin(self) -> bool:
        return ADMIN in self.roles

    @property
    def managed_groups(self) -> list[str]:
        return [role.removeprefix(MANAGER) for role in self.roles if role.startswith(MANAGER)]

    def manages(self, group: str) -> bool:
        """A manager of a group manages all below it too."""
        return self.is_admin or any(f"{group}.".startswith(f"{own}.") for own in self.managed_groups)

    def require_admin(self) -> None:
        if not self.is_admin:
            raise Forbidden("Only an admin may do that.")

    def require_manager(self, group: str) -> None:
        if group in ("", TOP):
            self.require_admin()
        elif not self.manages(group):
            raise Forbidden(f"Only an admin, or a manager of {excerpt(group)}, may do that.")


def read_roles(words: Iterable[str]) -> tuple[str, ...]:
    roles = tuple(dict.fromkeys(word.strip().lower() for word in words))
    for role in roles:
        is_manager = role.startswith(MANAGER) and is_group_name(role.removeprefix(MANAGER))
        if role not in (VIEWER, ADMIN) and not is_manager:
            raise BadRequest(f"'{excerpt(role)}' is no role. There are {VIEWER}, {ADMIN} and {MANAGER}GROUP.")
    return roles
