"""A job's files, by HTCondor's rules for file transfer."""

import os
import re
from dataclasses import dataclass

from blahp_py.errors import BadRequest
from blahp_py.text import excerpt
from blahp_py.translate.ad import SubmitAd
from blahp_py.translate.syntax import split_file_list, split_remaps

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")


@dataclass(frozen=True, slots=True)
class Copy:
    """One side is absolute, and the other is relative to the run folder."""

    source: str
    destination: str
    required: bool = True
    """An input that is not is copied only into a run folder. As in blahpd, a job that runs in Iwd does without."""


@dataclass(frozen=True, slots=True)
class Files:
    iwd: str
    command: str
    may_copy_command: bool
    stdin: str
    stdout: str
    stderr: str
    proxy: str | None
    inputs: tuple[Copy, ...]
    outputs: tuple[Copy, ...]
    returns_new_files: bool
    """With no list of outputs, every new or changed file at the top of the run folder goes to `iwd`."""


def read_files(ad: SubmitAd) -> Files:
    iwd, command = ad.text("Iwd") or "~", ad.text("Cmd")
    if not command:
        raise BadRequest("The job's ad has no Cmd. Name an executable and submit again.")
    iwd = os.path.join(os.path.expanduser("~"), os.path.expanduser(iwd))
    proxy, listed = ad.text("x509userproxy"), ad.text("TransferOutput")
    remaps = split_remaps(ad.text("TransferOutputRemaps") or "")
    return Files(
        iwd=iwd,
        command=_locate(iwd, command, "Cmd"),
        may_copy_command=ad.flag("StageCmd") is not False,
        stdin=_locate(iwd, ad.text("In") or os.devnull, "In"),
        stdout=_locate(iwd, ad.text("Out") or os.devnull, "Out"),
        stderr=_locate(iwd, ad.text("Err") or os.devnull, "Err"),
        proxy=os.path.join(iwd, proxy) if proxy else None,
        inputs=tuple(_input(iwd, name) for name in split_file_list(ad.text("TransferInput") or "")),
        outputs=_remapped_outputs(iwd, remaps) if listed is None else _listed_outputs(iwd, listed, remaps),
        returns_new_files=listed is None,
    )


def _locate(iwd: str, name: str, attribute: str) -> str:
    path = name.removeprefix("file://")
    if _URL.match(path):
        raise BadRequest(
            f"{attribute} names the URL {excerpt(name)}, but this gateway transfers only files. "
            "Let the job fetch or send it."
        )
    # Out and Err may spell one file in two ways. Dropping ".." would be wrong behind a link.
    return re.sub(r"/(?:\.?/)++", "/", os.path.join(iwd, path))


def _name_at_destination(name: str) -> str:
    """A trailing slash stands for a folder's contents."""
    base = os.path.basename(name)
    return "." if base in ("", "..") else base


def _input(iwd: str, name: str) -> Copy:
    is_named_inside_iwd = name.startswith(os.path.join(iwd, ""))
    return Copy(_locate(iwd, name, "TransferInput"), _name_at_destination(name), required=not is_named_inside_iwd)


def _output(iwd: str, name: str, remaps: dict[str, str], required: bool) -> Copy:
    base = _name_at_destination(name)
    destination = _locate(iwd, remaps.get(name) or remaps.get(base) or f"./{base}", "TransferOutputRemaps")
    destination = destination + base if destination.endswith("/") else destination
    return Copy(name, destination, required)


def _listed_outputs(iwd: str, listed: str, remaps: dict[str, str]) -> tuple[Copy, ...]:
    return tuple(_output(iwd, name, remaps, required=True) for name in split_file_list(listed))


def _remapped_outputs(iwd: str, remaps: dict[str, str]) -> tuple[Copy, ...]:
    """These are moved, not copied, so only what lies inside the run folder counts."""
    inside = (name for name in remaps if os.path.normpath(name).split("/")[0] not in ("", ".", ".."))
    return tuple(_output(iwd, name, remaps, required=False) for name in inside)
