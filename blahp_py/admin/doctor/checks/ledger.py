"""The ledgers' folder and files. A ledger is a grid user's, so only its header is read here."""

import os
import pwd
import shutil
from pathlib import Path

from blahp_py.admin.common.tools import run_tool
from blahp_py.admin.doctor.checks.gateway import is_shared_folder
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.ledgers import ledger_folders
from blahp_py.admin.doctor.survey import Survey
from blahp_py.ledger.location import FALLBACK_FOLDER, FILE_NAME, SITE_FOLDER
from blahp_py.ledger.schema import VERSION

MIN_FREE_MIB = 100
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb2", "lustre", "gpfs", "ceph", "afs", "fhgfs")
_MAGIC = b"SQLite format 3\0"
_USER_VERSION = slice(60, 64)


def ledger(_survey: Survey) -> Findings:
    fix = f"Run install -d -m 1777 {SITE_FOLDER}."
    if not is_shared_folder(SITE_FOLDER):
        yield warning(f"New ledgers go to {FALLBACK_FOLDER}, where old files are deleted.", SITE_FOLDER, fix)
    yield from _disk(SITE_FOLDER if SITE_FOLDER.is_dir() else FALLBACK_FOLDER)
    for folder, user in ledger_folders().items():
        found = folder.lstat()
        if folder.is_symlink() or found.st_uid != pwd.getpwnam(user).pw_uid or found.st_mode & 0o022:
            yield fault(f"The gateway will not use a folder that is not {user}'s alone.", folder, "Move it away.")
        elif os.access(folder / FILE_NAME, os.R_OK, follow_symlinks=False):
            yield from _file(folder / FILE_NAME, found.st_uid)


def _disk(folder: Path) -> Findings:
    if (free := shutil.disk_usage(folder).free >> 20) < MIN_FREE_MIB:
        yield fault(f"The ledgers' disk has {free} MiB left.", folder, "Make room.")
    if (kind := run_tool("stat", "--file-system", "--format=%T", str(folder)).stdout.strip()) in _NETWORK_FILE_SYSTEMS:
        yield fault(f"SQLite's locks do not hold on {kind}.", folder, "Put this folder on a local disk.")


def _file(path: Path, owner: int) -> Findings:
    if path.is_symlink() or not path.is_file() or path.stat().st_uid != owner:
        yield fault(
            "This ledger is not a plain file of its user's.", path, "Give it back to the user, or move it away."
        )
        return
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        header = file.read(_USER_VERSION.stop)
    if header and not header.startswith(_MAGIC):
        yield fault("This ledger is damaged.", path, "Restore it. Otherwise the gateway sets it aside and starts anew.")
    elif (version := int.from_bytes(header[_USER_VERSION])) > VERSION:
        yield fault(f"This ledger has format {version}, and this release knows {VERSION}.", path, "Upgrade blahp-py.")
