"""Submissions through slurmrestd."""

import asyncio
import functools
import json
import re
import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from blahp_py.concurrency.threads import Threads
from blahp_py.config.loading import Config
from blahp_py.host.account import user_name
from blahp_py.slurm import http
from blahp_py.slurm.channels import (
    BROKEN,
    LIFETIME,
    Channel,
    Connection,
    is_authentication_failure,
    library_failure,
    seconds_until,
)
from blahp_py.slurm.commands import execute
from blahp_py.slurm.description import UNSET_16, Description
from blahp_py.slurm.interface import AnswerLost, Busy, Refused, SlurmError
from blahp_py.slurm.own_restd import OwnRestd, connect_unix
from blahp_py.text import one_line

API_VERSIONS = ("v0.0.45", "v0.0.44", "v0.0.43", "v0.0.42", "v0.0.41", "v0.0.40")
TOKEN_SECONDS = 2 * LIFETIME
"""Each channel has its own token, which outlives it."""


class _NotLetIn(Exception):
    """The message is the server's."""


def rest_channels(config: Config, workers: Threads) -> Callable[[], Channel]:
    server = _Server(config, workers)
    return lambda: _RestChannel(server)


class _Server:
    """What the channels to one slurmrestd share."""

    def __init__(self, config: Config, workers: Threads) -> None:
        self.url = config.settings.slurmrestd_url
        self.name = f"slurmrestd at {self.url}" if self.url else "slurmrestd"
        self.version = API_VERSIONS[0]
        self._is_https = self.url.startswith("https:")
        self.host, _, path = (self.url.removeprefix("https://") if self._is_https else "localhost").partition("/")
        self.prefix = f"/{path}".rstrip("/")
        self._config = config
        self._workers = workers
        self._own = OwnRestd(config)

    async def connect(self, deadline: float) -> Connection:
        """Nothing has been sent when this fails."""
        try:
            return await (self._over_tls(deadline) if self._is_https else self._over_socket(deadline))
        except ValueError as error:  # A certificate that cannot be verified is one too.
            raise Refused(f"{self.name} cannot be used: {error}") from None
        except OSError as error:
            raise Busy(f"{self.name} cannot be reached: {str(error) or 'timed out'}") from None

    async def new_token(self, deadline: float) -> str:
        return await self._workers.run(_new_token, self._config, deadline)

    async def _over_socket(self, deadline: float) -> Connection:
        path = self.url.removeprefix("unix:")
        connect = functools.partial(connect_unix, path) if path else self._own.connect
        return Connection(*await asyncio.open_unix_connection(sock=await self._workers.run(connect, deadline)))

    async def _over_tls(self, deadline: float) -> Connection:
        address, trust = urlsplit(self.url), await self._workers.run(_trust, self._config.environment)
        async with asyncio.timeout(seconds_until(deadline)):
            return Connection(*await asyncio.open_connection(address.hostname, address.port or 443, ssl=trust))


class _RestChannel:
    def __init__(self, server: _Server) -> None:
        self._server = server
        self._connection: Connection | None = None
        self._token = ""

    async def submit(self, job: Description, deadline: float) -> str:
        body = json.dumps(_request(job), ensure_ascii=False).encode()
        try:
            try:
                return await self._submit(body, deadline)
            except _NotLetIn:
                if not self._server.url:
                    raise
                self._token = await self._server.new_token(deadline)
                return await self._submit(body, deadline)
        except _NotLetIn as error:
            raise Busy(f"{self._server.name} does not let {user_name()} in: {error}") from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    async def _submit(self, body: bytes, deadline: float) -> str:
        """A server does nothing for a path that it does not have, so trying each version is safe."""
        for version in dict.fromkeys((self._server.version, *API_VERSIONS)):
            status, text = await self._post(f"{self._server.prefix}/slurm/{version}/job/submit", body, deadline)
            if status != 404 or _slurm_answer(text):
                self._server.version = version
                return _job_id(status, text, self._server.name)
        raise Refused(f"{self._server.name} offers none of the API versions {API_VERSIONS[-1]} to {API_VERSIONS[0]}")

    async def _post(self, path: str, body: bytes, deadline: float) -> tuple[int, str]:
        fields = {"Host": self._server.host, "Content-Type": "application/json", "Accept": "application/json"}
        if self._token:
            fields |= {"X-SLURM-USER-NAME": user_name(), "X-SLURM-USER-TOKEN": self._token}
        connection = await self._connected(deadline)
        try:
            answer = await http.post(*connection, path, fields, body)
        except BROKEN as error:
            self.close()
            cause = "it hung up" if isinstance(error, EOFError) else one_line(self._hidden(str(error)))
            raise AnswerLost(f"{self._server.name} gave no answer: {cause}") from None
        # slurmrestd hangs up after an error, and does not always say that it will.
        if answer.status != 200 or not answer.keeps_open:
            self.close()
        return answer.status, self._hidden(answer.body.decode(errors="replace"))

    async def _connected(self, deadline: float) -> Connection:
        if self._connection is None or self._connection.has_hung_up():
            self.close()
            self._connection = await self._server.connect(deadline)
        return self._connection

    def _hidden(self, text: str) -> str:
        """A proxy's error page can quote the request, and what we quote becomes a hold reason."""
        return text.replace(self._token, "(token)") if self._token else text


