"""The node guard: keeps jobs off broken nodes, and off those that an admin or a monitor has blocked.

The rules are pure: `blocks`, `runs`, `black_holes`, `avoidance`, `checks` and `hostlist`. The rest, led by
`node_guard`, carries them out, and reaches the world only through `host`.
"""
