"""The schedd's periodic policies, HTCondor-CE's above all, tried on jobs that a backfill site has every day."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from blahp_py.admin.doctor.finding import Finding, Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey, sample_job
from blahp_py.admin.translate.ads import Ad
from blahp_py.admin.translate.routing import evaluate, queued
from blahp_py.errors import GatewayError, SiteError

REPORTING_MINUTES = 3
"""Slurm's next check, a usual KillWait, the copy of the output, and the gridmanager's next question."""

_POLICIES = {"SYSTEM_PERIODIC_HOLD": "holds", "SYSTEM_PERIODIC_REMOVE": "removes"}
_MACRO = re.compile(r"\$\((\w+)")


@dataclass(frozen=True)
class _Case:
    description: str
    job: Ad
    exemption: str
    """An expression that is false for such a job."""
    setting: str = ""
    """A macro of HTCondor-CE's that settles it, with `fix`, where the policy uses that."""
    fix: str = ""
    is_our_doing: bool = False
    """Otherwise a site that has only switched GAHPs had it with blahpd too."""


def policies(survey: Survey) -> Findings:
    cases = list(_cases(survey))
    for policy, verb in _policies(survey):
        yield from _syntax(survey, policy)
        for case in cases:
            if _holds(survey, policy, case.job):
                yield _finding(survey, policy, verb, case)
    limit = "GRIDMANAGER_MAX_SUBMITTED_JOBS_PER_RESOURCE"
    if (most := survey.number(limit) or 0) < (survey.number("BACKFILL_MAX_JOBS") or 0):
        problem = f"The gridmanager submits only {most} jobs of a user, fewer than BACKFILL_MAX_JOBS."
        yield warning(problem, survey.knob_place(limit), f"Set {limit} = $(BACKFILL_MAX_JOBS).")


def _finding(survey: Survey, policy: str, verb: str, case: _Case) -> Finding:
    level = warning if survey.is_switched_only and not case.is_our_doing else fault
    problem, clause = f"{policy} {verb} {case.description}.", _clause(survey, policy, case.job)
    if case.setting in _macros_in(survey, clause):
        return level(problem, survey.knob_place(case.setting), case.fix)
    fix = f"In a later file, set {clause} = (($({clause})) && {case.exemption})"
    return level(problem, survey.knob_place(clause), fix)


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
    routed = {"NumJobStarts": 1, "RoutedToJobId": "2.0"}
    if not survey.is_switched_only:
        yield _Case(
            "a job that has waited for two hours behind the idle cap",
            _job(survey, 120, JobStatus=1, NumJobStarts=0),
            "(JobStatus != 1 || time() - EnteredCurrentStatus > 24 * 3600)",
        )
    overrun = _overrun_minutes(survey)
    limit = "$(BACKFILL_MINUTES)" if survey.has_routes else "(maxWallTime ?: $(ROUTED_JOB_MAX_TIME:0))"
    for request, minutes in _longest_requests(survey):
        yield _Case(
            f"a job of {minutes} minutes before Slurm has ended it, and its output and CPU time are lost",
            _job(survey, minutes + overrun, JobStatus=2, **routed, **request),
            f"(JobStatus != 2 || time() - JobCurrentStartDate > 60 * {limit} + 24 * 3600)",
        )
    yield _Case(
        "a job that is released to run again",
        _job(survey, 1, JobStatus=1, LastHoldReasonCode=1, **routed),
        "(JobStatus == 5 || (LastHoldReasonCode ?: 16) == 16)",
    )
    if survey.config.settings.on_preemption == "requeue":
        yield _Case(
            'a job that waits again after a preemption, which undoes on_preemption = "requeue"',
            _job(survey, 1, JobStatus=1, **routed),
            "(JobStatus != 1 || NumJobStarts == 0)",
            "ENABLE_JOB_RETRIES",
            'Set ENABLE_JOB_RETRIES = True in a later file, or on_preemption = "report".',
            is_our_doing=True,
        )


def _longest_requests(survey: Survey) -> Iterator[tuple[dict[str, object], int]]:
    """A job that states its minutes, and one whose flavour does, which a CE's policy knows nothing of."""
    longest = survey.number("BACKFILL_MAX_MINUTES") or 60
    yield {"maxWallTime": longest}, longest
    flavours = re.findall(r"'([^']+)'\s*=\s*\{\s*(\d+)", survey.condor.knob("BACKFILL_FLAVOURS").value)
    minutes, name = max(((int(minutes), name) for name, minutes in flavours), default=(longest, ""))
    if name and minutes <= longest:
        yield {"JobFlavour": name}, minutes


def _overrun_minutes(survey: Survey) -> int:
    """How long after its time limit a job can still run in HTCondor's eyes."""
    minutes = REPORTING_MINUTES
    if not survey.is_hosted:
        with contextlib.suppress(GatewayError):  # The checks of Slurm say why.
            for key, per_minute in ("OverTimeLimit", 1), ("KillWait", 60):
                amount = survey.cluster.setting(key).partition(" ")[0]
                minutes += int(amount) // per_minute if amount.isdecimal() else 0
    return minutes


def _job(survey: Survey, minutes: int, **state: object) -> Ad:
    """One that has been in a state for so long."""
    since = int(time.time()) - 60 * minutes
    job = sample_job(QDate=since, EnteredCurrentStatus=since, JobCurrentStartDate=since, **state)
    if "maxWallTime" not in state:
        del job["maxWallTime"]
    return queued(job, survey.sample_owner)


def _holds(survey: Survey, name: str, job: Ad) -> bool:
    try:
        return evaluate(survey.condor, name, job) is True
    except SiteError:
        return False


def _clause(survey: Survey, name: str, job: Ad) -> str:
    """The innermost macro that is to blame."""
    inner = next((macro for macro in _macros_in(survey, name) if _holds(survey, macro, job)), None)
    return _clause(survey, inner, job) if inner else name


def _macros_in(survey: Survey, name: str) -> list[str]:
    return [macro for macro in _MACRO.findall(survey.condor.knob(name).raw) if macro.lower() != name.lower()]
