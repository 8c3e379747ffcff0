"""Submissions through PySlurm. It holds the GIL while it waits for the controller, so it runs in child processes."""

import json
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from blahp_py.config.loading import Config
from blahp_py.memory_file import memory_file, text_of
from blahp_py.slurm.channels import Channel, has_hung_up, library_failure, seconds_until
from blahp_py.slurm.commands import execute
from blahp_py.slurm.description import UNSET, UNSET_16, Description
from blahp_py.slurm.environment import slurm_environment
from blahp_py.slurm.interface import AnswerLost, Busy, Refused
from blahp_py.text import one_line

# Read now, so that a GAHP whose package is upgraded under it still starts its own release.
_CHILD = Path(__file__).with_name("pyslurm_child.py").read_text()
_ADVICE = "The site's admin must install the PySlurm that matches Slurm, or change slurm_transport"


def pyslurm_channels(config: Config) -> Callable[[], Channel]:
    return lambda: _PySlurmChannel(config)


class _PySlurmChannel:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._child: _Child | None = None

    def submit(self, job: Description, deadline: float) -> str:
        child = self._running_child(deadline)
        try:
            answer = child.ask(_arguments(job), deadline)
        except (OSError, ValueError) as error:
            self.close()
            raise AnswerLost(f"PySlurm gave no answer: {error}") from None
        if "error" in answer:
            raise library_failure(answer["error"])
        return answer["id"]

    def close(self) -> None:
        if self._child:
            self._child.stop()
        self._child = None

    def _running_child(self, deadline: float) -> "_Child":
        if self._child and not has_hung_up(self._child.connection):
            return self._child
        self.close()
        try:
            self._child = _Child(self._config, _slurm_release(self._config, deadline))
            problem = self._child.answer(deadline).get("error")
        except OSError as error:
            self.close()
            raise Busy(f"PySlurm did not start: {error}") from None
        except ValueError as error:
            problem = f"PySlurm cannot be loaded: {error}"
        if problem or not self._child:
            self.close()
            raise Refused(f"{problem}. {_ADVICE}")
        return self._child


class _Child:
    def __init__(self, config: Config, slurm_release: str) -> None:
        self.connection, theirs = socket.socketpair()
        self._answers = self.connection.makefile("rb")
        self._printed = memory_file()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-Xutf8", "-Pc", _CHILD, slurm_release],
                stdin=theirs.fileno(), stdout=self._printed, stderr=self._printed,
                env=slurm_environment(config.environment), cwd="/",
            )  # fmt: skip

    def ask(self, request: dict[str, Any], deadline: float) -> dict[str, str]:
        self.connection.settimeout(seconds_until(deadline))
        self.connection.sendall(json.dumps(request).encode() + b"\n")
        return self.answer(deadline)

    def answer(self, deadline: float) -> dict[str, str]:
        self.connection.settimeout(seconds_until(deadline))
        if not (line := self._answers.readline()):
            last_words = one_line(text_of(self._printed)[-500:])
            raise ValueError(f"its process ended with status {self._process.wait()}. {last_words}".strip())
        return dict(json.loads(line))

    def stop(self) -> None:
        self._process.kill()
        for file in self._answers, self.connection, self._printed:
            file.close()


def _slurm_release(config: Config, deadline: float) -> str:
    try:
        return execute(config, ["scontrol", "--version"], "", seconds_until(deadline), "".join).split()[-1]
    except AnswerLost as error:
        raise Busy(str(error)) from None


def _arguments(job: Description) -> dict[str, Any]:
    """Of pyslurm.JobSubmitDescription."""
    return {
        "script": job.script,
        "name": job.name,
        "working_directory": job.workdir,
        "environment": job.environment,
        "partitions": job.partition,
        "account": job.account,
        "qos": job.qos,
        "reservations": job.reservation,
        "constraints": job.constraint,
        "comment": job.comment,
        "standard_in": "/dev/null",
        "standard_output": job.output,
        "time_limit": job.minutes,
        "time_limit_min": job.min_minutes,
        # For None, PySlurm would ask for one node, one task and one CPU.
        "nodes": job.nodes or UNSET,
        "ntasks": job.tasks or UNSET,
        "cpus_per_task": job.cpus_per_task or UNSET_16,
        "min_cpus_per_node": job.cpus,  # Despite its name, PySlurm takes it for the whole job.
        "memory_per_node": job.memory_mb,
        "memory_per_cpu": job.memory_per_cpu_mb,
        "resource_sharing": "exclusive" if job.exclusive else None,
        "is_requeueable": job.requeue,
        "signal": "B:SIGTERM@0" if job.warns_at_once else None,
    }
