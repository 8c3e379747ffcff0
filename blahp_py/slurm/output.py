"""Parses what Slurm's commands print."""

import functools
import re
import sys
from collections.abc import Iterable, Iterator

from blahp_py.job.slurm_job import SlurmJob
from blahp_py.slurm.interface import AnswerLost, Busy, NoAccounting, QueueFull, Refused, SlurmError, WaitingJob
from blahp_py.text import excerpt, last_words

SQUEUE_FIELDS = (
    "JobID", "Name", "State", "Reason", "exit_code", "PreemptTime", "RestartCnt", "SubmitTime", "StartTime", "EndTime",
    "TimeUsed", "NodeList", "tres-alloc", "WorkDir", "Partition",
)  # fmt: skip
WAITING_FIELDS = ("JobID", "Name", "Reason", "Account", "Partition", "ReqNodes", "ExcNodes")
SACCT_FIELDS = (
    "JobIDRaw", "JobName", "State", "ExitCode", "Submit", "Start", "End", "ElapsedRaw", "NodeList", "AllocTRES",
    "WorkDir", "UserCPU", "SystemCPU",
)  # fmt: skip

_NUMBER = "[0-9]{1,15}"
_SUBMITTED = re.compile(
    r"^(?:([1-9][0-9]{0,9})(?:;([\w.-]+))?|Submitted batch job ([1-9][0-9]{0,9})(?: on cluster ([\w.-]+))?)[ \r]*$",
    re.MULTILINE | re.ASCII,
)
_DURATION = re.compile(rf"(?:({_NUMBER})-)?(?:({_NUMBER}):)?({_NUMBER}):({_NUMBER}(?:\.[0-9]+)?)")
_MEMORY = re.compile(rf"({_NUMBER}(?:\.[0-9]+)?)([KMGTP]?)")
_MIB_PER_UNIT = {"K": 1 / 1024, "": 1, "M": 1, "G": 1 << 10, "T": 1 << 20, "P": 1 << 30}

# Neighbouring rows repeat most of their values. So each is parsed once, and kept in memory once.
_remembered = functools.lru_cache(maxsize=256)

# The first that matches decides.
_FAILURES: list[tuple[type[SlurmError], str]] = [
    (
        AnswerLost,
        r"timed out|zero bytes|(send|receive|shutdown) failure|connection reset|broken pipe|unexpected message",
    ),
    (NoAccounting, r"accounting storage is disabled"),
    (Busy, r"connect failure|unable to contact|connection refused|problem talking to the database|standby mode"),
    (QueueFull, r"temporarily un|queue full|unable to create job record|submitjob|submit limit reached"),
    (Busy, r"rate limit|munge (en|de)code failed"),
]


def failure(said: str, printed_before: str = "") -> SlurmError:
    """The kind of failure that one of Slurm's messages stands for. What a site's filter printed is only quoted."""
    kind = next((kind for kind, pattern in _FAILURES if re.search(pattern, said, re.IGNORECASE)), Refused)
    return kind(f"{last_words(printed_before)} {last_words(said)}".strip())


def submitted_job(output: str) -> tuple[str, str]:
    """The id and cluster among the lines of site plugins and wrappers."""
    found = {(first or second, at or on) for first, at, second, on in _SUBMITTED.findall(output)}
    if len(found) != 1:
        raise AnswerLost(f"sbatch printed no clear job id: {last_words(output)}")
    return found.pop()


def squeue_jobs(lines: Iterable[str], separator: str) -> Iterator[SlurmJob]:
    return map(_squeue_job, _rows(lines, separator, len(SQUEUE_FIELDS)))


def jobs_of_user(lines: Iterable[str], separator: str, uid: int) -> Iterator[SlurmJob]:
    """Each row has the owner's number as one more field."""
    return (_squeue_job(row[:-1]) for row in _rows(lines, separator, len(SQUEUE_FIELDS) + 1) if row[-1] == str(uid))


