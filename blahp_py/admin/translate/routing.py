"""What the schedd and the JobRouter do to a job, done by HTCondor's own tools."""

import functools
import importlib
import os

import classad2

from blahp_py.admin.common.htcondor import HTCondor
from blahp_py.admin.common.tools import run_tool
from blahp_py.admin.translate.ads import Ad, copy_of, job_id, text, value
from blahp_py.admin.translate.reading import long_ads, string_expression
from blahp_py.errors import BadRequest, GatewayError, SiteError
from blahp_py.host.classad_errors import CLASSAD_ERRORS
from blahp_py.host.memory_file import memory_file, text_of
from blahp_py.text import one_line

VANILLA, GRID = 5, 9
UNKNOWN_ID = "0.0"


def queued(job: Ad, owner: str) -> Ad:
    """With what a schedd would add, where the job lacks it."""
    load_condor_functions()
    ad = copy_of(job)
    defaults = {"ClusterId": 1, "ProcId": 0, "JobUniverse": VANILLA, "JobStatus": 1, "Owner": string_expression(owner)}
    ad.update({name: default for name, default in defaults.items() if value(ad, name) is None})
    if not text(ad, "GlobalJobId"):
        ad["GlobalJobId"] = string_expression(f"localhost#{job_id(ad)}#0")
    return ad


def routed(job: Ad, condor: HTCondor) -> Ad:
    """The grid-universe job that the gridmanager gets. One that is that already stays as it is."""
    if value(job, "JobUniverse") == GRID:
        return job
    admitted = _transformed(job, condor)
    _check_requirements(admitted, condor)
    copy = _routed_copy(admitted, condor)
    if value(copy, "JobUniverse") != GRID:
        raise BadRequest(f"The route {text(copy, 'RouteName')} does not send the job to a batch system.")
    copy_id = text(job, "RoutedToJobId") or UNKNOWN_ID
    copy["GlobalJobId"] = string_expression(f"{text(job, 'GlobalJobId').partition('#')[0]}#{copy_id}#0")
    sealed = _transformed(copy, condor)
    if evaluate(condor, "BACKFILL_LEAVES_ITS_ROUTE", sealed) is True:
        raise BadRequest(
            f"The schedd would refuse the routed copy: {evaluate(condor, 'BACKFILL_ROUTE_REASON', sealed)}"
        )
    return sealed


def evaluate(condor: HTCondor, name: str, job: Ad) -> object:
    """A knob that is an expression, for a job."""
    load_condor_functions()
    scope = copy_of(job)
    scope["BlahpPyKnob"] = expression_of(condor, name)
    return value(scope, "BlahpPyKnob")


def expression_of(condor: HTCondor, name: str) -> object:
    knob = condor.knob(name)
    try:
        return classad2.ExprTree(knob.value or "undefined")
    except CLASSAD_ERRORS:
        raise SiteError(f"{name} ({knob.place}), or a setting that it uses, is not ClassAd syntax") from None


@functools.cache
def load_condor_functions() -> None:
    """HTCondor adds split, stringListMember and others to ClassAds. Its library would die of a broken configuration."""
    before = os.environ.get("CONDOR_CONFIG")
    os.environ["CONDOR_CONFIG"] = os.devnull
    importlib.import_module("htcondor2")
    del os.environ["CONDOR_CONFIG"]
    os.environ.update({} if before is None else {"CONDOR_CONFIG": before})


def _check_requirements(job: Ad, condor: HTCondor) -> None:
    for name in condor.knob("SUBMIT_REQUIREMENT_NAMES").words:
        if name in ("BackfillStandby", "BackfillDowntime"):
            continue  # They say nothing about the job.
        knob = f"SUBMIT_REQUIREMENT_{name}"
        if evaluate(condor, knob, job) is False and evaluate(condor, f"{knob}_IS_WARNING", job) is not True:
            reason = evaluate(condor, f"{knob}_REASON", job) or f"it does not meet {knob}."
            raise BadRequest(f"The schedd would refuse the job: {reason}")


def _transformed(job: Ad, condor: HTCondor) -> Ad:
    # The tool cannot see the schedd's built-in transforms, and crashes if it finds none of those named.
    listed = condor.knob("JOB_TRANSFORM_NAMES").words
    if not (names := [name for name in listed if condor.knob(f"JOB_TRANSFORM_{name}", "TOOL").value]):
        return job
    command = ["condor_transform_ads", "-jobtransforms", ",".join(names), "-in:long", "-"]
    # It exits 1 even when all is well.
    done = run_tool(*command, stdin=_long_form(job), env=condor.environment, check=False)
    if not done.stdout.strip():
        raise SiteError(f"The schedd's transforms, JOB_TRANSFORM_NAMES, fail: {one_line(done.stderr)}")
    return long_ads(done.stdout)[0]


def _routed_copy(job: Ad, condor: HTCondor) -> Ad:
    with memory_file() as copy:
        done = run_tool(
            "condor_job_router_info", "-ignore-prior-routing", "-jobads", "-",
            "-route-jobs", f"/dev/fd/{copy.fileno()}",
            stdin=_long_form(job), env=condor.environment, pass_fds=[copy.fileno()], check=False,
        )  # fmt: skip
        copies = long_ads(text_of(copy, 1 << 24))
    if done.returncode or "JobRouter is disabled" in done.stderr:
        raise GatewayError(f"The JobRouter cannot use its configuration: {one_line(done.stderr or done.stdout)}")
    if not copies and evaluate(condor, "BACKFILL_AWAITS_DOWNTIME", job) is True:
        raise BadRequest("The job would be kept back until a downtime is over. `blahp-py downtime` lists it.")
    if not copies:
        raise BadRequest("No route takes the job, so it would wait in the queue.")
    return copies[0]


def _long_form(job: Ad) -> str:
    try:
        return str(job.printOld())
    except UnicodeDecodeError as error:
        return error.object.decode(errors="surrogateescape")