def _trust(variables: dict[str, str]) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=variables.get("SSL_CERT_FILE"), capath=variables.get("SSL_CERT_DIR"))


def _new_token(config: Config, deadline: float) -> str:
    try:
        said = execute(config, ["scontrol", "token", f"lifespan={TOKEN_SECONDS}"], "", seconds_until(deadline), "".join)
    except SlurmError as error:
        kind = Refused if isinstance(error, Refused) else Busy
        raise kind(f"slurmrestd wants a token, and `scontrol token` gives none: {error}") from None
    if not (found := re.search(r"^SLURM_JWT=([\w.-]+)\r?$", said, re.MULTILINE | re.ASCII)):
        raise Refused("slurmrestd wants a token, and `scontrol token` printed no line SLURM_JWT=...")
    return found[1]


def _slurm_answer(text: str) -> dict[str, Any]:
    """Empty unless it comes from the part of slurmrestd that talks to the controller."""
    try:
        answer = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) and isinstance(answer.get("errors"), list) else {}


def _job_id(status: int, text: str, server: str) -> str:
    answer = _slurm_answer(text)
    # A job that Slurm takes but cannot start yet has an id and an error.
    if type(job_id := answer.get("job_id")) is int and job_id > 0:
        return str(job_id)
    if errors := [error for error in answer.get("errors", []) if isinstance(error, dict)]:
        said = ": ".join(str(error[key]) for error in errors for key in ("description", "error") if error.get(key))
        raise _NotLetIn(one_line(said)) if is_authentication_failure(said) else library_failure(said)
    if status in (401, 403):
        raise _NotLetIn(one_line(text))
    # A proxy's 5xx does not say whether it had passed the request on.
    kind = Busy if status in (408, 429) else Refused if 300 <= status < 500 else AnswerLost
    raise kind(f"{server} answered with status {status}: {one_line(text)}")


def _request(job: Description) -> dict[str, Any]:
    exact = {"EXACT_TASK_COUNT_REQUESTED": job.tasks, "EXACT_CPU_COUNT_REQUESTED": job.cpus_per_task}
    fields = {
        "name": job.name,
        "current_working_directory": job.workdir,
        "environment": [f"{name}={value}" for name, value in job.environment.items()],
        "partition": job.partition,
        "account": job.account,
        "qos": job.qos,
        "reservation": job.reservation,
        "constraints": job.constraint,
        "comment": job.comment,
        "excluded_nodes": job.exclude and [job.exclude],
        "standard_input": "/dev/null",
        "standard_output": job.output,
        "time_limit": _set(job.minutes),
        "time_minimum": _set(job.min_minutes),
        "minimum_nodes": job.nodes,
        "maximum_nodes": job.nodes,
        "tasks": job.tasks,
        "cpus_per_task": job.cpus_per_task,
        "minimum_cpus": job.cpus,
        "minimum_cpus_per_node": job.cpus_per_task,
        "tres_per_task": job.cpus_per_task and f"cpu={job.cpus_per_task}",
        "memory_per_node": _set(job.memory_mb),
        "memory_per_cpu": _set(job.memory_per_cpu_mb),
        "shared": ["none"] if job.exclusive else None,
        "requeue": job.requeue,
        "oom_kill_step": UNSET_16,  # Left out, it would be "no", whatever the site's default.
        "flags": [flag for flag, is_set in exact.items() if is_set],
    }
    if job.warns_at_once:
        fields |= {"kill_warning_flags": ["BATCH_JOB"], "kill_warning_signal": "TERM", "kill_warning_delay": _set(0)}
    return {"script": job.script, "job": {name: value for name, value in fields.items() if value is not None}}


def _set(number: int | None) -> dict[str, int] | None:
    return None if number is None else {"set": True, "number": number}