def _squeue_job(row: list[str]) -> SlurmJob:
    job_id, name, state, reason, status, preempted, restarts, submitted, started, ended, used, node = row[:12]
    tres, cwd, partition = row[12:]
    # PreemptTime can survive a requeue, and then belongs to an earlier run.
    # A job that is only completing when an owner takes its node gets a preemption time too.
    was_preempted = max(1, _number(started)) <= _number(preempted) <= (_number(ended) or _number(preempted))
    return SlurmJob(
        job_id, name, _state(state), sys.intern(reason), *_exit_status(status), was_preempted,
        _number(restarts), _number(submitted), _number(started), _number(ended), int(seconds(used)), _node(node),
        *_cores_and_memory(tres), sys.intern(cwd), partition=sys.intern(partition),
    )  # fmt: skip


def sacct_jobs(lines: Iterable[str], separator: str) -> Iterator[SlurmJob]:
    """A job's own row holds the CPU time of all its steps."""
    for row in _rows(lines, separator, len(SACCT_FIELDS)):
        job_id, name, state, status, submitted, started, ended, elapsed, node, tres, cwd, user_cpu, system_cpu = row
        if "." not in job_id:
            yield SlurmJob(
                job_id, name, _state(state), "", *_exit_status(status), False, 0, _number(submitted), _number(started),
                _number(ended), _number(elapsed), _node(node), *_cores_and_memory(tres), cwd, seconds(user_cpu),
                seconds(system_cpu),
            )  # fmt: skip


def waiting_jobs(lines: Iterable[str], separator: str) -> Iterator[WaitingJob]:
    for job_id, name, *rest in _rows(lines, separator, len(WAITING_FIELDS)):
        yield WaitingJob(job_id, name, *map(_node, rest))


def partitions(lines: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, _, nodes in (line.strip().partition("|") for line in lines if "|" in line):
        found[name] = f"{found[name]},{nodes}" if name in found else nodes
    return found


@_remembered
def seconds(duration: str) -> float:
    match = _DURATION.fullmatch(duration)
    units = (86400, 3600, 60, 1)
    return sum(float(part or 0) * unit for part, unit in zip(match.groups(), units, strict=True)) if match else 0


def _rows(lines: Iterable[str], separator: str, width: int) -> Iterator[list[str]]:
    """Each field ends in the separator. A name or a path can hold line breaks, and other lines can precede a row."""
    row: list[str] = []
    count = 0
    for line in lines:
        row.append(line)
        count += line.count(separator)
        if count >= width:
            fields = "".join(row).split(separator)[:-1]
            if count > width:
                break
            fields[0] = fields[0].rpartition("\n")[2].strip()
            yield fields
            row, count = [], 0
    # Taking a job that is missing from a broken listing for gone would lose it.
    if count:
        raise AnswerLost(f"Slurm printed a row that is cut short or malformed: {excerpt(''.join(row))}")


@_remembered
def _number(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else 0


@_remembered
def _state(text: str) -> str:
    """sacct prints "CANCELLED by 1000"."""
    return sys.intern(text.partition(" ")[0])


def _node(text: str) -> str:
    return "" if text in ("None assigned", "(null)") else sys.intern(text)


@_remembered
def _exit_status(text: str) -> tuple[int, int]:
    code, colon, signal = text.partition(":")
    if colon:
        return _number(code), _number(signal)
    wait_status = _number(code)  # as Slurm 22.05's squeue prints it
    return wait_status >> 8 & 0xFF, wait_status & 0x7F


@_remembered
def _cores_and_memory(tres: str) -> tuple[int, int]:
    amounts = dict(item.partition("=")[::2] for item in tres.split(","))
    memory = _MEMORY.fullmatch(amounts.get("mem", ""))
    return _number(amounts.get("cpu", "")), round(float(memory[1]) * _MIB_PER_UNIT[memory[2]]) if memory else 0
