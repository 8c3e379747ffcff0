"""Where the grid users' ledgers are."""

from pathlib import Path

from blahp_py.admin.common.tools import is_user
from blahp_py.ledger.location import FALLBACK_FOLDER, FALLBACK_PREFIX, SITE_FOLDER


def ledger_folders() -> dict[Path, str]:
    """With the user whom each is named after."""
    folders = {path: path.name for path in SITE_FOLDER.glob("*")}
    folders |= {path: path.name.removeprefix(FALLBACK_PREFIX) for path in FALLBACK_FOLDER.glob(f"{FALLBACK_PREFIX}*")}
    return {path: user for path, user in sorted(folders.items()) if is_user(user)}
