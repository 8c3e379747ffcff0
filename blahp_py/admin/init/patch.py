"""Edits to the site's own slurm.conf and its includes, which init writes down for `patch` and never makes itself."""

import difflib
import os
from pathlib import Path

from blahp_py.admin.common.slurm_conf import Entry, SlurmConf, Span


class Patch:
    def __init__(self, conf: SlurmConf) -> None:
        self._conf = conf
        self._edits: list[tuple[Span, str]] = []

    def replace(self, span: Span, text: str) -> None:
        self._edits.append((span, text))

    def retire(self, entry: Entry, why: str) -> None:
        """Makes a comment of its line."""
        written = self._conf.text_at(entry.span)
        self.replace(entry.span, f"# {why}: " + written.replace("\n", "\n# "))

    def set_in_partition(self, name: str, key: str, value: str) -> None:
        line = self._conf.partition_line(name)
        own = [entry for entry in line if entry.sets(key)]
        if own:
            self.replace(own[-1].span, f"{key}={value}")
        else:
            last = line[-1].span
            self.replace(Span(last.path, last.end, last.end), f" {key}={value}")

    def include_before(self, offset: int, *names: str) -> None:
        """In place of any earlier Include of ours. A configless cluster hands out only files named without a path."""
        for line in self._conf.our_includes:
            self.replace(Span(line.path, line.start, line.end + 1), "")
        main = self._conf.texts[self._conf.path]
        line_break = "\n" if offset and main[offset - 1] != "\n" else ""
        self.replace(Span(self._conf.path, offset, offset), line_break + "".join(f"Include {name}\n" for name in names))

    def text(self, *, inside: bool) -> str:
        """For the files in or below the folder of slurm.conf, or for the others, which `patch` would refuse."""
        return "".join(self._diff(path) for path in self._conf.texts if self._is_inside(path) == inside)

    def edited(self, path: Path) -> str:
        text = self._conf.texts[path]
        edits = [(span.start, span.end, new) for span, new in self._edits if span.path == path]
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        return text

    def _is_inside(self, path: Path) -> bool:
        return not self._name(path).startswith("../")

    def _name(self, path: Path) -> str:
        """With links followed, because `patch` edits none."""
        return os.path.relpath(path.resolve(), self._conf.path.parent.resolve())

    def _diff(self, path: Path) -> str:
        name = self._name(path) if self._is_inside(path) else os.path.relpath(path.resolve(), "/")
        lines = difflib.unified_diff(_lines(self._conf.texts[path]), _lines(self.edited(path)), name, name)
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + ([rest] if rest else [])
