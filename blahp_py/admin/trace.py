"""`blahp-py trace`"""

import sys
from typing import Annotated, Any

import typer

from blahp_py.admin.output import JsonOption, plain, print_json, print_line, print_table, warn
from blahp_py.admin.querying.formats import CsvOption, Format, duration, for_programs, local_time, print_csv
from blahp_py.admin.querying.options import ArchiveOption, GatewayOption
from blahp_py.archive.kept_file import Readable, kept_file
from blahp_py.archive.records import Attempt
from blahp_py.archive.trace import Job, Moment, find_jobs, script_of
from blahp_py.errors import BadRequest
from blahp_py.text import printable

NOT_FOUND = 1
_ID_FIELDS = ("gateway", "username", "vo", "ce_job_id", "condor_ids", "slurm_ids", "gahp_ids")


def command(
    job_id: Annotated[str, typer.Argument(metavar="ID", help="A CE job's, a routed job's, Slurm's or the GAHP's.")],
    script: Annotated[bool, typer.Option("--script", help="Show each attempt's batch script.")] = False,
    gateway: GatewayOption = "",
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    url: ArchiveOption = None,
) -> None:
    """Show a job's other ids, its attempts and its timeline."""
    form = Format.chosen(as_json, as_csv)
    if script and form is Format.CSV:
        raise BadRequest("--script does not go with --csv.")
    if url is None:
        with kept_file() as kept:
            if kept and (jobs := find_jobs(kept, job_id, printable(gateway))):
                _print(form, jobs, kept if script else None)
                return
    # Takes longer to import than all of the above takes to run.
    from blahp_py.admin.querying.opening import current_archive

    with current_archive(url) as archive:
        jobs = find_jobs(archive, job_id, printable(gateway))
        _print(form, jobs, archive if script else None)
    if not jobs:
        warn(f"the archive has no job with the id {job_id}")
        sys.exit(NOT_FOUND)


def _print(form: Format, jobs: list[Job], scripts_from: Readable | None) -> None:
    if form is Format.JSON:
        print_json([_document(job, scripts_from) for job in jobs])
    elif form is Format.CSV:
        print_csv([*_ID_FIELDS, *Moment._fields], (row for job in jobs for row in _timeline_rows(job)))
    else:
        _print_jobs(jobs, scripts_from)


def _ids(job: Job) -> dict[str, Any]:
    return {name: getattr(job, name) for name in _ID_FIELDS}


def _document(job: Job, scripts_from: Readable | None) -> dict[str, Any]:
    def attempt(row: Attempt) -> dict[str, Any]:
        return for_programs(row._asdict()) | ({"script": script_of(scripts_from, row)} if scripts_from else {})

    ads = [{name: value for name, value in row._asdict().items() if name != "ad"} for row in job.condor_jobs]
    return {
        **_ids(job),
        "condor_jobs": list(map(for_programs, ads)),
        "attempts": list(map(attempt, job.attempts)),
        "timeline": [for_programs(moment._asdict()) for moment in job.timeline],
    }


def _timeline_rows(job: Job) -> list[dict[str, Any]]:
    ids = {name: " ".join(value) if isinstance(value, list) else value for name, value in _ids(job).items()}
    return [ids | moment._asdict() for moment in job.timeline]


def _print_jobs(jobs: list[Job], scripts_from: Readable | None) -> None:
    for number, job in enumerate(jobs, 1):
        if len(jobs) > 1:
            print("\n" * (number > 1) + f"== Job {number} of the {len(jobs)} with this id, newest first ==")
        _print_job(job)
        if scripts_from:
            _print_scripts(job, scripts_from)


def _print_job(job: Job) -> None:
    facts = {"CE job": [job.ce_job_id], "Routed job" if job.ce_job_id else "Grid job": job.condor_ids}
    facts |= {"Slurm job": job.slurm_ids, "GAHP id": job.gahp_ids, "User": [job.username], "VO": [job.vo]}
    for label, values in {**facts, "Gateway": [job.gateway]}.items():
        if any(values):
            print_line(plain(f"{label:<12}", "bold"), ", ".join(values))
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
        for line in (script_of(archive, attempt) or "(not recorded)").removesuffix("\n").split("\n"):
            print("\t".join(map(printable, line.split("\t"))))
