"""How a value stays text in bash, and in a #SBATCH line, which Slurm splits by rules of its own."""

import os
import re

from blahp_py.errors import BadRequest
from blahp_py.text import excerpt

_PLAIN = re.compile(r"[\w@%+=:,./-]+", re.ASCII)


class Verbatim(str):
    """The site's own code, or text that is quoted already. Only this escapes a template's quoting."""


def shell_word(value: object) -> str:
    """Always one line of ASCII, so no value can start a line that sbatch would read as a directive."""
    if isinstance(value, Verbatim):
        return value
    text = str(value)
    if _PLAIN.fullmatch(text):
        return text
    if text.isascii() and text.isprintable():
        return "'" + text.replace("'", "'\\''") + "'"
    escaped = re.sub(rb"[^ -~]|['\\]", lambda byte: b"\\x%02x" % byte[0][0], os.fsencode(text))
    return f"$'{escaped.decode()}'"


def directive_word(value: object) -> str:
    if isinstance(value, Verbatim):
        return value
    text = str(value)
    if not text.isprintable():
        raise BadRequest(f"A Slurm directive cannot hold control characters: {excerpt(text)}")
    return text if _PLAIN.fullmatch(text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
