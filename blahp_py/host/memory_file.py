"""Files for a child process's input and output.

Unlike a pipe, one cannot be held open by a grandchild in the background. Unlike a temporary file, it needs no disk.
"""

import ctypes
import os
from typing import IO

# Portable builds of Python, such as a hosted CE's may be, are made on so old a libc that they lack os.memfd_create.
_libc = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1


def memory_file(text: str = "") -> IO[bytes]:
    if (descriptor := _libc.memfd_create(b"blahp-py", _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.pwrite(descriptor, os.fsencode(text), 0)
    return open(descriptor, "r+b", buffering=0)


def text_of(file: IO[bytes], limit: int = 1 << 20) -> str:
    return os.fsdecode(os.pread(file.fileno(), min(limit, os.fstat(file.fileno()).st_size), 0))
