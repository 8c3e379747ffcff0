"""What a policy or an admin decided, and why. It is a stored format: see docs/formats.md."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Decision:
    at: float
    policy: str
    """node, pool or gateway."""
    action: str
    subject: str
    """A range of nodes or a pool's target. Empty for the gateway."""
    reason: str
    scope: str = ""
    """Whom it binds, as `vo:NAME`, `account:NAME` or `user:NAME`. Empty for everyone."""
    by: str = ""
    """The admin or monitor that gave the order. Empty for a GAHP's own decision."""
    until: float = 0
    """When it lapses by itself, if it does."""
