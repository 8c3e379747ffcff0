"""What the payloads noted of their own work, which Slurm cannot know. payload.sh writes it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Diary:
    """By Slurm id. Times are seconds since the epoch."""

    finished: dict[str, list[int]] = field(default_factory=dict)
    restored_saves: dict[str, list[int]] = field(default_factory=dict)
    """When the signal came, for each save whose progress a later run started from."""
    unrestored: dict[tuple[str, str], int] = field(default_factory=dict)
    """The same for the other saves, by id and progress."""


def read_diary(text: str) -> Diary:
    diary = Diary()
    for job, event, at, progress in map(str.split, text.splitlines()):
        if event == "finished":
            diary.finished.setdefault(job, []).append(int(at))
        elif event == "saved":
            diary.unrestored[job, progress] = int(at)
        elif (job, progress) in diary.unrestored:
            diary.restored_saves.setdefault(job, []).append(diary.unrestored.pop((job, progress)))
    return diary
