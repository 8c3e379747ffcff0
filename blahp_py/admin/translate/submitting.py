"""A submit description's jobs, from condor_submit's dry run. HTCondor's Python library needs a schedd for that."""

import os
import re

from blahp_py.admin.common.htcondor import HTCondor
from blahp_py.admin.common.tools import run_tool
from blahp_py.admin.translate.ads import Ad
from blahp_py.admin.translate.reading import long_ads
from blahp_py.errors import BadRequest
from blahp_py.host.memory_file import memory_file, text_of
from blahp_py.text import excerpt, one_line

MAX_JOBS = 1000
_RUNS_A_COMMAND = re.compile(r"^[ \t]*(include\b[^:=\n]*\bcommand\b.*|(include|queue)\b.*\|[ \t]*)$", re.I | re.M)


def submitted_jobs(description: str, condor: HTCondor) -> list[Ad]:
    if line := _RUNS_A_COMMAND.search(description):
        raise BadRequest(f"translate runs no commands, and this line would: {excerpt(line[0].strip())}")
    # Newer releases take this for one job, and older ones refuse it.
    if not re.search(r"^[ \t]*(queue|include)\b", description, re.I | re.M):
        raise BadRequest("The submit description has no queue statement.")
    # The bytes as they were saved, whatever the locale.
    saved = os.fsdecode(description.encode(errors="surrogateescape"))
    with memory_file(saved + "\n") as given, memory_file() as ads:
        done = run_tool(
            "condor_submit", "-disable", "-maxjobs", str(MAX_JOBS),
            "-dry-run:cluster=1,full", f"/dev/fd/{ads.fileno()}", f"/dev/fd/{given.fileno()}",
            env=condor.environment, pass_fds=[ads.fileno(), given.fileno()], check=False,
        )  # fmt: skip
        jobs = [] if done.returncode else long_ads(text_of(ads, 1 << 26))
    if not jobs:
        said = re.sub(r"/dev/fd/\d+", "the file", one_line(done.stderr))
        raise BadRequest(f"condor_submit makes no job of it: {said or 'it queues none.'}")
    return jobs


def custom_attributes(description: str) -> list[str]:
    return re.findall(r"^[ \t]*(?:\+|MY\.)(\w+)", description, re.I | re.M)
