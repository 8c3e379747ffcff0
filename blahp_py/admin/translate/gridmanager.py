"""The submit ad that the gridmanager builds from a job: INFNBatchJob::buildSubmitAd, for a local GAHP."""

import os
import re

import classad2

from blahp_py.admin.translate.ads import Ad, has, text, value
from blahp_py.admin.translate.reading import parse_expression, string_expression
from blahp_py.errors import BadRequest
from blahp_py.job.job_directory import PREFIX, job_directory

_ARGUMENTS = ("Args", "Arguments")
_ENVIRONMENT = ("Env", "EnvDelim", "Environment")
_EVALUATED = (
    *_ARGUMENTS, *_ENVIRONMENT, "In", "Out", "Err", "TransferInput", "TransferOutput", "TransferOutputRemaps", "Iwd",
    "GridResource", "RequestMemory", "NodeNumber", "HostNumber", "SMPGranularity", "WholeNodes", "HostSMPSize",
    "BatchExtraSubmitArgs", "StageCmd", "BatchProject", "BatchRuntime", "GPUNumber", "GPUMode", "GPUModel", "MICNumber",
)  # fmt: skip
_REMOTE = "remote_"


def build_submit_ad(job: Ad, pool: str) -> Ad:
    ad = classad2.ClassAd({name: _literal(job, name) for name in _EVALUATED if _is_plain(job, name)})
    for name, source in ("Iwd", "RemoteIwd"), ("Queue", "BatchQueue"):
        if text(job, source):
            ad[name] = _literal(job, source)
    if isinstance(gpus := value(job, "RequestGPUs"), int | float) and gpus >= 1:
        ad["GPUNumber"] = int(gpus)
    if requirements := _ce_requirements(job):
        ad["CERequirements"] = parse_expression(requirements)
    _add_files(ad, job)
    _add_names(ad, job, pool)
    _add_remote_attributes(ad, job)
    return ad


def _literal(job: Ad, name: str) -> object:
    return job.lookup(name).simplify(job) if has(job, name) else classad2.ExprTree("undefined")


def _is_plain(job: Ad, name: str) -> bool:
    return has(job, name) and not isinstance(value(job, name), list | classad2.ClassAd)


def _ce_requirements(job: Ad) -> str:
    wanted = value(job, "CERequirements")
    if isinstance(wanted, str):
        scope, names = job, re.findall(r"\w+", wanted)
    elif isinstance(wanted, classad2.ClassAd):
        scope, names = wanted, list(wanted)
    else:
        return repr(job.lookup("CERequirements")) if has(job, "CERequirements") else ""
    return " && ".join(f"{name} == {_literal(scope, name)!r}" for name in names if _is_plain(scope, name))


def _add_files(ad: Ad, job: Ad) -> None:
    if command := text(job, "Cmd"):
        ad["Cmd"] = string_expression(os.path.join(text(job, "Iwd"), command))
    if value(job, "TransferExecutable") in (False, 0):
        ad["StageCmd"] = False
    if proxy := text(job, "x509userproxy"):
        ad["x509userproxy"] = string_expression(os.path.join(text(ad, "Iwd"), proxy))


def _add_names(ad: Ad, job: Ad, pool: str) -> None:
    """A job that has been submitted keeps its sandbox's name in GridJobId."""
    batch_system, *remote = [word for word in text(job, "GridResource").split() if word != "batch"] or ["slurm"]
    if remote and batch_system.lower() == "slurm":
        raise BadRequest("Its GridResource names another host, whose paths and settings are not known here.")
    ad["gridtype"] = string_expression(batch_system.lower())
    kept = text(job, "GridJobId").split()[2:]
    ad["JobDirectory"] = string_expression(PREFIX + kept[0] if kept else job_directory(pool, text(job, "GlobalJobId")))


def _add_remote_attributes(ad: Ad, job: Ad) -> None:
    remote = {name[len(_REMOTE) :]: job.lookup(name) for name in job if re.match(f"{_REMOTE}.", name, re.I)}
    for group in _ARGUMENTS, _ENVIRONMENT:
        if any(has(job, _REMOTE + name) for name in group):
            for name in set(group).intersection(ad):
                del ad[name]
    ad.update(remote)
