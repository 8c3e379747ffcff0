"""Reads the ads in a file: `[ ... ]` as the gridmanager sends them, or lines as `condor_q -long` prints them."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import classad2

from blahp_py.admin.translate.ads import Ad, has
from blahp_py.errors import BadRequest
from blahp_py.text import excerpt
from blahp_py.translate.ad import STRING, parse_ad

MAX_FILE_SIZE = 16 << 20
_COMMENT = r"//[^\n]*+|/\*.*?\*/|\#[^\n]*+"
_BRACKET = re.compile(rf"{STRING}|'[^']*+'|{_COMMENT}|(?P<open>\[)|(?P<close>\])|(?P<other>[^\s,{{}}])", re.DOTALL)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\s*=(.*?);?", re.ASCII | re.DOTALL)
# In the long form a backslash is itself, except before a quote that does not end the line.
_PLAIN_BACKSLASH = re.compile(r'\\(?!"(?!$))')


def read_text(path: Path) -> str:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        content = file.read(MAX_FILE_SIZE + 1)
    if len(content) > MAX_FILE_SIZE:
        raise BadRequest(f"The file is too large: the limit is {MAX_FILE_SIZE >> 20} MiB.")
    if b"\0" in content:
        raise BadRequest("The file is not text in UTF-8. If it is UTF-16, save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig", errors="surrogateescape"))


def read_ads(text: str) -> list[Ad]:
    if re.match(r"\s*\[?\s*\{\s*\"", text):
        raise BadRequest("The file is JSON. Use condor_q -long.")
    is_bracketed = re.match(rf"(?:\s|{_COMMENT})*+[\[{{]", text, re.DOTALL)
    if ads := list(_bracketed_ads(text)) if is_bracketed else long_ads(text):
        return ads
    raise BadRequest("The file holds no job.")


def long_ads(text: str) -> list[Ad]:
    """A blank line starts a new ad only if what follows repeats an attribute, so a typed ad can have paragraphs."""
    ads: list[Ad] = []
    for paragraph in _paragraphs(text):
        if not ads or any(has(ads[-1], name) for name in paragraph):
            ads.append(classad2.ClassAd())
        ads[-1].update(paragraph)
    return ads


def parse_expression(text: str) -> Any:
    ad = _parse_ad(f"[ value = {text}\n]")
    if len(ad) != 1:
        raise BadRequest("Give each attribute a line of its own, or put the ad in [ and ].")
    return ad.lookup("value")


def string_expression(content: str) -> Any:
    """The library crashes the process if it is handed a string with bytes that are not UTF-8."""
    return parse_expression('"' + re.sub(r'["\\]', r"\\\g<0>", content) + '"')


def _paragraphs(text: str) -> Iterator[dict[str, Any]]:
    paragraph: dict[str, Any] = {}
    for number, line in enumerate(map(str.strip, [*text.split("\n"), ""]), 1):
        if not line or line.startswith(("-- ", "***")):
            yield from [paragraph] if paragraph else []
            paragraph = {}
        elif not line.startswith(("#", "//")):
            paragraph.update([_attribute(line, number)])


def _attribute(line: str, number: int) -> tuple[str, Any]:
    try:
        if assignment := _ASSIGNMENT.fullmatch(line):
            return assignment[1], parse_expression(_PLAIN_BACKSLASH.sub(r"\\\\", assignment[2]))
        cause = "Expected Name = value."
    except BadRequest as error:
        cause = str(error)
    raise BadRequest(f"Line {number}: {excerpt(line)}: {cause} For a submit description, add --submit.")


def _bracketed_ads(text: str) -> Iterator[Ad]:
    depth = start = 0
    for token in _BRACKET.finditer(text):
        if not depth and token.lastgroup in ("close", "other"):
            raise BadRequest(f"Line {_line_at(text, token.start())}: text stands outside an ad's brackets.")
        if token["open"]:
            depth, start = depth + 1, start if depth else token.start()
        elif token["close"] and not (depth := depth - 1):
            yield _ad_between(text, start, token.end())
    if depth:
        raise BadRequest(f"Line {_line_at(text, start)}: the ad that starts here is not closed.")


def _ad_between(text: str, start: int, end: int) -> Ad:
    try:
        return _parse_ad(text[start:end])
    except BadRequest as error:
        raise BadRequest(f"The ad that starts on line {_line_at(text, start)}: {error}") from None


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _parse_ad(text: str) -> Ad:
    if (ad := parse_ad(text)) is None:
        raise BadRequest("This is not ClassAd syntax. Check its quotes and semicolons.")
    return ad
