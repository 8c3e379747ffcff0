"""The schedd's periodic policies, HTCondor-CE's above all, tried on jobs that a backfill site has every day."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey, sample_job
from blahp_py.admin.translate.ads import Ad
from blahp_py.admin.translate.routing import evaluate, queued
from blahp_py.errors import SiteError

_POLICIES = {"SYSTEM_PERIODIC_HOLD": "holds", "SYSTEM_PERIODIC_REMOVE": "removes"}
_MACRO = re.compile(r"\$\((\w+)")


@dataclass(frozen=True)
class _Case:
    description: str
    job: Ad
    usual_cause: str
    fix: str


def policies(survey: Survey) -> Findings:
    for policy, verb in _policies(survey):
        yield from _syntax(survey, policy)
        for case in _cases(survey):
            if _holds(survey, policy, case.job):
                cause = _cause(survey, policy, case)
                fix = case.fix if cause == case.usual_cause else f"Exempt such a job from {cause}."
                yield fault(f"{policy} {verb} {case.description}.", survey.knob_place(cause), fix)
    limit = "GRIDMANAGER_MAX_SUBMITTED_JOBS_PER_RESOURCE"
    if (most := survey.number(limit) or 0) < (survey.number("BACKFILL_MAX_JOBS") or 0):
        problem = f"The gridmanager submits only {most} jobs of a user, fewer than BACKFILL_MAX_JOBS."
        yield warning(problem, survey.knob_place(limit), f"Set {limit} = $(BACKFILL_MAX_JOBS).")


def _syntax(survey: Survey, policy: str) -> Findings:
    if Path(survey.condor.knob(policy).place).name.startswith("01-ce"):
        return  # HTCondor-CE ships a hold that does not parse. The schedd ignores it, and no pilot is the worse.
    try:
        evaluate(survey.condor, policy, sample_job())
    except SiteError:
        problem = f"{policy} is not ClassAd syntax, so the schedd ignores it."
        yield warning(problem, survey.knob_place(policy), "Correct it.")


def _policies(survey: Survey) -> Iterator[tuple[str, str]]:
    for policy, verb in _POLICIES.items():
        yield policy, verb
        # The kit's own hold is the verdict on a request, which the check of the routes tries.
        names = (name for name in survey.condor.knob(f"{policy}_NAMES").words if name != "Backfill")
        yield from ((f"{policy}_{name}", verb) for name in names)


def _cases(survey: Survey) -> Iterator[_Case]:
    yield _Case(
        "a job that has waited for two hours behind the idle cap",
        _job(survey, 120, JobStatus=1, NumJobStarts=0),
        "HOLD_CLAUSE_2",
        "Remove this line, or move it to a file before 83-backfill-admission.conf, which lengthens the wait.",
    )
    longest = survey.number("BACKFILL_MAX_MINUTES") or 1
    yield _Case(
        f"a job that has not yet run for the {longest} minutes of BACKFILL_MAX_MINUTES",
        _job(survey, longest - 1, JobStatus=2, NumJobStarts=1, RoutedToJobId="2.0"),
        "ROUTED_JOB_MAX_TIME",
        "Set ROUTED_JOB_MAX_TIME = $(BACKFILL_MAX_MINUTES).",
    )
    if (choice := survey.config.settings.on_preemption) != "report":
        yield _Case(
            f'a job that waits again after a preemption, which undoes on_preemption = "{choice}"',
            _job(survey, 1, JobStatus=1, NumJobStarts=1, RoutedToJobId="2.0"),
            "ENABLE_JOB_RETRIES",
            'Set ENABLE_JOB_RETRIES = True in a later file, or on_preemption = "report".',
        )


def _job(survey: Survey, minutes: int, **state: object) -> Ad:
    """One that has been in a state for so long. Like a job with a flavour, it names no run time."""
    since = int(time.time()) - 60 * minutes
    job = sample_job(QDate=since, EnteredCurrentStatus=since, JobCurrentStartDate=since, **state)
    del job["maxWallTime"]
    return queued(job, survey.sample_owner)


def _holds(survey: Survey, name: str, job: Ad) -> bool:
    try:
        return evaluate(survey.condor, name, job) is True
    except SiteError:
        return False


def _cause(survey: Survey, name: str, case: _Case) -> str:
    """The innermost macro that is to blame."""
    used = [macro for macro in _MACRO.findall(survey.condor.knob(name).raw) if macro.lower() != name.lower()]
    if clause := next((macro for macro in used if _holds(survey, macro, case.job)), None):
        return _cause(survey, clause, case)
    is_setting = case.usual_cause in used and not case.usual_cause.startswith("HOLD")
    return case.usual_cause if is_setting else name
