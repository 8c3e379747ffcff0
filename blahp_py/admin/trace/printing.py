"""Shows a traced job to a person."""

from blahp_py.admin.common.columns import bold
from blahp_py.admin.common.output import print_table
from blahp_py.admin.waiting.reasons import Wait
from blahp_py.archive.kept_file import Readable
from blahp_py.archive.records import Attempt
from blahp_py.archive.trace import Job, legible, script_of
from blahp_py.notation.times import duration, local_time
from blahp_py.text import printable


def print_jobs(jobs: list[Job], scripts_from: Readable | None, waits: list[Wait | None]) -> None:
    for number, (job, wait) in enumerate(zip(jobs, waits, strict=True), 1):
        if len(jobs) > 1:
            print("\n" * (number > 1) + f"== Job {number} of the {len(jobs)} with this id, newest first ==")
        _print_job(job, wait)
        if scripts_from:
            _print_scripts(job, scripts_from)


def _print_job(job: Job, wait: Wait | None) -> None:
    facts = {"CE job": [job.ce_job_id], "Grid job": job.condor_ids}
    facts |= {"Slurm job": job.slurm_ids, "GAHP id": job.gahp_ids, "User": [job.username], "VO": [job.vo]}
    facts["Gateway"] = [job.gateway]
    if wait:
        facts |= {"Waits": [f"at the link '{wait.reason.link}' ({wait.reason}). {wait.cause}"], "Change": [wait.remedy]}
    for label, values in facts.items():
        if any(values):
            print(bold(f"{label:<12}") + printable(", ".join(values)))
    if job.attempts:
        print()
        headings = ["attempt", "Slurm job", "cluster", "partition", "account", "node", "cores", "ran", "state"]
        print_table(headings, (_attempt_row(number, row) for number, row in enumerate(job.attempts, 1)))
    print()
    print_table(["time", "of", "event", "detail"], ((local_time(at), *rest) for at, *rest in job.timeline))


def _attempt_row(number: int, row: Attempt) -> list[object]:
    cells = [number, row.slurm_id, row.cluster, row.partition, row.account, row.node, row.cores or row.requested_cores]
    return [cell or "-" for cell in (*cells, duration(row.wall_seconds), row.outcome or row.state)]


def _print_scripts(job: Job, archive: Readable) -> None:
    for number, attempt in enumerate(job.attempts, 1):
        print(f"\n== The script of attempt {number} ==")
        print(legible(script_of(archive, attempt) or "(not recorded)").removesuffix("\n"))
