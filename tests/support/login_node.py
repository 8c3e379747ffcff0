"""A cluster that lets nobody install a CE: its sshd and its Slurm see none of the CE's files, and no HTCondor."""

import contextlib
import select
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

from tests.support import site

USER = "pilot2"
HOME = Path("/home", USER)
GLITE = HOME / "bosco/glite"
PORT, SSHD_PORT = 2222, 22
ADDRESS = f"{USER}@localhost:{PORT}"

_HIDDEN = "/home/pilot /var/spool/condor /etc/condor /opt/venv /opt/blahp-py /usr/sbin/condor_* /usr/lib/libcondor_*"
_PYTHON = "/usr/bin/python3* /usr/lib/python3* /usr/lib/libclassad* /usr/lib/*/libgomp*"
_BOOT = """
site start slurm
/usr/sbin/sshd -f /dev/null -o ListenAddress=127.0.0.1 -E /var/log/sshd.log
for path in {hidden}; do
    if [[ -d $path ]]; then mount -t tmpfs none "$path"; elif [[ -f $path ]]; then mount --bind /dev/null "$path"; fi
done
{more}
"""


def start(has_python=False, more=""):
    """Starts Slurm and sshd, gives `pilot` a key to the account, and returns the Network between the two hosts."""
    site.make_folder("/run/sshd")
    site.run("usermod", "-p", "*", USER)
    site.write("/home/pilot/.bosco/.pass", "a passphrase\n", "pilot", 0o600)
    site.sh("ssh-keygen -qa 1 -t ed25519 -N 'a passphrase' -f ~/.ssh/bosco_key.rsa", "pilot")
    site.write(HOME / ".ssh/authorized_keys", Path("/home/pilot/.ssh/bosco_key.rsa.pub").read_text(), USER)
    host_key = Path("/etc/ssh/ssh_host_ed25519_key.pub").read_text()
    site.write("/home/pilot/.ssh/known_hosts", f"[localhost]:{PORT} {host_key}", "pilot")
    script = _BOOT.format(hidden=_HIDDEN if has_python else f"{_HIDDEN} {_PYTHON}", more=more)
    subprocess.run(["unshare", "--mount", "bash", "-ec", script], cwd="/", check=True)
    return Network()


def sh(script, **options):
    """Runs a line of bash in the account, with the login node's view of the files."""
    enter = ["nsenter", "--mount", "--target", Path("/run/sshd.pid").read_text().strip()]
    return site.run(*enter, "runuser", "-l", USER, "-c", script, **options).stdout.strip()


def hosted(*arguments, **options):
    return site.run("blahp-py", "hosted", *arguments, user="pilot", **options)


def gahps():
    return set(site.processes(USER, "blahp_py.protocol.shell"))


class Network(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", PORT), _Connection)
        self.is_down = False
        self.ends_at_the_ce, self.forsaken = [], []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def drop(self):
        """As a firewall does: the CE sees its connections reset, and the login node sees nothing."""
        self.is_down = True
        for end in self.ends_at_the_ce:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_down = False

    def time_out(self):
        """The login node notices at last."""
        while self.forsaken:
            self.forsaken.pop().close()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        network = self.server
        if network.is_down:
            return
        network.ends_at_the_ce.append(self.request)
        sshd = socket.create_connection(("127.0.0.1", SSHD_PORT))
        other_end = {self.request: sshd, sshd: self.request}
        with contextlib.suppress(OSError):
            while data := (source := select.select(list(other_end), [], [])[0][0]).recv(1 << 20):
                other_end[source].sendall(data)
        if network.is_down:
            network.forsaken.append(sshd)
        else:
            sshd.close()
