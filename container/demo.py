"""The demo, run inside the site: pilots fill the idle nodes, and an owner's job takes one node back.

Then a job that saves a checkpoint is preempted too, and finishes on another node.
"""

import json
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support import condor, site, slurm

IDLE_CORES = 16
FAILURE = 3
FLAGS = Path("/tmp/demo")
EXAMPLES = Path(__file__).parents[1] / "examples"
# A pilot works until the demo says that the work is done. Asked to leave, it saves what it has and exits 0, so that
# only the gateway can tell a preempted pilot from one that has finished.
PILOT = f"""\
trap 'echo "$1 saved a checkpoint" >result.txt; exit 0' TERM
echo "$1 started"
touch {FLAGS}/$1.started
until [[ -e {FLAGS}/done ]]; do sleep 1 & wait; done
echo "$1 finished" >result.txt
[[ ! -e {FLAGS}/$1.fails ]] || exit {FAILURE}"""


@dataclass
class Pilot:
    name: str
    cores: int
    job: condor.Submission
    exit_code: int = 0


@dataclass
class Outcome:
    """What HTCondor's history and Slurm's accounting say of a pilot."""

    pilot: Pilot
    routed_id: str
    slurm_id: str
    history: dict
    accounting: dict

    def describe(self):
        if self.history.get("ExitBySignal"):
            return self.history.get("ExitReason", "killed, with no reason")
        return f"exit code {self.history.get('ExitCode')}"

    def returned(self, name):
        path = self.pilot.job.folder / name
        return path.read_text().strip() if path.exists() else None


def say(text, started=time.monotonic()):  # noqa: B008
    print(f"[{time.monotonic() - started:3.0f} s] {text}")


def show_nodes():
    running = [line.split() for line in site.sh("squeue -h -t running -o '%N %P %C'").splitlines()]
    for node in ("n1", "n2", "n3", "n4"):
        cores = "".join(("O" if queue == "hpc" else "p") * int(count) for at, queue, count in running if at == node)
        print(f"          {node} {cores:.<8}")


def start_site():
    say("Starting HTCondor and Slurm")
    site.start("syslog", "dbd", "slurm", "condor")
    for job in [slurm.claim_nodes(node) for node in ("n1", "n2")]:
        slurm.await_state(job, "RUNNING")
    say(f"The owners (O) use two of four nodes, and {IDLE_CORES} cores are idle (.)")
    show_nodes()


def submit_pilot(number, cores):
    name = f"pilot{number}"
    commands = [f"arguments = {name}", *([f"+xcount = {cores}"] if cores > 1 else [])]
    return Pilot(name, cores, condor.submit(PILOT, *commands))


def fill_idle_nodes():
    site.make_folder(FLAGS, "pilot")
    sizes = [4] + [1] * (IDLE_CORES - 4)
    say(f"Submitting {len(sizes)} vanilla pilots with -spool, the first with xcount = 4")
    # The wide pilot starts first: narrow ones could leave no four cores on one node.
    pilots = [submit_pilot(1, sizes[0])]
    await_start(pilots)
    pilots += [submit_pilot(number, cores) for number, cores in enumerate(sizes[1:], start=2)]
    await_start(pilots)
    say("The pilots (p) have filled the idle cores")
    show_nodes()
    return pilots


def await_start(pilots):
    for pilot in pilots:
        condor.await_status(pilot.job, condor.RUNNING)
        site.wait((FLAGS / f"{pilot.name}.started").exists, f"{pilot.name} to start")


def preempt():
    say("An owner submits a job that needs a whole node")
    owner = slurm.sbatch(f"until [ -e {FLAGS}/done ]; do sleep 1; done", "--exclusive", "-N1")
    slurm.await_state(owner, "RUNNING", seconds=180)
    say(f"The owner's job runs on {slurm.field(owner, 'NodeList')}")
    show_nodes()
    return owner


def let_finish(pilots):
    """Every third of those that are left fails. Only now is it known which they are."""
    say("The other pilots finish their work, and the submitter fetches all output")
    running = slurm.jobs("running", "pilot")
    left = [pilot for pilot in pilots if slurm.job_id(condor.gahp_id(condor.routed_id(pilot.job))) in running]
    for pilot in left[2::3]:
        pilot.exit_code = FAILURE
        (FLAGS / f"{pilot.name}.fails").touch()
    (FLAGS / "done").touch()


def collect(pilot):
    history = condor.collect(pilot.job)
    routed_id = condor.routed_id(pilot.job)
    job = condor.gahp_id(routed_id)
    return Outcome(pilot, routed_id, slurm.job_id(job), history, slurm.accounting(job, "State", "NodeList", "NCPUS"))


