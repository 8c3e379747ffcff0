"""One real job, routed by the site's rules and run through its GAHP, from a sandbox in SPOOL."""

import contextlib
import os
import pwd
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from blahp_py.admin.common.tools import as_user
from blahp_py.admin.doctor.checks.gahp import gahp_knob, gahp_path
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.gahp_client import GahpClient, Refusal, Silence
from blahp_py.admin.doctor.survey import Survey, sample_job
from blahp_py.admin.translate.ads import Ad, text, value
from blahp_py.admin.translate.gridmanager import build_submit_ad
from blahp_py.admin.translate.reading import read_ads

WAIT_SECONDS = 180
_IDLE, _RUNNING, _COMPLETED = 1, 2, 4


def probe(survey: Survey) -> Findings:
    try:
        yield from _probe(survey)
    except Silence as error:
        fix = f"Run {gahp_path(survey)} as {survey.sample_owner} to see why, or name another program."
        yield fault(str(error), survey.knob_place(gahp_knob(survey), "GRIDMANAGER"), fix)


def _probe(survey: Survey) -> Findings:
    user, word = survey.sample_owner, secrets.token_hex()
    with _sandbox(survey, user, word) as folder, GahpClient(gahp_path(survey), user, survey.condor) as gahp:
        try:
            status = _run(gahp, _submit_ad(survey, folder))
        except Refusal as error:
            yield fault(
                f"The probe failed: {error}", survey.partition_place, f"See that {user} can use this partition."
            )
            return
        if value(status, "JobStatus") in (_IDLE, _RUNNING):
            problem = f"The probe did not finish in {WAIT_SECONDS} s, and was cancelled."
            yield warning(problem, survey.partition_place, "Try again when a node has a free core.")
        elif value(status, "ExitCode") != 0 or not _holds(folder / "output", word):
            reason = text(status, "HoldReason") or text(status, "ExitReason") or "Its output did not come back."
            problem = f"A node could not run a job from {folder.parent}. {reason}"
            yield fault(problem, survey.setting_place("staging_dir"), "Set staging_dir to a folder that the nodes see.")


@contextlib.contextmanager
def _sandbox(survey: Survey, user: str, word: str) -> Iterator[Path]:
    as_user(user)  # For its errors, before anything is made.
    account = pwd.getpwnam(user)
    folder = Path(tempfile.mkdtemp(prefix="blahp-py-probe-", dir=survey.condor.knob("SPOOL").value))
    try:
        (folder / "input").write_text(word)
        for path in folder / "input", folder:
            os.chown(path, account.pw_uid, account.pw_gid)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _submit_ad(survey: Survey, folder: Path) -> Ad:
    job = sample_job(Cmd="/bin/cat", TransferExecutable=False, Iwd=str(folder), In="input", Out="output")
    ad = build_submit_ad(survey.chain().grid_job(job), "probe")
    # No schedd has this job, so it must not bear the id of one.
    for name in "JobDirectory", "CERequirements":
        ad.pop(name, None)
    return ad


def _run(gahp: GahpClient, ad: Ad) -> Ad:
    """The last status ad. A job that has not completed is cancelled, also on Ctrl-C."""
    [job] = gahp.request("BLAH_JOB_SUBMIT", repr(ad))
    deadline, status = time.monotonic() + WAIT_SECONDS, read_ads(f"JobStatus = {_IDLE}")[0]
    try:
        while value(status, "JobStatus") in (_IDLE, _RUNNING) and time.monotonic() < deadline:
            time.sleep(1)
            status = read_ads(gahp.request("BLAH_JOB_STATUS", job)[1])[0]
        return status
    finally:
        if value(status, "JobStatus") != _COMPLETED:
            gahp.request("BLAH_JOB_CANCEL", job)


def _holds(path: Path, word: str) -> bool:
    return path.is_file() and path.stat().st_size == len(word) and path.read_bytes() == word.encode()
