"""Submissions through PySlurm. It holds the GIL while it waits for the controller, so it runs in child processes."""

import asyncio
import json
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from blahp_py.concurrency.threads import Threads
from blahp_py.config.loading import Config
from blahp_py.host.memory_file import memory_file, text_of
from blahp_py.slurm.channels import BROKEN, Channel, Connection, library_failure, seconds_until
from blahp_py.slurm.commands import execute
from blahp_py.slurm.description import UNSET, UNSET_16, Description
from blahp_py.slurm.environment import slurm_environment
from blahp_py.slurm.interface import AnswerLost, Busy, Refused
from blahp_py.text import one_line

# Read now, so that a GAHP whose package is upgraded under it still starts its own release.
_CHILD = Path(__file__).with_name("pyslurm_child.py").read_text()
_ADVICE = "The site's admin must install the PySlurm that matches Slurm, or change slurm_transport"


def pyslurm_channels(config: Config, workers: Threads) -> Callable[[], Channel]:
    return lambda: _PySlurmChannel(config, workers)


class _PySlurmChannel:
    def __init__(self, config: Config, workers: Threads) -> None:
        self._config = config
        self._workers = workers
        self._child: _Child | None = None

    async def submit(self, job: Description, deadline: float) -> str:
        child = await self._running_child(deadline)
        try:
            answer = await child.ask(_arguments(job))
        except BROKEN as error:
            self.close()
            raise AnswerLost(f"PySlurm gave no answer: {error}") from None
        if "error" in answer:
            raise library_failure(answer["error"])
        return answer["id"]

    def close(self) -> None:
        if self._child:
            self._child.stop()
        self._child = None

    async def _running_child(self, deadline: float) -> "_Child":
        if self._child and not self._child.connection.has_hung_up():
            return self._child
        self.close()
        try:
            process, ours, printed = await self._workers.run(_start, self._config, deadline)
            self._child = _Child(process, Connection(*await asyncio.open_unix_connection(sock=ours)), printed)
            async with asyncio.timeout(seconds_until(deadline)):
                problem = (await self._child.answer()).get("error")
        except OSError as error:
            self.close()
            raise Busy(f"PySlurm did not start: {str(error) or 'timed out'}") from None
        except ValueError as error:
            problem = f"PySlurm cannot be loaded: {error}"
        if problem or not self._child:
            self.close()
            raise Refused(f"{problem}. {_ADVICE}")
        return self._child


@dataclass(frozen=True)
class _Child:
    process: "subprocess.Popen[bytes]"
    connection: Connection
    printed: IO[bytes]

    async def ask(self, request: dict[str, Any]) -> dict[str, str]:
        self.connection.writer.write(json.dumps(request).encode() + b"\n")
        return await self.answer()

    async def answer(self) -> dict[str, str]:
        if line := await self.connection.reader.readline():
            return dict(json.loads(line))
        while self.process.poll() is None:
            await asyncio.sleep(0.01)
        last_words = one_line(text_of(self.printed)[-500:])
        raise ValueError(f"its process ended with status {self.process.returncode}. {last_words}".strip())

    def stop(self) -> None:
        self.process.kill()
        self.connection.close()
        self.printed.close()


def _start(config: Config, deadline: float) -> tuple["subprocess.Popen[bytes]", socket.socket, IO[bytes]]:
    """Blocks. Returns the child, our end of its socket, and the file that it prints to."""
    command = [sys.executable, "-Xutf8", "-Pc", _CHILD, _slurm_release(config, deadline)]
    (ours, theirs), printed = socket.socketpair(), memory_file()
    with theirs:
        child = subprocess.Popen(
            command, stdin=theirs.fileno(), stdout=printed, stderr=printed,
            env=slurm_environment(config.environment), cwd="/",
        )  # fmt: skip
    return child, ours, printed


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
        "excluded_nodes": job.exclude,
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
