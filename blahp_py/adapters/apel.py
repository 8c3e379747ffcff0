"""The record of a submission that APEL bills from, in blahpd's format."""

import contextlib
import fcntl
import logging
import os
import socket
import time
from pathlib import Path

from blahp_py.config.settings import Settings
from blahp_py.errors import BadRequest
from blahp_py.job.attempt import Attempt
from blahp_py.ledger.records import Submission
from blahp_py.text import printable
from blahp_py.translate.ad import SubmitAd

log = logging.getLogger(__name__)


def write_apel_record(settings: Settings, ad: SubmitAd, attempt: Attempt, submission: Submission) -> None:
    """Appends blahpd's record of a submission to the day's file, which all grid users share. Blocks."""
    now = time.gmtime()
    path = f"{settings.blahpd_accounting_info_log}-{time.strftime('%Y%m%d', now)}"
    mode = 0o666 & ~int(settings.blah_accounting_log_umask, 8)
    line = _apel_line(settings, ad, attempt, submission, now)
    try:
        with contextlib.suppress(FileExistsError):
            Path(path).touch(mode, exist_ok=False)
            os.chmod(path, mode)
        # Without O_CREAT, which the kernel refuses for another user's file in a sticky folder.
        with open(os.open(path, os.O_WRONLY | os.O_APPEND), "a", encoding="utf-8") as file:
            # blahpd takes this lock too. The line is one append, so it does not wait for a holder that is stuck.
            with contextlib.suppress(OSError):
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.write(line)
    except OSError as error:
        log.error("the accounting record of %s is lost: %s: %s", attempt.condor.gahp_id, error, line.strip())


def ce_id(queue: str, given: str = "") -> str:
    """The name under which APEL looks for a job's benchmark value. `given` is the ad's CeID."""
    if not given:
        return f"{socket.gethostname()}:2119/blah-slurm-{queue}"
    return given if given.endswith(queue) else f"{given}-{queue}"


def _billed_queue(settings: Settings, ad: SubmitAd, attempt: Attempt, submission: Submission) -> str:
    """As in blahpd, the ad's Queue, wherever the site's script sends the job. A pool stands for the job's target."""
    queue = _text(ad, "Queue")
    if not settings.pool(queue):
        return queue
    return submission.partition + (f"@{attempt.slurm.cluster}" if attempt.slurm.cluster else "")


def _text(ad: SubmitAd, name: str) -> str:
    """The job is in Slurm by now, so a value that cannot be read must not fail its submission."""
    try:
        return str(ad.value(name) or "")
    except BadRequest:
        return ""


def _apel_line(
    settings: Settings, ad: SubmitAd, attempt: Attempt, submission: Submission, now: time.struct_time
) -> str:
    subject = _text(ad, "x509UserProxySubject") or submission.subject
    fqan = _text(ad, "x509UserProxyFQAN") or submission.vo
    # HTCondor's attribute is the subject followed by the FQANs, split by commas, with any other comma spelled out.
    fqans = [each.replace("&comma;", ",") for each in fqan.split(",") if each.replace("&comma;", ",") != subject]
    fields = [
        ("timestamp", time.strftime("%Y-%m-%d %H:%M:%S", now)),
        ("userDN", subject),
        *(("userFQAN", each) for each in fqans or [""]),
        ("ceID", ce_id(_billed_queue(settings, ad, attempt, submission), _text(ad, "CeID"))),
        ("jobID", submission.ce_job_id or submission.condor_id),
        ("lrmsID", attempt.slurm.id or ""),
        ("localUser", str(os.getuid())),
    ]
    return " ".join('"{}={}"'.format(key, printable(value).replace('"', "'")) for key, value in fields) + "\n"
