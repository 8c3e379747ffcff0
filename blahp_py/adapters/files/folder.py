"""An attempt's folder, where the gateway and the batch script meet. Every call blocks, and on NFS can hang.

A folder that cannot be read proves nothing, so that raises an OSError. Only "no such file" means that it is gone.
"""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import stat
from pathlib import Path

from blahp_py.errors import GatewayError
from blahp_py.host.account import user_name
from blahp_py.job.attempt import Attempt, End
from blahp_py.job.evidence import Evidence, Phase, Trace
from blahp_py.job.exit_record import parse_exit_record, shows_oom_kill, state_in_log
from blahp_py.job.tag import Tag
from blahp_py.text import excerpt
from blahp_py.translate.placement import CHECKPOINT_PREFIX, Placement, job_folder

MAX_RECORD_SIZE = 1 << 20
_LATE_FILES = (".log", ".spent", ".orphan")
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)


def placement_of(attempt: Attempt) -> Placement:
    tag = Tag.parse(attempt.tag)
    assert tag, "a foreign job has no folder"
    return Placement(tag, attempt.workdir)


def create(placement: Placement, queue: str = "") -> None:
    _make_folder(placement)
    leave_mark(placement.waiting_mark)
    if queue:
        os.symlink(queue, placement.queue_link)


def _make_folder(placement: Placement) -> None:
    for is_last_try in False, False, True:
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(placement.folder), 0o700)
        try:
            os.mkdir(placement.folder, 0o700)
            return
        except FileNotFoundError:
            # The removal of the job's last attempt can take the parent away in between.
            if is_last_try:
                raise


def unwritable(workdir: str, error: OSError) -> GatewayError:
    need = f"may be written by the user {user_name()}" if isinstance(error, PermissionError) else "exists and has room"
    return GatewayError(
        f"The job's folder cannot be written in {excerpt(workdir, 300)}: {error.strerror}. "
        f"Check that the job's Iwd {need}, then release the job."
    )


def traces_in(workdir: str, condor_id: str, key: str) -> list[Trace]:
    """Of the attempts of one job that still have a folder."""
    names = _names_in(job_folder(workdir, key)) or []
    placements = [Placement(tag, workdir) for name in names if (tag := Tag.parse(str(Tag(condor_id, key, name))))]
    paths = {os.path.join(job_folder(workdir, key), name) for name in names}
    return [
        Trace(each.tag, _link(each.queue_link), each.spent_mark in paths, each.orphan_mark in paths)
        for each in placements
    ]


def leave_mark(path: str, word: str = "mark") -> None:
    """A link takes no block, so even a full disk has room for it."""
    with contextlib.suppress(OSError):
        os.symlink(word, path)


def phase(placement: Placement) -> Phase:
    """A folder that is gone has most likely been closed by another GAHP. Only Slurm can confirm an end."""
    names = _names_in(placement.folder)
    if names is None or "ended" in names:
        return Phase.ENDED
    return Phase.STARTED if "claim" in names else Phase.WAITING


def read_evidence(placement: Placement) -> Evidence:
    names = _names_in(placement.folder)
    if names is None:
        return Evidence()
    record = parse_exit_record(_tail(os.path.join(placement.folder, "record")) if "record" in names else "")
    has_end_mark = "ended" in names and _tail(os.path.join(placement.folder, "ended")) != ""
    is_complete = has_end_mark and record.ended is not None
    log = _tail(placement.log)
    return Evidence(
        True,
        claimant(placement),
        record,
        is_complete,
        state_in_log(log),
        shows_oom_kill(log),
        cancel_cause=_cancel_cause(placement),
        asks_to_resume=bool(_link(placement.checkpoint_link)),
    )


def mark_spent(placement: Placement, cancel_cause: End | None) -> None:
    leave_mark(placement.orphan_mark if cancel_cause is End.ORPHANED else placement.spent_mark, cancel_cause or "mark")


def _cancel_cause(placement: Placement) -> str:
    if _link(placement.orphan_mark):
        return End.ORPHANED
    return End.REMOVED if _link(placement.spent_mark) == End.REMOVED else ""


