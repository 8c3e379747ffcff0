"""#SBATCH lines, read as sbatch reads them, each with its origin."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

PREFIX = "#SBATCH"
_QUOTED = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_WORD = re.compile(rf"""(?:[^\s"'\\#]++|\\.|{_QUOTED})++""", re.ASCII)
_UP_TO_COMMENT = re.compile(rf"""(?:[^"'\\#]++|\\.|{_QUOTED}|["'\\].*)*+""")
_SHORT_WITH_VALUE = {
    "A": "account", "a": "array", "B": "extra-node-info", "b": "begin", "C": "constraint", "c": "cpus-per-task",
    "D": "chdir", "d": "dependency", "e": "error", "F": "nodefile", "G": "gpus", "i": "input", "J": "job-name",
    "L": "licenses", "M": "clusters", "m": "distribution", "N": "nodes", "n": "ntasks", "o": "output",
    "p": "partition", "q": "qos", "S": "core-spec", "t": "time", "w": "nodelist", "x": "exclude",
}  # fmt: skip
_SHORT_FLAGS = {"H": "hold", "k": "no-kill", "O": "overcommit", "s": "oversubscribe", "W": "wait"}
_ALIASES = {"cluster": "clusters", "tasks-per-node": "ntasks-per-node", "workdir": "chdir"}


@dataclass(frozen=True, slots=True)
class Directive:
    text: str
    """What follows #SBATCH, without its comment."""
    origin: str
    options: tuple[tuple[str, str], ...]
    """Long names with their values, empty for a flag. A word that belongs to no option has an empty name."""


def read_directive(line: str, origin: str = "") -> Directive:
    """Without an `origin`, the line's comment gives it."""
    body = line.removeprefix(PREFIX)
    match = _UP_TO_COMMENT.match(body)
    text = match[0] if match else body
    comment = body[len(text) :].lstrip("# ").rstrip()
    words = [_unquoted(word) for word in _WORD.findall(text)]
    return Directive(text.strip(), origin or comment or "template", tuple(_options(words)))


def effective_options(directives: Iterable[Directive]) -> dict[str, str]:
    """A later directive beats an earlier one."""
    return {name: value for directive in directives for name, value in directive.options}


def _unquoted(word: str) -> str:
    def inside(part: re.Match[str]) -> str:
        return part[1] or re.sub(r"\\(.)", r"\1", part[0][1:-1])

    return re.sub(rf"\\(.)|{_QUOTED}", inside, word)


def _options(words: list[str]) -> list[tuple[str, str]]:
    options: list[tuple[str, str]] = []
    for word in words:
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
            options.append((_ALIASES.get(name, name), value))
        elif word.startswith("-") and len(word) > 1:
            options.append((_SHORT_WITH_VALUE.get(word[1]) or _SHORT_FLAGS.get(word[1], word[1]), word[2:]))
        elif options and not options[-1][1]:
            options[-1] = (options[-1][0], word)
        else:
            options.append(("", word))
    return options
