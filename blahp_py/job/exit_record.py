"""Reads what the batch script and slurmstepd wrote about a run. docs/formats.md gives the record's format."""

import re
from dataclasses import dataclass, field

from blahp_py.text import excerpt

# The batch script's own exit codes, which say what they can where it could write no record.
EXIT_FAILED, EXIT_NO_RECORD, EXIT_NO_CLAIM = 70, 74, 75

MAX_ERRORS = 3
_NUMBER_KEYS = ("started", "ended", "deadline", "cores", "exit_code", "exit_signal")
_TIMES = re.compile(r"([0-9]{1,12})m([0-9]{1,2})[.,]([0-9]{3})s ([0-9]{1,12})m([0-9]{1,2})[.,]([0-9]{3})s")
_NOTICES = ("USR1", "USR2")
_PARTING_MESSAGES = {
    "OUT_OF_MEMORY": r"Exceeded job memory limit",
    "PREEMPTED": r"CANCELLED AT \S+ DUE TO PREEMPTION",
    "TIMEOUT": r"CANCELLED AT \S+ DUE TO TIME LIMIT",
    "NODE_FAIL": r"CANCELLED AT \S+ DUE TO NODE FAILURE",
}


@dataclass(slots=True)
class ExitRecord:
    """Of the last run, if Slurm requeued the job. A value that the script did not get to write is None."""

    started: int | None = None
    ended: int | None = None
    deadline: int | None = None
    cores: int | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    node: str = ""
    stop_signal: str = ""
    """The first signal that asked the job to stop."""
    stopped_at: int | None = None
    errors: list[tuple[str, str]] = field(default_factory=list)
    """Each with its kind: launch, input or output."""
    remark: str = ""
    """What may explain a failure, and is none itself."""
    user_cpu: float = 0
    system_cpu: float = 0
    runs: int = 0
    earlier_seconds: int = 0
    """The length of the runs before this one."""

    @property
    def seconds(self) -> int:
        last_sign = self.ended or self.stopped_at
        return max(0, last_sign - self.started) if last_sign and self.started else 0


def parse_exit_record(text: str) -> ExitRecord:
    """The payload can write to the file too, and a full disk can cut it anywhere, so what makes no sense is skipped."""
    record = ExitRecord()
    for line in text.split("\n")[:-1]:
        key, _, value = line.partition("=")
        if key == "version":
            record = ExitRecord(runs=record.runs + 1, earlier_seconds=record.earlier_seconds + record.seconds)
        elif times := _TIMES.fullmatch(line):
            record.user_cpu += _seconds(*times.groups()[:3])
            record.system_cpu += _seconds(*times.groups()[3:])
        else:
            _note(record, key, value)
    return record


def state_in_log(log: str) -> str:
    return next((state for state, message in _PARTING_MESSAGES.items() if re.search(message, log)), "")


def shows_oom_kill(log: str) -> bool:
    """Under cgroups, slurmstepd says this of any process that the kernel killed, even one that the job outlived."""
    return re.search(r"Detected \d+ oom[-_]kill event", log) is not None


def _note(record: ExitRecord, key: str, value: str) -> None:
    word, _, rest = value.partition(" ")
    if key in _NUMBER_KEYS:
        setattr(record, key, _number(value))
    elif key == "node":
        record.node = excerpt(value)
    elif key == "remark":
        record.remark = excerpt(value, 200)
    elif key == "signal" and word not in _NOTICES and not record.stop_signal:
        record.stop_signal, record.stopped_at = excerpt(word, 10), _number(rest)
    elif key == "error" and len(record.errors) < MAX_ERRORS:
        record.errors.append((word, excerpt(rest, 600)))


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,12}", text) else None


def _seconds(minutes: str, seconds: str, milliseconds: str) -> float:
    return 60 * int(minutes) + int(seconds) + int(milliseconds) / 1000
