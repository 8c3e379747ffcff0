"""Files for a child process's input and output.

Unlike a pipe, one cannot be held open by a grandchild in the background. Unlike a temporary file, it needs no disk.
"""

import os
from typing import IO


def memory_file(text: str = "") -> IO[bytes]:
    descriptor = os.memfd_create("blahp-py")
    os.pwrite(descriptor, os.fsencode(text), 0)
    return open(descriptor, "r+b", buffering=0)


def text_of(file: IO[bytes], limit: int = 1 << 20) -> str:
    return os.fsdecode(os.pread(file.fileno(), min(limit, os.fstat(file.fileno()).st_size), 0))
