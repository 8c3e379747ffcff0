"""Submissions through slurmrestd."""

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from blahp_py.account import user_name
from blahp_py.config.loading import Config
from blahp_py.slurm.channels import (
    LIFETIME,
    Channel,
    has_hung_up,
    is_authentication_failure,
    library_failure,
    seconds_until,
)
from blahp_py.slurm.commands import execute
from blahp_py.slurm.description import UNSET_16, Description
from blahp_py.slurm.interface import AnswerLost, Busy, Refused, SlurmError
from blahp_py.slurm.own_restd import OwnRestd, connect_unix
from blahp_py.text import one_line

# The default transport shall not pay for importing HTTP and TLS, so functions import them.
if TYPE_CHECKING:
    from http.client import HTTPConnection

API_VERSIONS = ("v0.0.45", "v0.0.44", "v0.0.43", "v0.0.42", "v0.0.41", "v0.0.40")
TOKEN_SECONDS = 2 * LIFETIME
"""Each channel has its own token, which outlives it."""
MAX_ANSWER = 1 << 20


class _NotLetIn(Exception):
    """The message is the server's."""


def rest_channels(config: Config) -> Callable[[], Channel]:
    server = _Server(config)
    return lambda: _RestChannel(server)


class _Server:
    """What the channels to one slurmrestd share."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.url = config.settings.slurmrestd_url
        self.name = f"slurmrestd at {self.url}" if self.url else "slurmrestd"
        self.version = API_VERSIONS[0]
        self.prefix = "/" + self.url.split("/", 3)[3] if re.match("https://[^/]+/", self.url) else ""
        self._own = OwnRestd(config)

    def connect(self, deadline: float) -> "HTTPConnection":
        """Nothing has been sent when this fails."""
        try:
            return self._over_tls(deadline) if self.url.startswith("https:") else self._over_socket(deadline)
        except ValueError as error:  # A certificate that cannot be verified is one too.
            raise Refused(f"{self.name} cannot be used: {error}") from None
        except OSError as error:
            raise Busy(f"{self.name} cannot be reached: {error}") from None

    def _over_socket(self, deadline: float) -> "HTTPConnection":
        from http.client import HTTPConnection

        connection = HTTPConnection("localhost")
        path = self.url.removeprefix("unix:")
        connection.sock = connect_unix(path, deadline) if path else self._own.connect(deadline)
        return connection

    def _over_tls(self, deadline: float) -> "HTTPConnection":
        import ssl
        from http.client import HTTPSConnection

        variables = self.config.environment
        trust = ssl.create_default_context(cafile=variables.get("SSL_CERT_FILE"), capath=variables.get("SSL_CERT_DIR"))
        connection = HTTPSConnection(self.url.split("/")[2], timeout=seconds_until(deadline), context=trust)
        connection.connect()
        return connection


class _RestChannel:
    def __init__(self, server: _Server) -> None:
        self._server = server
        self._connection: HTTPConnection | None = None
        self._token = ""

    def submit(self, job: Description, deadline: float) -> str:
        body = json.dumps(_request(job), ensure_ascii=False).encode()
        try:
            try:
                return self._submit(body, deadline)
            except _NotLetIn:
                if not self._server.url:
                    raise
                self._token = _new_token(self._server.config, deadline)
                return self._submit(body, deadline)
        except _NotLetIn as error:
            raise Busy(f"{self._server.name} does not let {user_name()} in: {error}") from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _submit(self, body: bytes, deadline: float) -> str:
        """A server does nothing for a path that it does not have, so trying each version is safe."""
        for version in dict.fromkeys((self._server.version, *API_VERSIONS)):
            status, text = self._post(f"/slurm/{version}/job/submit", body, deadline)
            if status != 404 or _slurm_answer(text):
                self._server.version = version
                return _job_id(status, text, self._server.name)
        raise Refused(f"{self._server.name} offers none of the API versions {API_VERSIONS[-1]} to {API_VERSIONS[0]}")

    def _post(self, path: str, body: bytes, deadline: float) -> tuple[int, str]:
        from http.client import HTTPException

        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        if self._token:
            headers |= {"X-SLURM-USER-NAME": user_name(), "X-SLURM-USER-TOKEN": self._token}
        connection = self._connected(deadline)
        try:
            connection.request("POST", self._server.prefix.rstrip("/") + path, body, headers)
            with connection.getresponse() as response:
                text = response.read(MAX_ANSWER).decode(errors="replace")
        except (OSError, HTTPException) as error:
            self.close()
            raise AnswerLost(f"{self._server.name} gave no answer: {self._hidden(str(error))}") from None
        if response.status != 200:
            self.close()  # slurmrestd hangs up after an error, and does not always say that it will.
        return response.status, self._hidden(text)

    def _connected(self, deadline: float) -> "HTTPConnection":
        if not (self._connection and self._connection.sock) or has_hung_up(self._connection.sock):
            self.close()
            self._connection = self._server.connect(deadline)
        self._connection.sock.settimeout(seconds_until(deadline))
        return self._connection

    def _hidden(self, text: str) -> str:
        """A proxy's error page can quote the request, and what we quote becomes a hold reason."""
        return text.replace(self._token, "(token)") if self._token else text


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
