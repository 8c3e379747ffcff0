"""The files of HTCondor's configuration that commands write, and that the kit includes."""

import re

from blahp_py.admin.common.htcondor import HTCondor
from blahp_py.admin.common.output import warn
from blahp_py.admin.common.tools import run_tool
from blahp_py.errors import GatewayError

# HTCondor reads a backslash in two ways, and expands what follows a dollar sign. These mean the same everywhere.
_SPELLED = {'"': r'substr("\" ", 0, 1)', "\\": r'substr("\\ ", 0, 1)', "$": '"$"'}


def classad_string(text: str) -> str:
    """An expression for one line of text, whatever is in it."""
    pieces = [_SPELLED.get(piece, f'"{piece}"') for piece in re.split(r'(["\\$])', text) if piece]
    return f"strcat({', '.join(pieces)})" if len(pieces) > 1 else "".join(pieces) or '""'


def reconfigure(condor: HTCondor, needed_knob: str) -> None:
    """`needed_knob` is one by which the kit's files show that they read what was written."""
    try:
        if condor.knob(needed_knob).value:
            run_tool("condor_reconfig", env=condor.environment)
        else:
            warn("HTCondor does not follow this until it has this release's route files. `blahp-py init` writes them.")
    except GatewayError as error:
        warn(f"HTCondor follows once it is started or reconfigured. {error}")
