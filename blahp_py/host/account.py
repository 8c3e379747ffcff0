"""The Unix account that this process runs as. The gridmanager sets no USER, so the password database is asked."""

import functools
import os
import pwd
import stat
from pathlib import Path


@functools.cache
def user_name() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def has_user_name() -> bool:
    try:
        user_name()
    except KeyError:  # as while LDAP is away
        return False
    return True


def private_folder(path: Path) -> Path:
    """Makes a folder of this user's in a place where others can write too, and checks that nobody got there first."""
    path.mkdir(mode=0o700, exist_ok=True)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise PermissionError(f"{path} must be a folder that {user_name()} owns and nobody else can write")
    return path
