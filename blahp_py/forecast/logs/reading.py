"""Opens a log and tells its format by its content."""

import gzip
import io
import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import TextIO

from blahp_py.errors import BadRequest
from blahp_py.forecast.history import History
from blahp_py.forecast.logs import sacct, swf

MAX_LINE = 1 << 20
_LINES_THAT_TELL_THE_FORMAT = 200
_GZIP_MARK = b"\x1f\x8b"


def read_file(file: io.BufferedReader, name: str) -> History:
    is_packed = file.peek(len(_GZIP_MARK)).startswith(_GZIP_MARK)
    text = io.TextIOWrapper(gzip.GzipFile(fileobj=file) if is_packed else file, "utf-8-sig", "surrogateescape")
    try:
        return read_lines(_bounded_lines(text))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadRequest(f"{name}: The gzip file is damaged or cut short. {error}") from None
    except BadRequest as error:
        raise BadRequest(f"{name}: {error}") from None


def read_lines(lines: Iterable[str]) -> History:
    rest = iter(lines)
    first = list(itertools.islice(rest, _LINES_THAT_TELL_THE_FORMAT))
    if any("\0" in line for line in first):
        raise BadRequest("This is not text in UTF-8. Of packed files, only gzip is read.")
    read = swf.read if swf.is_swf(first) else sacct.read
    history = read(itertools.chain(first, rest))
    if not len(history.start):
        raise BadRequest("No job in it has run for a second or more. Steps, whose ids have a dot, do not count.")
    return history


def _bounded_lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise BadRequest(f"A line is longer than {MAX_LINE >> 20} MiB, so this is no job log.")
        yield line
