"""Keeps the ClassAd library from leaking. A program that runs for long calls this before it makes its first ad."""

import contextlib
import ctypes

from classad2 import classad2_impl


def discard_classad_log() -> None:
    """The library keeps a line of log for every ad that it frees, until it is told where to write them, or not to.

    Importing htcondor2 makes this same call, but costs 4 MiB and reads HTCondor's configuration.
    """
    with contextlib.suppress(AttributeError):  # It is no public function, so a later release may lack it.
        ctypes.CDLL(classad2_impl.__file__)["_Z23dprintf_pause_bufferingv"]()
