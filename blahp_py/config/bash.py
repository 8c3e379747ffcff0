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


def read_shell_file(path: Path) -> str:
    """Decoded as arguments and paths are, so that bash gets the same bytes back in any locale."""
    return re.sub(r"\r\n?", "\n", os.fsdecode(path.read_bytes().removeprefix(codecs.BOM_UTF8)))


def source_command(path: Path) -> str:
    """Bash that sources a file, and exits if the file's last command did worse than test false."""
    text = read_shell_file(path)
    # Bash chokes on CR LF. Any other file is sourced by name, because scripts find their neighbours by BASH_SOURCE.
    source = shlex.quote(str(path)) if os.fsencode(text) == path.read_bytes() else f"<(printf %s {shlex.quote(text)})"
    return f"source {source}\n_blahp_status=$?\n((_blahp_status <= 1)) || exit $_blahp_status\n"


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
