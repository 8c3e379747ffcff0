"""The blocks of nodes, as the pages and the metrics show them."""

import time

from blahp_py.archive.database import Archive
from blahp_py.archive.nodes import blocks_by_gateway, node_history
from blahp_py.guard.blocks import Standing
from blahp_py.portal.keeper import Keeper


def current_blocks(archive: Archive, keeper: Keeper, gateway: str) -> dict[str, list[Standing]]:
    """By gateway. A service that copies runs on one, and can read its orders themselves."""
    own_orders, now = keeper.orders.current() if keeper.is_copying else None, time.time()
    found = blocks_by_gateway(node_history(archive, gateway), archive.gateway, own_orders)
    return {host: blocks.standing(now) for host, blocks in found.items() if gateway in ("", host)}
