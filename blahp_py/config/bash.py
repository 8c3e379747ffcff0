"""Sources the site's bash files, within limits of time and output."""

import codecs
import contextlib
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from blahp_py.errors import SiteError
from blahp_py.host.memory_file import memory_file, text_of
from blahp_py.text import last_words

TIME_LIMIT = 20
OUTPUT_LIMIT = 1 << 20
_SYNTAX_CHECK = "/bin/bash -n -O extglob"


def read_shell_file(path: Path) -> str:
    """Decoded as arguments and paths are, so that bash gets the same bytes back in any locale."""
    return re.sub(r"\r\n?", "\n", os.fsdecode(path.read_bytes().removeprefix(codecs.BOM_UTF8)))


def source_command(path: Path) -> str:
    """Bash that sources a file, and exits if the file's last command did worse than test false."""
    text = read_shell_file(path)
    # Bash chokes on CR LF. Any other file is sourced by name, because scripts find their neighbours by BASH_SOURCE.
    if os.fsencode(text) != path.read_bytes():
        return source_text_command(text)
    return _sourcing(shlex.quote(str(path)))


def source_text_command(text: str) -> str:
    return _sourcing(_as_file(text))


def check_syntax(text: str, name: str) -> None:
    run_bash(f"{_SYNTAX_CHECK} {_as_file(text)}", name)


def _as_file(text: str) -> str:
    return f"<(printf %s {shlex.quote(text)})"


def _sourcing(file: str) -> str:
    """Before bash 5, a syntax error gives `source` the status of a false test."""
    return f"source {file}\ncase $? in 0) ;; 1) {_SYNTAX_CHECK} {file} || exit 2 ;; *) exit ;; esac\n"


def run_bash(program: str, name: str, environment: Mapping[str, str] | None = None) -> str:
    """The program's standard output. `name` stands for it in errors."""
    with memory_file(program) as script, memory_file() as output, memory_file() as errors:
        process = subprocess.Popen(
            ["/bin/bash", f"/dev/fd/{script.fileno()}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            pass_fds=[script.fileno()],
            env=environment,
            process_group=0,
        )
        _supervise(process, name, output, errors)
        if process.returncode:
            said = last_words(text_of(errors)) or "no message"
            raise SiteError(f"{name} failed with status {process.returncode}: {said}")
        return text_of(output, OUTPUT_LIMIT)


def _supervise(process: "subprocess.Popen[bytes]", name: str, *outputs: IO[bytes]) -> None:
    deadline = time.monotonic() + TIME_LIMIT
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
        if any(output.tell() > OUTPUT_LIMIT for output in outputs):
            raise _stop(process, f"{name} printed more than {OUTPUT_LIMIT >> 20} MiB")
        if process.returncode is not None:
            return
        if time.monotonic() > deadline:
            raise _stop(process, f"{name} timed out: it did not finish within {TIME_LIMIT} s")


def _stop(process: "subprocess.Popen[bytes]", cause: str) -> SiteError:
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(1)
    return SiteError(cause)
