"""The blocks of nodes, as the pages and the metrics show them."""

import time

from blahp_py.archive.database import Archive
from blahp_py.archive.nodes import blocks_by_gateway, node_history
from blahp_py.guard.blocks import Standing
from blahp_py.portal.sync_loop import SyncLoop


def current_blocks(archive: Archive, sync_loop: SyncLoop, gateway: str) -> dict[str, list[Standing]]:
    """By gateway. A service that copies runs on one, and can read its orders themselves."""
    own_orders, now = sync_loop.orders.current() if sync_loop.is_copying else None, time.time()
    found = blocks_by_gateway(node_history(archive, gateway), archive.gateway, own_orders)
    return {host: blocks.standing(now) for host, blocks in found.items() if gateway in ("", host)}
