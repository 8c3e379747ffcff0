"""Slurm through its commands: sbatch, squeue, sacct, scancel and scontrol."""

import asyncio
import contextlib
import os
import re
import secrets
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import TypeVar

from blahp_py.concurrency.tasks import wait_up_to
from blahp_py.concurrency.threads import Threads
from blahp_py.config.loading import Config
from blahp_py.host.account import user_name
from blahp_py.host.memory_file import memory_file, text_of
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.slurm import output
from blahp_py.slurm.environment import slurm_environment
from blahp_py.slurm.interface import AnswerLost, BatchJob, Busy, QueueFull, Refused, SlurmError, WaitingJob
from blahp_py.slurm.pacing import slot
from blahp_py.text import last_words

T = TypeVar("T")

CONCURRENT_SUBMITS = 8
REQUEST_SECONDS = 60
HISTORY_SECONDS = 20
START_SECONDS = 20
GLANCE_SECONDS = 0.25
UPDATE_PAUSES = (0.25, 0.5, 1, 2)
_NO_SUCH_JOB = re.compile(r"Invalid job id specified|already completing or completed|already finished")
_NOT_PENDING = re.compile(f"no longer pending|{_NO_SUCH_JOB.pattern}")


class Commands:
    def __init__(self, current_config: Callable[[], Config]) -> None:
        self._current_config = current_config
        self._submit_slots = asyncio.Semaphore(CONCURRENT_SUBMITS)
        self._workers = Threads("slurm", CONCURRENT_SUBMITS + 24)
        self._scancel_takes_ctld = True
        self._listed: dict[str, dict[str, SlurmJob]] = {}
        # No job's name or path can hold a separator that nobody knows.
        self._separator = f"|{secrets.token_hex(4)}|"

    async def submit(self, job: BatchJob, seconds: float) -> tuple[str, str]:
        deadline = time.monotonic() + seconds
        command = ["sbatch", "--parsable", f"--job-name={job.name}", f"--chdir={job.workdir}"]
        async with slot(self._submit_slots, deadline, "earlier sbatch commands are still waiting for the controller"):
            left = deadline - time.monotonic()
            return await self._run(command, lambda lines: output.submitted_job("".join(lines)), left, job.script)

    async def jobs(self, cluster: str) -> dict[str, SlurmJob]:
        fields = ",".join(f"{field}:{self._separator}" for field in output.SQUEUE_FIELDS)
        where = _on(cluster) or ["--local"]
        command = ["squeue", *where, "--me", "--all", "--states=all", "--noheader", f"--Format={fields}"]
        earlier = self._listed.get(cluster, {})
        listed = await self._run(command, lambda lines: _by_id(output.squeue_jobs(lines, self._separator), earlier))
        self._listed[cluster] = listed
        return listed

    async def look_up(self, cluster: str, ids: Sequence[str]) -> dict[str, SlurmJob]:
        fields = ",".join(f"{field}:{self._separator}" for field in (*output.SQUEUE_FIELDS, "UserID"))
        command = ["squeue", *(_on(cluster) or ["--local"]), f"--jobs={','.join(ids)}", "--all", "--states=all"]
        try:
            return await self._run([*command, "--noheader", f"--Format={fields}"], self._own_jobs)
        except Refused as error:
            if not _NO_SUCH_JOB.search(str(error)):
                raise
            return {}

    def _own_jobs(self, lines: Iterable[str]) -> dict[str, SlurmJob]:
        return {job.id: job for job in output.jobs_of_user(lines, self._separator, os.getuid())}

    async def history(self, cluster: str, ids: Sequence[str], since: date) -> list[SlurmJob]:
        command = ["sacct", *_on(cluster), f"--user={os.getuid()}", f"--jobs={','.join(ids)}", "--duplicates"]
        command += [f"--starttime={since}", "--noheader", "--parsable", f"--delimiter={self._separator}"]
        command += [f"--format={','.join(output.SACCT_FIELDS)}"]
        found = await self._run(command, lambda lines: list(output.sacct_jobs(lines, self._separator)), HISTORY_SECONDS)
        return sorted(found, key=lambda job: job.submitted_at)

    async def cancel(self, cluster: str, ids: Sequence[str], name: str = "", only_pending: bool = False) -> None:
        in_one_request = ["--ctld"] if self._scancel_takes_ctld else []
        filters = [*([f"--name={name}"] if name else []), *(["--state=PENDING"] if only_pending else [])]
        try:
            await self._run(["scancel", *in_one_request, *_on(cluster), *filters, *ids], list)
        except SlurmError as error:
            if in_one_request and re.search(r"option.*--ctld", str(error)):
                self._scancel_takes_ctld = False
                await self.cancel(cluster, ids, name, only_pending)
            elif not (isinstance(error, Refused) and _NO_SUCH_JOB.search(str(error))):
                raise

    async def hold(self, cluster: str, slurm_id: str) -> None:
        await self._change_job(cluster, "uhold", slurm_id)

    async def release(self, cluster: str, slurm_id: str) -> None:
        await self._change_job(cluster, "release", slurm_id)

    async def requeue(self, cluster: str, slurm_id: str, held: bool) -> None:
        if held:
            await self._change_job(cluster, "update", f"JobId={slurm_id}", "Requeue=1")
        await self._scontrol(cluster, "requeuehold" if held else "requeue", slurm_id)

    async def set_time_limit(self, cluster: str, slurm_id: str, limit: str) -> None:
        await self._change_job(cluster, "update", f"JobId={slurm_id}", f"TimeLimit={limit}")

    async def waiting_jobs(self, cluster: str) -> list[WaitingJob]:
        fields = ",".join(f"{field}:{self._separator}" for field in output.WAITING_FIELDS)
        command = ["squeue", *(_on(cluster) or ["--local"]), "--me", "--all", "--states=PENDING", "--sort=-p,i"]
        command += ["--noheader", f"--Format={fields}"]
        return await self._run(command, lambda lines: list(output.waiting_jobs(lines, self._separator)))

    async def exclude(self, cluster: str, ids: Sequence[str], nodes: str) -> None:
        try:
            await self._scontrol(cluster, "update", f"JobId={','.join(ids)}", f"ExcNodeList={nodes}")
        except Refused as error:
            if not _NOT_PENDING.search(str(error)):
                raise

    async def partitions(self, cluster: str) -> dict[str, str]:
        command = ["sinfo", *(_on(cluster) or ["--local"]), "--all", "--noheader", "--format=%R|%N"]
        return await self._run(command, output.partitions)

    async def default_account(self, cluster: str) -> str:
        command = ["sacctmgr", "--noheader", "--parsable2", "list", "user", user_name(), "format=DefaultAccount"]
        command += [f"cluster={cluster}"] if cluster else []
        return await self._run(command, lambda lines: next(iter(lines), "").strip(), HISTORY_SECONDS)

    async def _change_job(self, cluster: str, *arguments: str) -> None:
        """While it hands a new or requeued job to accounting, Slurm refuses a change in the words for a full queue."""
        for pause in UPDATE_PAUSES:
            with contextlib.suppress(QueueFull):
                return await self._scontrol(cluster, *arguments)
            await asyncio.sleep(pause)
        return await self._scontrol(cluster, *arguments)

    async def _scontrol(self, cluster: str, *arguments: str) -> None:
        await self._run(["scontrol", *_on(cluster), *arguments], list)

    async def _run(
        self, command: list[str], parse: Callable[[Iterable[str]], T], seconds: float = REQUEST_SECONDS, stdin: str = ""
    ) -> T:
        config, too_late = self._current_config(), time.monotonic() + seconds + START_SECONDS

        def execute_if_awaited() -> T:
            if time.monotonic() > too_late:
                raise Busy(f"{command[0]} had no turn")
            return execute(config, command, stdin, seconds, parse)

        # A program on a file system that hangs does not even start, and so would never be stopped.
        answer = self._workers.run(execute_if_awaited)
        if not await wait_up_to(seconds + START_SECONDS, answer):
            answer.cancel()
            raise AnswerLost(f"{command[0]} did not start or end. The file system of Slurm's commands may hang")
        return answer.result()


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _by_id(jobs: Iterable[SlurmJob], earlier: dict[str, SlurmJob]) -> dict[str, SlurmJob]:
    """The earlier listing is in use until this one is whole. They share what has not changed, which is most of it."""
    shared = (known if (known := earlier.get(job.id)) == job else job for job in jobs)
    return {job.id: job for job in shared if job}


