"""Makes this host see what a node has written. Every call blocks.

For up to a minute, an NFS client answers from its cache: that a name is absent, or that a file has its old size.
Opening a file or a folder makes it ask the server, and all of the host's processes share the answer.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path


def refresh(paths: Iterable[str]) -> None:
    """A folder stands for all that is in it. What is missing or unreadable is left for its reader to find."""
    trees = [Path(path) for path in paths]
    # From the root down, because a folder on the way can be new too.
    for folder in sorted({folder for tree in trees for folder in tree.parents}):
        refresh_names(folder)
    for tree in trees:
        _refresh_file(tree)
        for parent, _, names in os.walk(tree):
            for name in names:
                _refresh_file(Path(parent, name))


def refresh_names(folder: Path) -> None:
    """One entry is enough, and thousands of jobs can share an Iwd."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        next(entries, None)


def _refresh_file(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_file():
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
