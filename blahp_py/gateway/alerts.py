"""How the gateway tells an admin that it has left something alone."""

import logging

from blahp_py.gateway.ports import Ports
from blahp_py.ledger.records import Decision

log = logging.getLogger(__name__)


def call_admin(ports: Ports, action: str, reason: str) -> None:
    """The decision raises the alert BlahpOrphansLeft."""
    log.error("%s", reason)
    ports.ledger.decide(Decision(ports.clock.now().wall, "orphans", action, "", reason))