def faults(outcome, owners_node):
    """Where a pilot's outcome is not what must have happened to it."""
    pilot, history, accounting = outcome.pilot, outcome.history, outcome.accounting
    preempted = accounting["NodeList"] == owners_node
    ending = "saved a checkpoint" if preempted else "finished"
    checks = {
        "its standard output": (outcome.returned("out"), f"{pilot.name} started"),
        "its output file": (outcome.returned("result.txt"), f"{pilot.name} {ending}"),
        "its cores in Slurm": (int(accounting["NCPUS"]), pilot.cores),
        "its cores in the history": (history.get("CpusProvisioned"), pilot.cores),
    }
    if preempted:
        checks["preemption in the history"] = ("preempt" in outcome.describe().lower(), True)
    else:
        checks["its end in the history"] = (outcome.describe(), f"exit code {pilot.exit_code}")
    return [f"{pilot.name}, {what}: {got!r}, not {due!r}" for what, (got, due) in checks.items() if got != due]


def show_table(outcomes):
    row = "{:<8}{:<12}{:<11}{:<6}{:<7}{:<13}{}".format
    print("\n" + row("CE job", "routed job", "Slurm job", "node", "cores", "Slurm state", "outcome in condor_history"))
    for outcome in outcomes:
        ids = outcome.pilot.job.id, outcome.routed_id, outcome.slurm_id
        print(row(*ids, *(outcome.accounting[name] for name in ("NodeList", "NCPUS", "State")), outcome.describe()))


def resume_example():
    """Returns what went wrong."""
    say("Submitting examples/count.sub, which counts to 30 and saves a checkpoint when it is told to stop")
    folder = Path("/home/pilot/count")
    site.make_folder(folder, "pilot")
    for example in EXAMPLES.glob("count.*"):
        shutil.copy(example, folder)
    job, out = site.sh("condor_submit -terse count.sub", user="pilot", cwd=folder).split()[0], folder / "count.out"
    slurm_id = slurm.job_id(condor.gahp_id(condor.routed_id(job)))
    node = site.wait(lambda: out.exists() and out.read_text().split()[-1:], "the job to start")[0]
    time.sleep(5)
    say(f"An owner takes {node}, where it runs")
    slurm.claim_nodes(node)
    slurm.hurry_requeued(slurm_id)
    history, result = condor.await_history(job, 180), folder / "count.result"
    say(f"It has ended once, with exit code {history.get('ExitCode')}, after {history['RemoteWallClockTime']:.0f} s")
    lines = out.read_text().splitlines() + result.read_text().splitlines()
    print(*(f"          {line}" for line in lines), sep="\n")
    went_on = len(lines) == 3 and not lines[1].startswith("starting from 0 ") and not lines[1].endswith(node)
    return [] if went_on and history.get("ExitCode") == 0 else ["the job did not go on from its checkpoint"]


def show_archive(outcomes, owners_node):
    """Returns where the archive does not tell what the demo saw."""
    preempted = [outcome for outcome in outcomes if outcome.accounting["NodeList"] == owners_node]
    for command in f"blahp-py trace {preempted[0].slurm_id}", "blahp-py report --by cluster":
        print(f"\n# {command}\n{site.sh(command)}")
    (row,) = json.loads(site.sh("blahp-py report --by cluster --json"))
    counted, due = (row["attempts"], row["preempted"]), (len(outcomes) + 1, len(preempted))
    found = [] if counted == due else [f"attempts and preemptions in the report: {counted}, not {due}"]
    return found if row["core_hours_kept"] else [*found, "the report has nothing kept by a checkpoint"]


def main():
    sys.stdout.reconfigure(line_buffering=True)
    start_site()
    pilots = fill_idle_nodes()
    owner = preempt()
    let_finish(pilots)
    outcomes = [collect(pilot) for pilot in pilots]
    show_table(outcomes)

    owners_job = slurm.accounting(owner, "NodeList", "Planned")
    gave_way = sum(outcome.accounting["NodeList"] == owners_job["NodeList"] for outcome in outcomes)
    print(f"\nThe owner waited {slurm.seconds(owners_job['Planned']):.0f} s, and {gave_way} pilots gave way.\n")
    found = [fault for outcome in outcomes for fault in faults(outcome, owners_job["NodeList"])]
    if not 0 < gave_way < len(pilots):
        found.append("some pilots should have been preempted, and some not")
    else:
        found += resume_example()
        found += show_archive(outcomes, owners_job["NodeList"])
    if found:
        sys.exit("\n".join(["The demo failed:", *found]))


if __name__ == "__main__":
    try:
        main()
    except AssertionError as error:
        sys.exit("\n".join([f"The demo failed: {error}", *getattr(error, "__notes__", [])]))
