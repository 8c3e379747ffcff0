"""Typed, bounded access to a submit ad."""

import math
import re
from collections.abc import Iterator
from typing import Any

import classad2

from blahp_py.errors import BadRequest
from blahp_py.host.classad_errors import CLASSAD_ERRORS
from blahp_py.text import excerpt

MAX_AD_SIZE = 1 << 20
MAX_NESTING = 50
MAX_OPERATORS = 4000
MAX_ELEMENTS = 10_000
MAX_EXPRESSION_SIZE = 1000
MAX_NUMBER = (1 << 31) - 1

STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(
    rf"""{STRING} | '(?:[^'\\]++|\\.)*+' | //[^\n]*+ | /\*.*?\*/ | (?P<unclosed>["']|/\*)
       | (?P<open>[\[({{]) | (?P<close>[\])}}]) | (?P<separator>[,;])
       | (?P<operator>==|&&|\|\||[-+*/%<>!~&|^?.]|(?:\d\w*?)?is(?:nt)?\b) | \w++""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_RAW_BYTE = re.compile("[\udc80-\udcff]")
# Others, such as eval and regexp, can take any amount of time or memory, and so can a nested ad.
_CHEAP_FUNCTIONS = {"ifthenelse", "isundefined", "int", "real", "string", "strcat", "min", "max"}
_CHEAP_FUNCTIONS |= {"ceiling", "floor", "round", "quantize", "tolower", "toupper"}
_MY = re.compile(rf"(?P<string>{STRING})|\bmy\.", re.IGNORECASE)
_WHOLE_AD = re.compile(r"\b(?:self|my|target|root|toplevel|parent)\b(?!\.)")


def parse_ad(text: str) -> Any:
    """A ClassAd, or None if the text is not in that syntax."""
    _check_limits(text)
    if "\0" in text:
        return None
    try:
        ad = classad2.ClassAd(_RAW_BYTE.sub(lambda byte: f"\\{ord(byte[0]) & 0xFF:o}", text))
        list(ad)  # Raises SystemError for a quoted name that is not UTF-8.
    except CLASSAD_ERRORS:
        return None
    return ad


def _check_limits(text: str) -> None:
    """The ClassAd library recurses without limit, and takes the interpreter down with it."""
    if len(text) > MAX_AD_SIZE:
        raise BadRequest(
            f"The job's ad is too large: the limit is {MAX_AD_SIZE >> 20} MiB. Move data into input files."
        )
    counts = {"open": 0, "close": 0, "operator": 0, "separator": 0, "unclosed": 0}
    for token in _TOKEN.finditer(text):
        if kind := token.lastgroup:
            counts[kind] += 1
            _check_counts(counts)
            if kind == "close" and counts["open"] == counts["close"] and text[token.end() :].strip():
                raise BadRequest("The job's ad is not a valid ClassAd: text follows its closing bracket.")


def _check_counts(counts: dict[str, int]) -> None:
    if counts["unclosed"]:
        raise BadRequest("The job's ad is not a valid ClassAd: a quote or comment is not closed.")
    if counts["open"] - counts["close"] > MAX_NESTING:
        raise BadRequest(f"The job's ad is nested too deeply: the limit is {MAX_NESTING} levels.")
    if counts["operator"] + counts["open"] > MAX_OPERATORS or counts["separator"] > MAX_ELEMENTS:
        raise BadRequest(
            f"The job's ad is too complex: the limit is {MAX_OPERATORS} operators and {MAX_ELEMENTS} elements."
        )


class SubmitAd:
    """Every getter takes a name in any letter case, and treats `undefined` as absent."""

    def __init__(self, text: str) -> None:
        self._ad = parse_ad(text)
        if self._ad is None:
            raise BadRequest(f"The job's ad is not a valid ClassAd and cannot be parsed: {excerpt(text)}")
        self._names = {name.lower(): name for name in self._ad if name.isascii()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.values())

    def source(self, name: str) -> str:
        """The attribute as ClassAd text, not evaluated."""
        return repr(self._ad.lookup(name)) if name.lower() in self._names else ""

    def value(self, name: str) -> object:
        if name.lower() not in self._names:
            return None
        try:
            value = self._ad[name]
            if isinstance(value, classad2.ExprTree):
                value = self._evaluate(name, value)
        except UnicodeDecodeError as error:
            # The library hands over strings only as UTF-8, but its error carries the bytes.
            return error.object.decode(errors="surrogateescape")
        except CLASSAD_ERRORS:
            raise self._wrong(name, "a plain value") from None
        return None if value is classad2.Value.Undefined else value

    def text(self, name: str) -> str | None:
        value = self.value(name)
        if value is not None and not isinstance(value, str):
            raise self._wrong(name, "a string")
        return value

    def flag(self, name: str) -> bool | None:
        value = self.value(name)
        spellings = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
        if value is None:
            return None
        # The library's `error` is a kind of int, and prints as 1.
        if type(value) not in (bool, int, str) or str(value).lower() not in spellings:
            raise self._wrong(name, "true or false")
        return spellings[str(value).lower()]

    def amount(self, name: str, limit: int = MAX_NUMBER) -> int | None:
        """Rounded up. Zero counts as absent, because to Slurm it would mean everything."""
        value = self.value(name)
        if isinstance(value, str) and re.fullmatch(r" *[0-9]{1,15} *", value):
            value = int(value)
        if value is None:
            return None
        if isinstance(value, int | float) and type(value) in (int, float) and 0 <= value <= limit:
            return math.ceil(value) or None
        raise self._wrong(name, f"a number from 0 to {limit}")

    def _wrong(self, name: str, expected: str) -> BadRequest:
        return BadRequest(f"{name} must be {expected}, not {excerpt(self.source(name))}. Correct it and submit again.")

    def _evaluate(self, name: str, expression: Any) -> object:
        """The gridmanager passes `remote_X` on as it is. Small expressions over plain attributes are evaluated here."""
        source = repr(expression)
        code = re.sub(STRING, "", source).lower()
        calls, words = set(re.findall(r"(\w+)\s*\(", code)), set(re.findall(r"\w+", code))
        reaches_an_ad = "[" in code or "'" in code or _WHOLE_AD.search(code)
        costly = len(source) > MAX_EXPRESSION_SIZE or reaches_an_ad or not calls <= _CHEAP_FUNCTIONS
        if costly or not all(map(self._is_small_literal, words & self._names.keys())):
            raise BadRequest(
                f"{name} is an expression that the gateway does not evaluate: {excerpt(source)}. "
                "Pass its value, with EVALSET in a transform."
            )
        # Whether the library knows MY depends on what else this process has loaded.
        return classad2.ExprTree(_MY.sub(lambda found: found["string"] or "", source)).eval(self._ad)

    def _is_small_literal(self, name: str) -> bool:
        source = self.source(name)
        return len(source) <= MAX_EXPRESSION_SIZE and bool(re.fullmatch(rf"{STRING}|[-+.\dE]+|true|false", source))
