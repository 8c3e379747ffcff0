"""Where a user's ledger lives."""

from pathlib import Path

from blahp_py.host.account import private_folder, user_name

SITE_FOLDER = Path("/var/lib/blahp-py")
FALLBACK_FOLDER = Path("/var/tmp")
FALLBACK_PREFIX = "blahp-py-"
FILE_NAME = "ledger.sqlite"


def fallback_folder() -> Path:
    return FALLBACK_FOLDER / f"{FALLBACK_PREFIX}{user_name()}"


def ledger_folder() -> Path:
    """Made if need be, and checked to be this user's alone."""
    if SITE_FOLDER.is_dir():
        try:
            return private_folder(SITE_FOLDER / user_name())
        except PermissionError:
            pass
    return private_folder(fallback_folder())