def execute(config: Config, command: list[str], stdin: str, seconds: float, parse: Callable[[Iterable[str]], T]) -> T:
    name = command[0]
    # sbatch hands its environment to the job, which has no use for our time format.
    environment = slurm_environment(config.environment) | ({} if name == "sbatch" else {"SLURM_TIME_FORMAT": "%s"})
    program = os.path.join(config.settings.slurm_binpath, name)
    with memory_file(stdin) as given, memory_file() as printed:
        try:
            process = subprocess.Popen(
                [program, *command[1:]],
                stdin=given, stdout=printed, stderr=subprocess.PIPE, env=environment, cwd="/", process_group=0,
            )  # fmt: skip
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
            raise Refused(_cannot_run(program, error)) from None
        except OSError as error:
            raise Busy(f"{program} cannot be started: {error.strerror}") from None
        said = _await_exit(process, name, seconds)
        if process.returncode < 0:
            raise AnswerLost(f"{name} was killed by signal {-process.returncode}")
        if process.returncode:
            if said and name == "sbatch":
                # A site's filter can give the cause on standard output, and leave sbatch an "Unspecified error".
                raise output.failure(said, printed_before=text_of(printed))
            raise output.failure(said or text_of(printed) or f"{name} exited {process.returncode}")
        # Slurm 24.11's squeue says this while the user's name does not resolve, lists nothing, and exits 0.
        if name == "squeue" and "invalid user" in said.lower():
            raise Busy(last_words(said))
        printed.seek(0)
        with open(printed.fileno(), encoding="utf-8", errors="surrogateescape", newline="\n", closefd=False) as lines:
            return parse(lines)


def _await_exit(process: "subprocess.Popen[bytes]", name: str, seconds: float) -> str:
    """Returns its standard error. On a full queue sbatch would go on trying for two minutes, and is stopped."""
    deadline = time.monotonic() + seconds
    with process:
        while True:
            try:
                return os.fsdecode(process.communicate(timeout=min(GLANCE_SECONDS, seconds))[1]).strip()
            except subprocess.TimeoutExpired as error:
                said = os.fsdecode(error.stderr or b"")
            is_queue_full = "sleeping and retrying" in said
            if is_queue_full or time.monotonic() >= deadline:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # with the real sbatch, if this is a site's wrapper
                if is_queue_full:
                    raise QueueFull(last_words(said))
                raise AnswerLost(f"{name} gave no answer in {seconds:.0f} s. {last_words(said)}".strip())


def _cannot_run(program: str, error: OSError) -> str:
    return (
        f"{program} cannot be run as {user_name()}: {error.strerror}. "
        "The site's admin must install Slurm's commands, or name their folder in slurm_binpath"
    )