def claimant(placement: Placement) -> str:
    slurm_id = _link(os.path.join(placement.folder, "claim"))
    return slurm_id if slurm_id.isascii() and slurm_id.isdigit() else ""


def withdraw(placement: Placement) -> bool:
    """Whether the payload has not run and now never can.

    The script's claim is a link in the folder, so either that or this rmdir fails. NFS decides both on the server.
    """
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(placement.waiting_mark)
        os.rmdir(placement.folder)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            return False
        # A file system that is read-only says so even of a folder that it does not have.
        if not _is_another_users(placement.workdir) and _names_in(placement.folder) is not None:
            raise
    return True


def _is_another_users(workdir: str) -> bool:
    """And closed to this one, whose jobs therefore cannot claim a folder in it. Root may close a tree for a while."""
    for path in Path(workdir), *Path(workdir).parents:
        with contextlib.suppress(OSError):
            found = path.stat()
            is_closed = not os.access(path, os.X_OK) and not found.st_mode & stat.S_IXOTH
            return is_closed and found.st_uid != os.getuid() and (found.st_uid != 0 or path == Path(workdir))
    return False


def run_folder_elsewhere(placement: Placement) -> str:
    """A run folder outside the attempt's, which a batch script that was killed has left behind. Else empty."""
    path = _link(os.path.join(placement.folder, "run"))
    is_this_attempts = os.path.isabs(path) and path.endswith(placement.run_suffix)
    return path if is_this_attempts and os.path.isdir(path) and not os.path.islink(path) else ""


def remove(placement: Placement, keeps_checkpoint: bool = True) -> None:
    """As far as it can."""
    with contextlib.suppress(OSError):
        _remove_checkpoints(placement, keeps_checkpoint)
    with contextlib.suppress(OSError):
        if left_behind := run_folder_elsewhere(placement):
            _remove_tree(left_behind)
    for tree in placement.folder, placement.sandbox:
        _remove_tree(tree)
    for file in (
        placement.plan,
        placement.queue_link,
        placement.checkpoint_link,
        *_stray_files(os.path.dirname(placement.folder)),
    ):
        with contextlib.suppress(OSError):
            os.unlink(file)
    with contextlib.suppress(OSError):
        os.rmdir(os.path.dirname(placement.folder))


def _remove_checkpoints(placement: Placement, unless_saved: bool) -> None:
    name = _link(placement.checkpoint_link)
    if re.fullmatch(rf"{re.escape(CHECKPOINT_PREFIX)}[0-9a-f]+", name):
        path = os.path.join(placement.workdir, name)
        if not unless_saved or (os.listdir(path) == ["lock"] and not _is_locked(os.path.join(path, "lock"))):
            _remove_tree(path)


def _is_locked(path: str) -> bool:
    """By the batch script of a later attempt."""
    with open(path, "ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def _stray_files(parent: str) -> list[str]:
    """The logs and marks of all attempts that are gone. A stray job or a late cancel can still leave one."""
    try:
        names = os.listdir(parent)
    except OSError:
        return []
    strays = (name for name in names if name.endswith(_LATE_FILES) and name.partition(".")[0] not in names)
    return [os.path.join(parent, name) for name in strays]


def _remove_tree(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path):
        # A payload that was killed can leave folders that it made read-only.
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                with contextlib.suppress(OSError):
                    if not os.path.islink(folder):
                        os.chmod(folder, 0o700)
        shutil.rmtree(path, ignore_errors=True)


def _names_in(folder: str) -> list[str] | None:
    # Opening the folder makes an NFS client ask the server. Looking one name up can be answered from its cache.
    try:
        return os.listdir(folder)
    except OSError as error:
        if error.errno not in _ABSENT:
            raise
        return None


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError as error:
        if error.errno not in (*_ABSENT, errno.EINVAL):
            raise
        return ""


def last_of(path: str, limit: int) -> str:
    """Asks for no more than is there: a buffer of the limit's size for every job would scatter the heap."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(max(0, size - limit))
        return os.fsdecode(file.read(min(size, limit)))


def _tail(path: str) -> str:
    try:
        return last_of(path, MAX_RECORD_SIZE)
    except (FileNotFoundError, IsADirectoryError):
        return ""
