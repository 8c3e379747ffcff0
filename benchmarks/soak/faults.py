"""The faults. Each is done to the real thing, lasts a few seconds, and is healed when its function returns."""

import contextlib
import ctypes
import os
import random
import shutil
import signal
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.soak import stage
from benchmarks.soak.factory import Factory
from benchmarks.soak.relay import Relay
from tests.support import site

LEDGER = stage.LEDGER_DISK / stage.USER / "ledger.sqlite"


@dataclass(frozen=True)
class Strike:
    factory: Factory
    relay: Relay
    chance: random.Random

    def last(self, shortest: float = 3, longest: float = 8) -> None:
        time.sleep(self.chance.uniform(shortest, longest))


FAULTS: dict[str, Callable[[Strike], None]] = {}
_busy: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def fault(part: str):
    """Faults of one part take turns. Those of different parts overlap."""

    def register(function):
        def in_turn(strike: Strike, lock=_busy[part]) -> None:
            with lock:
                function(strike)

        FAULTS[function.__name__] = in_turn
        return function

    return register


@fault("gahp")
def gahp_killed(strike):
    _send(signal.SIGKILL, _gahp_at_work(strike))


@fault("gahp")
def gahp_killed_with_children(strike):
    _send(signal.SIGKILL, _with_descendants(_gahp_at_work(strike)))


@fault("gahp")
def gridmanager_killed(strike):
    _send(signal.SIGKILL, _gridmanager_of(_gahp_at_work(strike)))


@fault("gahp")
def two_gahps(strike):
    """The old one wakes up, in the middle of its work, beside the next gridmanager's."""
    gahp = _gahp_at_work(strike)
    _send(signal.SIGSTOP, gahp)
    _send(signal.SIGKILL, _gridmanager_of(gahp))
    strike.last()
    _send(signal.SIGCONT, gahp)


@fault("gahp")
def removed_while_gahp_down(strike):
    gahp = _gahp_at_work(strike)
    _send(signal.SIGKILL, _gridmanager_of(gahp) + gahp)
    strike.factory.remove_endless()


@fault("package")
def package_upgraded(strike):
    """As pip does it: the old files go before the new ones come."""
    shutil.move(stage.INSTALLED, stage.FOLDER / "old")
    strike.last(1, 3)
    shutil.rmtree(stage.FOLDER / "old")
    shutil.copytree(stage.RELEASE, stage.FOLDER / "new").rename(stage.INSTALLED)


@fault("factory")
def removed(strike):
    strike.last()
    strike.factory.remove_endless()


@fault("factory")
def held_and_released(strike):
    strike.last(0, 3)
    strike.factory.hold_some(strike.chance)


@fault("controller")
def controller_down(strike):
    with strike.relay.refusing():
        site.stop("slurmctld")
        strike.last()
        site.start("slurmctld")


@fault("controller")
def controller_frozen(strike):
    site.send_signal("slurmctld", signal.SIGSTOP)
    strike.last(6, 9)
    site.send_signal("slurmctld", signal.SIGCONT)


@fault("network")
def controller_slow(strike):
    strike.relay.delay = strike.chance.uniform(1, 7)
    strike.last()
    strike.relay.delay = 0


@fault("network")
def answers_lost(strike):
    _gahp_at_work(strike)
    strike.relay.loses_answers = True
    strike.last(1, 3)
    strike.relay.loses_answers = False


@fault("controller")
def queue_full(strike):
    """An owner's array takes the room that is left."""

    def fill():
        room = stage.QUEUE_SIZE - len(_admin("squeue", "-ahr", "-t", "all", "-o", "%i").split()) - 3
        array = ["sbatch", "-H", "-J", "filler", f"--array=1-{room}", "--wrap", "true"]
        return room < 1 or site.run("timeout", "2", *array, user="hpc", check=False).returncode == 0

    site.wait(fill, "the queue to be full")
    strike.last()
    _admin("scancel", "--name=filler")


@fault("accounting")
def submit_limit(strike):
    limit = ["sacctmgr", "-i", "modify", "user", stage.USER, "set"]
    _admin(*limit, "MaxSubmitJobs=1")
    strike.last()
    _admin(*limit, "MaxSubmitJobs=-1")


@fault("accounting")
def accounting_down(strike):
    site.stop("slurmdbd")
    strike.last(5, 15)
    site.start("slurmdbd")


@fault("owners")
def preemption(strike):
    nodes = ",".join({node for _, node in _victims(strike, 3)} or {"n1"})
    _admin("sbatch", "-o", "/dev/null", "--exclusive", "-w", nodes, "--wrap", "true", user="hpc")


