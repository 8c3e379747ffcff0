"""Reads the three records once the soak is over: HTCondor, Slurm's accounting and the payloads' trace."""

import dataclasses
import json
import pwd
from collections import defaultdict
from pathlib import Path

from benchmarks.soak import stage
from benchmarks.soak.counting import Job, Report, Run, SlurmJob
from blahp_py.job.ids import waiting_number
from tests.support import condor, site, slurm

ATTRIBUTES = "ClusterId,ProcId,JobStatus,GridJobId,LastGridJobId,ExitCode,ExitBySignal,ExitSignal,ExitReason,HoldReason"


def gather(jobs: dict[str, Job]) -> None:
    by_number = {str(job.payload.number): job for job in jobs.values()}
    _read_condor(jobs)
    _read_trace(by_number)
    _read_slurm(by_number)
    _follow_waiting_numbers(jobs)
    for job in jobs.values():
        job.outputs = tuple(_text(stage.iwd(job.payload) / name) for name in ("out", "result"))


def live_slurm_jobs() -> set[str]:
    return set(slurm.jobs(",".join(slurm.LIVE_STATES), stage.USER))


def _read_condor(jobs: dict[str, Job]) -> None:
    for command, in_queue in (["condor_q", "-allusers"], True), (["condor_history"], False):
        for ad in json.loads(site.run(*command, "-json", "-attributes", ATTRIBUTES).stdout.strip() or "[]"):
            job = jobs[f"{ad['ClusterId']}.{ad['ProcId']}"]
            job.report = _report(ad, in_queue)
            if ad["JobStatus"] == condor.HELD:
                job.hold_reasons.append(ad["HoldReason"])


def _report(ad: dict, in_queue: bool) -> Report:
    grid_id = (ad.get("GridJobId") or (not in_queue and ad.get("LastGridJobId")) or "").rpartition(" ")[2]
    code, signal = (None, ad.get("ExitSignal")) if ad.get("ExitBySignal") else (ad.get("ExitCode"), None)
    slurm_id = slurm.job_id(grid_id) if grid_id.startswith("slurm/") else ""
    return Report(ad["JobStatus"], slurm_id, code, signal, ad.get("ExitReason") or "", in_queue)


def _follow_waiting_numbers(jobs: dict[str, Job]) -> None:
    """A job that waited for room has a hash of its Slurm job's name in its id, and not Slurm's number."""
    rows = site.run("sacct", "-nPX", "-u", stage.USER, "-S", "now-1day", "-o", "JobIDRaw,JobName").stdout.splitlines()
    by_number = defaultdict(list)
    for slurm_id, _, name in (row.partition("|") for row in rows):
        by_number[waiting_number(name)].append(slurm_id)
    for job in jobs.values():
        if job.report and job.report.slurm_id in by_number:
            # Where an answer was lost, there can be two.
            slurm_ids = by_number[job.report.slurm_id]
            ran = [run.slurm_id for run in job.runs if run.slurm_id in slurm_ids]
            job.report = dataclasses.replace(job.report, slurm_id=(ran or slurm_ids)[-1])


def _read_trace(by_number: dict[str, Job]) -> None:
    lines = [tuple(line.split()) for line in stage.TRACE.read_text().splitlines()]
    finished = {line[:-1] for line in lines if line[-1] == "finished"}
    for number, slurm_id, restart, pid, event in lines:
        if event == "started":
            by_number[number].runs.append(Run(slurm_id, (number, slurm_id, restart, pid) in finished, int(restart)))


def _read_slurm(by_number: dict[str, Job]) -> None:
    rows = site.wait(_complete_accounting, "accounting to catch up", seconds=180)
    # The comment is the job's number. Accounting gets it only at the job's end.
    listed = site.run("squeue", "-ah", "-u", stage.USER, "-t", "all", "-o", "%i %k").stdout.splitlines()
    numbers = {run.slurm_id: number for number, job in by_number.items() for run in job.runs}
    numbers |= dict(line.split() for line in listed)
    for slurm_id, comment, state, exit_code in rows:
        name, _, uid = state.partition(" by ")
        by_gateway = uid == str(pwd.getpwnam(stage.USER).pw_uid)
        # A job with no number has ended without running anything.
        if job := by_number.get(comment or numbers.get(slurm_id)):
            job.slurm_jobs[slurm_id] = SlurmJob(name, int(exit_code.partition(":")[2]), by_gateway)


def _complete_accounting() -> list[list[str]] | None:
    """The records, once they agree with the controller on which jobs exist and which have ended."""
    columns = "JobIDRaw,Comment,State,ExitCode"
    lines = site.run("sacct", "-nPX", "-u", stage.USER, "-S", "now-1day", "-o", columns).stdout.splitlines()
    rows = [line.split("|") for line in lines]
    live = {row[0] for row in rows if row[2] in (*slurm.LIVE_STATES, "REQUEUED")}
    is_complete = set(slurm.jobs(user=stage.USER)) <= {row[0] for row in rows} and live == live_slurm_jobs()
    return rows if is_complete else None


def _text(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""
