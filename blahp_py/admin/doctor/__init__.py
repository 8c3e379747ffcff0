"""`blahp-py doctor`"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import typer

from blahp_py.admin.common.htcondor import ConfigOption, HTCondor
from blahp_py.admin.common.lines import place_named_in
from blahp_py.admin.common.output import JsonOption, plain, print_json, print_line
from blahp_py.admin.common.tools import as_user
from blahp_py.admin.doctor import probe
from blahp_py.admin.doctor.checks import CHECKS, Check, Subject
from blahp_py.admin.doctor.finding import Finding, fault
from blahp_py.admin.doctor.survey import Survey
from blahp_py.errors import BadRequest, GatewayError, SiteError

JSON_VERSION = 1
_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "fault": "bold red"}


@dataclass(frozen=True)
class Result:
    check: str
    status: str
    findings: list[Finding]


def command(
    users: Annotated[
        list[str] | None, typer.Option("--user", metavar="USER", help="A grid user to check. Can be repeated.")
    ] = None,
    with_probe: Annotated[bool, typer.Option("--probe", help="Also run one real job, as the first --user.")] = False,
    as_json: JsonOption = False,
    condor_config: ConfigOption = None,
) -> None:
    """Check the live site. Exits 1 on a fault."""
    if with_probe:
        _check_probe_user(users or [])
    survey = Survey(HTCondor(condor_config), users or [])
    results = []
    for result in _results(survey, CHECKS | ({"probe": Check(probe.probe, Subject.HTCONDOR)} if with_probe else {})):
        results.append(result)
        if not as_json:
            _print(result)
    is_sound = all(result.status != "fault" for result in results)
    if as_json:
        print_json({"version": JSON_VERSION, "ok": is_sound, "checks": list(map(dataclasses.asdict, results))})
    raise typer.Exit(0 if is_sound else 1)


def _check_probe_user(users: list[str]) -> None:
    if not users:
        raise BadRequest("--probe runs a job as a grid user. Name one with --user.")
    as_user(users[0])


def _results(survey: Survey, checks: dict[str, Check]) -> Iterator[Result]:
    """What stops several checks, such as a silent controller, is a fault of the first. The others are skipped."""
    reported: set[str] = set()
    try:
        is_hosted, is_switched_only, has_pool = survey.is_hosted, survey.is_switched_only, survey.pool is not None
    except GatewayError:  # The first check reports that HTCondor's configuration cannot be read.
        is_hosted = is_switched_only = has_pool = False
    for name, check in checks.items():
        if (is_hosted and check.subject != Subject.HTCONDOR) or (is_switched_only and check.needs_kit):
            yield Result(name, "skipped", [])
        elif has_pool and check.subject == Subject.SLURM:
            yield from (_result(f"{name} {each.target}", check, each, reported) for each in survey.of_each_target)
        else:
            yield _result(name, check, survey, reported)


def _result(name: str, check: Check, survey: Survey, reported: set[str]) -> Result:
    findings: list[Finding] = []
    try:
        for finding in check.run(survey):
            findings.append(finding)
    except (GatewayError, OSError) as error:
        cause = error.cause if isinstance(error, SiteError) else str(error)
        if cause in reported and not findings:
            return Result(name, "skipped", [])
        findings.append(fault(cause, place_named_in(cause), "Correct that, and run the doctor again."))
    reported |= {finding.problem for finding in findings}
    levels = {finding.level for finding in findings}
    return Result(name, next((level for level in ("fault", "warning") if level in levels), "ok"), findings)


def _print(result: Result) -> None:
    if not result.findings:
        print_line(plain(f"{result.status:8}", _STYLES[result.status]), result.check)
    for finding in result.findings:
        print_line(plain(f"{finding.level:8}", _STYLES[finding.level]), f"{result.check}: {finding.problem}")
        print_line(" " * 8, plain(finding.place and f"{finding.place}: ", "bold"), finding.fix)
