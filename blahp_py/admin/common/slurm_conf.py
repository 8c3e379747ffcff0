"""The text of slurm.conf and its includes: who set which key, and where. Slurm keeps the last of two lines."""

import re
from dataclasses import dataclass
from pathlib import Path

OUR_FILES = ("backfill.conf", "backfill-weighted.conf", "fence.conf")
MAX_INCLUDE_DEPTH = 10

# The keys that follow one of these on its line describe that thing, and not the cluster.
_SUBJECTS = ("partitionname", "nodename", "nodeset", "downnodes", "frontendname")
# While a file is scanned, NULs stand for the backslash and line break that continue a line.
_PAIR = re.compile(r'([\w.]+)[\s\0]*=[\s\0]*("[^"]*"|\S*[^\s\0])')
_INCLUDE = re.compile(r"\s*include\s+(\S+)", re.IGNORECASE)


@dataclass(frozen=True)
class Span:
    """Characters of a file."""

    path: Path
    start: int
    end: int


@dataclass(frozen=True)
class Entry:
    """One Key=value."""

    key: str
    value: str
    span: Span
    place: str
    main_offset: int
    """Where in the main file its line starts, or the Include that brings it."""
    subject: tuple[str, str] | None
    """Such as ("partitionname", "hpc"), and None for a cluster-wide key."""

    @property
    def is_ours(self) -> bool:
        return self.span.path.name in OUR_FILES

    @property
    def partition(self) -> str:
        return self.subject[1] if self.subject and self.subject[0] == "partitionname" else ""

    @property
    def is_partition_default(self) -> bool:
        return self.partition.upper() == "DEFAULT"

    def sets(self, key: str) -> bool:
        return self.key.lower() == key.lower()


class SlurmConf:
    def __init__(self, path: Path, cluster_name: str = "") -> None:
        self.path = path
        self.texts: dict[Path, str] = {}
        self.entries: list[Entry] = []
        """In the order in which Slurm reads them."""
        self.our_includes: list[Span] = []
        self.includes_in_our_files: list[Span] = []
        self.unreadable: list[Path] = []
        self._cluster_name = cluster_name.lower()
        self._read(path, None, MAX_INCLUDE_DEPTH)

    def cluster_wide(self, key: str) -> list[Entry]:
        return [entry for entry in self.entries if not entry.subject and entry.sets(key)]

    def owners_entries(self, key: str) -> list[Entry]:
        return [entry for entry in self.cluster_wide(key) if not entry.is_ours]

    def is_set_by_us(self, key: str) -> bool:
        entries = self.cluster_wide(key)
        return bool(entries) and entries[-1].is_ours

    @property
    def owners_partitions(self) -> list[str]:
        named = (entry for entry in self.entries if entry.partition and not entry.is_ours)
        return list(dict.fromkeys(entry.partition for entry in named if not entry.is_partition_default))

    def partition_line(self, name: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.partition == name]

    def partition_entries(self, name: str, key: str) -> list[Entry]:
        """The PartitionName=DEFAULT lines before it that set the key, and then its own line. The last one holds."""
        own = self.partition_line(name)
        earlier = self.entries[: self.entries.index(own[0])] if own else []
        defaults = [entry for entry in earlier if entry.is_partition_default]
        return [entry for entry in defaults + own if entry.sets(key)]

    def text_at(self, span: Span) -> str:
        return self.texts[span.path][span.start : span.end]

    def place_of(self, span: Span) -> str:
        return f"{span.path}:{self.texts[span.path].count(chr(10), 0, span.start) + 1}"

    def _read(self, path: Path, main_offset: int | None, depth: int) -> None:
        try:
            self.texts[path] = path.read_bytes().decode(errors="surrogateescape")
        except OSError:
            self.unreadable.append(path)
            return
        for found in re.finditer(r".+", _scannable(self.texts[path])):
            line = Span(path, found.start(), found.end())
            offset = line.start if main_offset is None else main_offset
            include = _INCLUDE.match(found[0])
            if not include:
                self._add_entries(found[0], line, offset)
            elif depth:
                included = self.path.parent / include[1].replace("%c", self._cluster_name)
                if included.name in OUR_FILES:
                    self.our_includes.append(line)
                elif path.name in OUR_FILES:
                    self.includes_in_our_files.append(line)
                self._read(included, offset, depth - 1)

    def _add_entries(self, text: str, line: Span, main_offset: int) -> None:
        subject = None
        place = self.place_of(line)
        for pair in _PAIR.finditer(text):
            key, value = pair[1], pair[2].replace("\0", "").strip('"')
            if not subject and key.lower() in _SUBJECTS:
                subject = (key.lower(), value)
            span = Span(line.path, line.start + pair.start(), line.start + pair.end())
            self.entries.append(Entry(key, value, span, place, main_offset, subject))


def words(value: str) -> list[str]:
    return [word for word in value.split(",") if word]


def word_set(value: str) -> set[str]:
    return set(words(value.lower()))


def merged(*values: str) -> str:
    """A comma list with each word of them once, as first spelt. Of two values for one `option=`, the first stays."""
    kept: dict[str, str] = {}
    for word in words(",".join(values)):
        kept.setdefault(word.partition("=")[0].lower(), word)
    return ",".join(kept.values())


def _scannable(text: str) -> str:
    """Without comments, with continued lines joined, and with every character still at its offset."""
    text = re.sub(r"(?<!\\)#.*", lambda comment: " " * len(comment[0]), text)
    return re.sub(r"\\[ \t\r]*\n", lambda join: "\0" * len(join[0]), text)