@fault("nodes")
def node_failure(strike):
    """Its jobs get no time to write anything."""
    node = next((node for _, node in _victims(strike, 1)), "n1")
    marker = f"SLURMD_NODENAME={node}"
    files = site.sh(f"grep -lsxz {marker} /proc/[0-9]*/environ", check=False).split()
    processes = [int(Path(file).parent.name) for file in files]
    _send(signal.SIGSTOP, processes)
    _admin("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=soak")
    _send(signal.SIGKILL, processes)
    strike.last(2, 4)
    site.wait(lambda: _resume(node), f"node {node} to be back")


@fault("admin")
def admin_cancels(strike):
    site.run("scancel", *(job for job, _ in _victims(strike, 8, "pending,running")), check=False)


@fault("ledger")
def ledger_locked(strike):
    existing = f"file:{LEDGER}?mode=rw"
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(existing, uri=True)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        strike.last()


@fault("ledger")
def ledger_corrupt(strike):
    strike.last(0, 3)
    for path in LEDGER, Path(f"{LEDGER}-wal"):
        with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
            file.write(strike.chance.randbytes(path.stat().st_size))


@fault("ledger")
def ledger_deleted(strike):
    strike.last(0, 3)
    shutil.rmtree(LEDGER.parent, ignore_errors=True)


@fault("ledger")
def ledger_disk_full(strike):
    filler = stage.LEDGER_DISK / "filler"
    site.run("dd", "if=/dev/zero", f"of={filler}", "bs=1M", check=False)
    strike.last()
    filler.unlink()


@fault("disk")
def file_system_hangs(strike):
    """The kernel keeps every open() on the disk waiting for a permission that never comes, until we stop listening."""
    content_class, close_on_exec, add, whole_mount, open_permission, folders_too = 4, 1, 1, 0x10, 0x10000, 0x40000000
    libc = ctypes.CDLL(None, use_errno=True)
    listener = libc.fanotify_init(content_class | close_on_exec, os.O_RDONLY)
    events = ctypes.c_uint64(open_permission | folders_too)
    if listener < 0 or libc.fanotify_mark(listener, add | whole_mount, events, -1, bytes(stage.HANGING_DISK)):
        raise OSError(ctypes.get_errno(), "fanotify cannot make a disk hang here")
    strike.last(10, 20)
    os.close(listener)


def _gahp_at_work(strike: Strike) -> list[int]:
    """The GAHP, if one is running, and if possible at a moment when it is submitting."""
    _watch_for(_gahp, seconds=30, pause=0.5)
    _watch_for(lambda: site.processes(stage.USER, "sbatch"), seconds=8, pause=0.1)
    strike.last(0, 0.3)
    return _gahp()


def _victims(strike: Strike, most: int, states: str = "running") -> list[tuple[str, str]]:
    """Some jobs with their nodes, if possible at a moment when there are several."""

    def listed():
        return _admin("squeue", "-ah", "-u", stage.USER, "-t", states, "-o", "%i %N").splitlines()

    _watch_for(lambda: len(listed()) > 3, seconds=20, pause=0.5)
    lines = listed()
    return [line.partition(" ")[::2] for line in strike.chance.sample(lines, min(len(lines), most))]


def _watch_for(probe: Callable[[], object], seconds: float, pause: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not probe():
        time.sleep(pause)


def _gahp() -> list[int]:
    last_started = [int(pid) for pid in stage.GAHP_PID.read_text().split()]
    return last_started if _gridmanager_of(last_started) else []


def _gridmanager_of(gahp: list[int]) -> list[int]:
    parents = _pids("ps", "-o", "ppid=", *gahp) if gahp else []
    return [pid for pid in _pids("pgrep", "condor_gridman") if pid in parents]


def _with_descendants(pids: list[int]) -> list[int]:
    return pids and pids + _with_descendants(_pids("pgrep", "-P", ",".join(map(str, pids))))


def _pids(*command: object) -> list[int]:
    return [int(word) for word in site.run(*command, check=False).stdout.split()]


def _send(number: int, pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def _admin(*command: str, user: str = "root") -> str:
    """Tries until it works, since another fault may be in its way."""

    def succeeded():
        done = site.run(*command, user=user, check=False)
        return done if done.returncode == 0 or "Nothing modified" in done.stdout + done.stderr else None

    return site.wait(succeeded, " ".join(command), seconds=180).stdout


def _resume(node: str) -> bool:
    site.run("scontrol", "update", f"NodeName={node}", "State=RESUME", check=False)
    return "State=DOWN" not in _admin("scontrol", "show", "node", node)
