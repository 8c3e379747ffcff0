"""A job ad as the schedd writes it, one `Name = value` a line, and as the archive keeps it."""

import contextlib
import re
import zlib
from typing import Any

from blahp_py.archive.records import CondorJob
from blahp_py.text import excerpt

MAX_EXPRESSION = 10_000
"""In characters. One of some 30,000 terms crashes the ClassAd library."""
STATUSES = {"1": "idle", "2": "running", "3": "removed", "4": "completed", "5": "held", "6": "running", "7": "held"}

# Each pattern starts with the line feed, which the regex engine finds much faster than the start of a line.
_SECRETS = re.compile(
    rb"\n(?i:(?:orig_|remote_|osg_)?env(?:ironment)?|(?:paired)?claimid(?:s|list)?|capability|transferkey) = .*"
)
_COLUMNS = re.compile(
    rb"\n(ClusterId|ProcId|QDate|O(?:wner|sUser)|Job(?:Status|Universe)|Routed(?:From|To)JobId|(?:Last)?GridJobId"
    rb"|E(?:xitCode|nteredCurrentStatus)|CompletionDate|(?:Hold|Remove|Exit)Reason|remote_VirtualOrganisation"
    rb"|x509UserProxyVOName) = (.*)"
)
_ONE_STRING = re.compile(r'\w+ = "[^"]*"')
GAHP_ID = re.compile(r"slurm/[0-9]{8}/([0-9]+)(?:@\S+)?$")


def without_secrets(lines: bytes) -> bytes:
    """The result starts with a line feed."""
    return _SECRETS.sub(b"", b"\n" + lines.strip(b"\n"))


def pack(lines: bytes) -> bytes:
    return zlib.compress(lines, 1)


def unpack(packed: bytes) -> str:
    return zlib.decompress(packed).decode(errors="replace").strip("\n")


def classad(packed: bytes) -> Any:
    import classad2  # Only -af and -constraint need it

    lines = unpack(packed).split("\n")
    kept = [line for line in lines if len(line) <= MAX_EXPRESSION or _ONE_STRING.fullmatch(line)]
    return classad2.parseOne("\n".join(kept), classad2.ParserType.Old)


def condor_job(gateway: str, place: str, lines: bytes) -> CondorJob | None:
    """None for what is not a job's ad."""
    lines = without_secrets(lines)
    found = {name.decode(): value.decode(errors="replace") for name, value in _COLUMNS.findall(lines)}
    cluster, proc, queued_at = (_integer(found, name) for name in ("ClusterId", "ProcId", "QDate"))
    if cluster is None or proc is None or not queued_at:
        return None
    status, status_at = STATUSES.get(found.get("JobStatus", ""), "unknown"), _integer(found, "EnteredCurrentStatus")
    gahp_id = GAHP_ID.search(_string(found, "GridJobId", "LastGridJobId"))
    return CondorJob(
        gateway=gateway,
        job_id=f"{cluster}.{proc}",
        place=place,
        username=_string(found, "OsUser", "Owner"),
        vo=_string(found, "remote_VirtualOrganisation", "x509UserProxyVOName"),
        status=status,
        routed_from=_string(found, "RoutedFromJobId"),
        routed_to=_string(found, "RoutedToJobId"),
        gahp_id=gahp_id[0] if gahp_id else "",
        slurm_id=gahp_id[1] if gahp_id else "",
        reason=_string(found, {"held": "HoldReason", "removed": "RemoveReason"}.get(status, "ExitReason")),
        universe=_integer(found, "JobUniverse"),
        exit_code=_integer(found, "ExitCode"),
        queued_at=queued_at,
        status_at=status_at,
        completed_at=(_integer(found, "CompletionDate") or status_at) if status in ("completed", "removed") else None,
        ad=pack(lines),
    )


def _integer(found: dict[str, str], name: str) -> int | None:
    with contextlib.suppress(KeyError, ValueError):
        if abs(number := int(found[name])) < 2**33:
            return number
    return None


def _string(found: dict[str, str], *names: str) -> str:
    """The first that is a string. The schedd's files escape only the quote."""
    for name in names:
        if (value := found.get(name, "")).startswith('"') and len(value) > 2:
            return excerpt(value[1:-1].replace('\\"', '"'), 500)
    return ""
