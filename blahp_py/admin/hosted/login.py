"""An account on a login node, reached in the way that HTCondor's remote_gahp reaches it."""

import re
import shlex
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from blahp_py.admin.hosted.bundle import Files
from blahp_py.errors import BadRequest, GatewayError
from blahp_py.host.account import user_name
from blahp_py.text import excerpt, one_line

SECONDS = 1800
SSH_FAILED = 255
_ADDRESS = re.compile(r"((?:[A-Za-z_][\w.-]*@)?[A-Za-z0-9][A-Za-z0-9.-]*)(?::([0-9]{1,5}))?", re.ASCII)
_ADD_KEY = 'condor_ssh_start --key "$1" --pass "$2" </dev/null || { echo "ssh-add failed on $1" >&2; exit 255; }'


@dataclass(frozen=True)
class Login:
    address: str
    key: Path
    passphrase_file: Path

    def __post_init__(self) -> None:
        if not _ADDRESS.fullmatch(self.address):
            raise BadRequest(
                f"Name the login node as in grid_resource, [USER@]HOST[:PORT], not {excerpt(self.address)}."
            )

    def manage(self, *arguments: str, files: Files | None = None) -> list[str]:
        """Runs manage.sh there, with the files on its standard input, and returns what it has to say."""
        with tempfile.TemporaryFile() as stream:
            # Not in ssh's command line, which the account's own shell would read, and that may be tcsh.
            stream.write(Path(__file__).with_name("manage.sh").read_bytes())
            stream.write(f"{shlex.join(arguments)}; exit\n".encode())
            with tarfile.open(fileobj=stream, mode="w|", dereference=True, format=tarfile.GNU_FORMAT) as archive:
                for name, path in (files or {}).items():
                    archive.add(path, name)
            stream.seek(0)
            done = self._run(stream)
        said = re.findall(r"(?m)^blahp-py: (.*)", done.stdout)
        if done.returncode or not said:
            raise GatewayError(self._failure(done))
        return said

    def _run(self, script: IO[bytes]) -> "subprocess.CompletedProcess[str]":
        command = self._command()
        try:
            return subprocess.run(command, stdin=script, capture_output=True, errors="replace", timeout=SECONDS)
        except FileNotFoundError:
            raise GatewayError(f"{command[0]} is not installed. HTCondor needs OpenSSH's client too.") from None
        except subprocess.TimeoutExpired:
            raise GatewayError(f"{self.address} did not finish in {SECONDS} s. Run the command again.") from None

    def _command(self) -> list[str]:
        host, _, port = self.address.partition(":")
        options = ["BatchMode=yes", "ConnectTimeout=30", "ServerAliveInterval=30", "ExitOnForwardFailure=yes"]
        options += [f"Port={port}"] if port else []
        # Sandboxes travel through a forwarded port. This one leads nowhere, and only shows that sshd allows it.
        ssh = ["ssh", "-T", *(f"-o{option}" for option in options), "-R0:/dev/null", host, "/bin/bash -l -s"]
        if not self.key.is_file():
            return ssh
        with_key = f'{_ADD_KEY}; shift 2; exec "$@"'
        return ["ssh-agent", "sh", "-c", with_key, "sh", str(self.key), str(self.passphrase_file), *ssh]

    def _failure(self, done: "subprocess.CompletedProcess[str]") -> str:
        refusal = re.search(r"(?m)^blahp-py: (.*)", done.stderr)
        words = one_line(done.stderr[-600:]) or "no reason was given"
        if refusal:
            return f"{self.address}: {refusal[1]}"
        if "port forwarding failed" in words:
            return f"{self.address} forwards no ports, so no job's files could reach it. Ask for AllowTcpForwarding."
        if done.returncode == SSH_FAILED:
            return (
                f"ssh to {self.address} failed: {words} The gridmanager logs in as {user_name()} does here: "
                f"with no question asked, a known host key, and the key {self.key} if there is one."
            )
        return f"The set-up on {self.address} failed: {words}"
