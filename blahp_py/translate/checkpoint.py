"""Whether a job asks to be resumed, and how it saves, in HTCondor's own attributes. docs/resume.md has the rules."""

import os
import signal
from dataclasses import dataclass
from pathlib import PurePosixPath

from blahp_py.errors import BadRequest
from blahp_py.text import excerpt
from blahp_py.translate.ad import SubmitAd
from blahp_py.translate.syntax import split_file_list


@dataclass(frozen=True, slots=True)
class Checkpoint:
    ending: str
    """The end by which the payload says that it has saved, as the exit record spells it. Or empty."""
    on_eviction: bool
    """Its files are saved when it is told to stop, too."""
    files: tuple[str, ...] | None
    """Relative to the run folder. None stands for every new or changed file at its top."""
    needs_all_files: bool

    @property
    def is_explicit(self) -> bool:
        """Many jobs say ON_EXIT_OR_EVICT only to get their logs back. Nobody says the rest without meaning it."""
        return bool(self.ending) or self.needs_all_files


def read_checkpoint(ad: SubmitAd) -> Checkpoint | None:
    ending = _ending(ad)
    on_eviction = (ad.text("WhenToTransferOutput") or "").strip().upper() == "ON_EXIT_OR_EVICT"
    if not ending and not on_eviction:
        return None
    named = _named_files(ad)
    files = named or _outputs(ad)
    if files == () and not ending:
        return None
    return Checkpoint(ending, on_eviction, files, needs_all_files=bool(named))


def read_kill_signal(ad: SubmitAd) -> str:
    return (_signal(ad, "KillSig") or signal.SIGTERM).name.removeprefix("SIG")


def _ending(ad: SubmitAd) -> str:
    if ad.flag("SuccessCheckpointExitBySignal"):
        number = _signal(ad, "SuccessCheckpointExitSignal")
        return f"exit_signal={number.value}" if number else ""
    if ad.value("SuccessCheckpointExitCode") is None:
        return ""
    return f"exit_code={ad.amount('SuccessCheckpointExitCode', limit=255) or 0}"


def _signal(ad: SubmitAd, attribute: str) -> signal.Signals | None:
    value = ad.value(attribute)
    if value is None:
        return None
    spelt = str(value).strip().upper().removeprefix("SIG") if type(value) in (int, str) else ""
    for name, member in signal.Signals.__members__.items():
        if spelt in (name.removeprefix("SIG"), str(member.value)):
            return member
    raise BadRequest(f"{attribute} must be a signal's name or number, not {excerpt(ad.source(attribute))}.")


def _named_files(ad: SubmitAd) -> tuple[str, ...]:
    names = split_file_list(ad.text("TransferCheckpoint") or "")
    if outside := next((name for name in names if not _is_inside(name)), None):
        raise BadRequest(
            f"transfer_checkpoint_files names {excerpt(outside)}, which is outside the job's folder. "
            "Use a relative name and submit again."
        )
    return _without_repeats(names)


def _outputs(ad: SubmitAd) -> tuple[str, ...] | None:
    listed = ad.text("TransferOutput")
    return None if listed is None else _without_repeats([name for name in split_file_list(listed) if _is_inside(name)])


def _without_repeats(names: list[str]) -> tuple[str, ...]:
    """A file in a folder that is named too is a repeat."""
    paths = dict.fromkeys(map(PurePosixPath, map(os.path.normpath, names)))
    return tuple(str(path) for path in paths if not any(parent in paths for parent in path.parents))


def _is_inside(name: str) -> bool:
    return os.path.normpath(name).split("/")[0] not in ("", "..")
