"""Bytes to lines of words, and back. A backslash escapes the character after it."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

MAX_LINE = 4 << 20
MAX_WORDS = 16

_UP_TO_LINE_END = re.compile(rb"(?:[^\\\n]++|\\.)*+", re.DOTALL)
_WORD = re.compile(rb"(?:[^\\ \r]++|\\.)++", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Line:
    words: list[str]
    is_too_long: bool = False
    """Then `words` are those of its start."""


class LineReader:
    """Holds at most MAX_LINE bytes, however long a line is."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._is_too_long = False
        self._lone_backslash = b""

    def feed(self, chunk: bytes) -> list[Line]:
        data, start = self._lone_backslash + chunk, 0
        lines: list[Line] = []
        while True:
            match = _UP_TO_LINE_END.match(data, start)
            assert match  # it can be empty
            self._keep(match[0])
            if not data.startswith(b"\n", match.end()):
                self._lone_backslash = data[match.end() :]
                return lines
            lines.append(self._take_line())
            start = match.end() + 1

    def _keep(self, part: bytes) -> None:
        if not self._is_too_long:
            self._line += part
        if len(self._line) > MAX_LINE:
            self._is_too_long = True
            del self._line[1000:]

    def _take_line(self) -> Line:
        words = itertools.islice(_WORD.finditer(self._line), MAX_WORDS)
        line = Line([_unescaped(word[0]) for word in words], self._is_too_long)
        self._line, self._is_too_long = bytearray(), False
        return line


def _unescaped(word: bytes) -> str:
    parts = (part.replace(b"\\", b"") for part in word.split(b"\\\\"))
    return b"\\".join(parts).decode(errors="surrogateescape")


def _escaped(word: str) -> str:
    """An empty word would change the number of fields, so it is sent as NULL."""
    return word.replace("\\", "\\\\").replace(" ", "\\ ").replace("\r", "\\\r").replace("\n", "\\\n") or "NULL"


def encode_line(words: Iterable[str]) -> bytes:
    line = " ".join(map(_escaped, words))
    return line.encode(errors="backslashreplace").replace(b"\0", b"?") + b"\r\n"
