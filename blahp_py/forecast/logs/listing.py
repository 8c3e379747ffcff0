"""Cuts a listing of sacct into rows and fields, whether it is parsable or has columns of fixed width."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from blahp_py.errors import BadRequest
from blahp_py.forecast.history import counted

HOW_TO_SAVE = "sacct --allusers --allocations --parsable2 -S now-30days -o JobID,Start,End,AllocCPUS,NodeList"
_MOST_LINES_BEFORE_THE_HEADINGS = 50
# No title has these words, and no listing that is of use lacks them all.
_TELLING_HEADINGS = {"jobid", "jobidraw", "alloccpus", "ncpus", "alloctres", "reqcpus"}
_HEADINGS = re.compile(r"""[\s"]*\w+[\s"]*?(?P<delimiter>[^\w\s"]+|\t| )[^=]*""")
_RULE = re.compile(r"\s*-+( +-+)*\s*")
# sacct quotes nothing, so these can hold the delimiter.
_FREE_TEXT = {"jobname", "comment", "admincomment", "systemcomment", "constraints", "submitline", "workdir", "extra"}
_WITH_COMMAS = {"nodelist", "alloctres", "reqtres", "partition", "flags"}

Splitter = Callable[[str], list[str]]


class Listing:
    def __init__(self, lines: Iterable[str]) -> None:
        self._lines: Iterator[tuple[int, str]] = (
            (number, line.rstrip("\r\n")) for number, line in enumerate(lines, 1) if not line.isspace()
        )
        self._heading_line, delimiter = self._find_headings()
        following = next(self._lines, (0, ""))
        self._rule = following[1] if _RULE.fullmatch(following[1]) else ""
        self._lines = itertools.chain([following], self._lines)
        self._split = _by_width(self._rule) if self._rule else _by_delimiter(delimiter, self._heading_line)
        self.headings = [heading.strip().lower() for heading in self._split(self._heading_line)]
        self._delimiter = delimiter
        loose = _FREE_TEXT | _WITH_COMMAS if delimiter == "," else _FREE_TEXT
        self._loose_columns = [place for place, heading in enumerate(self.headings) if heading in loose]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each with its line's number. Listings that were joined repeat their headings."""
        for number, line in self._lines:
            if line in (self._heading_line, self._rule, "") or line.startswith("sacct: "):
                continue
            try:
                fields = self._split(line)
            except (ValueError, csv.Error) as error:
                raise BadRequest(f"Line {number} cannot be cut into fields: {error}.") from None
            if len(fields) != len(self.headings):
                fields = self._mended(fields, number)
            yield number, fields

    def _find_headings(self) -> tuple[str, str]:
        """A title or the shell's prompt may stand above them."""
        for _, line in itertools.islice(self._lines, _MOST_LINES_BEFORE_THE_HEADINGS):
            words = set(re.findall(r"\w+", line.lower()))
            found = _HEADINGS.fullmatch(line)
            if found and words & _TELLING_HEADINGS and "sacct" not in words:
                return line, "|" if "|" in line else found["delimiter"]
        raise BadRequest(f"This is neither SWF nor a listing of sacct with its headings. Save one with: {HOW_TO_SAVE}")

    def _mended(self, fields: list[str], number: int) -> list[str]:
        """Surplus fields can be put together again if only one column could have held the delimiter."""
        surplus = len(fields) - len(self.headings)
        if surplus > 0 and len(self._loose_columns) == 1:
            first = self._loose_columns[0]
            last = first + surplus + 1
            return [*fields[:first], self._delimiter.join(fields[first:last]), *fields[last:]]
        cause = "A field holds the delimiter" if surplus > 0 else "The line is cut short, or is no job"
        raise BadRequest(
            f"Line {number} has {counted(len(fields), 'field')} under {len(self.headings)} headings. "
            f"{cause}. Save the listing with: {HOW_TO_SAVE}"
        )


def _by_delimiter(delimiter: str, headings: str) -> Splitter:
    if delimiter == " ":
        return str.split
    is_from_a_spreadsheet = delimiter in (",", ";", "\t") or (delimiter == "|" and '"' in headings)
    if is_from_a_spreadsheet:
        return lambda line: next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return lambda line: line.split(delimiter)


def _by_width(rule: str) -> Splitter:
    columns = [slice(*dashes.span()) for dashes in re.finditer("-+", rule)]
    margins = [column.stop for column in columns]

    def split(line: str) -> list[str]:
        if not line.isascii():  # sacct pads to a number of bytes.
            line = line.encode(errors="surrogateescape").decode("ascii", "surrogateescape")
        if any(line[margin] != " " for margin in margins if margin < len(line)):
            raise ValueError("it does not line up with the dashes under the headings")
        return [line[column] for column in columns]

    return split
