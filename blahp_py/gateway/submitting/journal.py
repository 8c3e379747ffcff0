"""What the GAHP writes for others to read: syslog, the records that APEL bills from, and copies of scripts."""

import contextlib
import fcntl
import json
import logging
import os
import re
import socket
import stat
import sys
import syslog
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from blahp_py.account import user_name
from blahp_py.config.settings import Settings
from blahp_py.gateway.job_id import JobId
from blahp_py.gateway.submitting.job import Job
from blahp_py.ledger.records import Attempt, Submission
from blahp_py.text import printable

log = logging.getLogger(__name__)


class _SyslogHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread = ThreadPoolExecutor(1, "syslog")  # syslog() waits while the daemon does not read

    def emit(self, record: logging.LogRecord) -> None:
        self._thread.submit(syslog.syslog, syslog.LOG_WARNING, f"{user_name()}: {printable(self.format(record))}")


def start_logging() -> None:
    """To syslog as well, because the gridmanager keeps our standard error only at D_FULLDEBUG."""
    syslog.openlog("blahp-py", syslog.LOG_PID, syslog.LOG_DAEMON)
    logging.raiseExceptions = False
    logging.basicConfig(format="%(levelname)s %(message)s", handlers=[logging.StreamHandler(), _SyslogHandler()])
    with contextlib.suppress(OSError):
        if stat.S_ISFIFO(os.fstat(sys.stderr.fileno()).st_mode):
            os.set_blocking(sys.stderr.fileno(), False)  # better to lose a line than to wait for a reader


def announce(job: Job, attempt: Attempt, submission: Submission) -> None:
    """Blocks."""
    if job.settings.blahpd_accounting_info_log:
        subject, fqan = (str(job.ad.value(name) or "") for name in ("x509UserProxySubject", "x509UserProxyFQAN"))
        write_apel_record(job.settings, attempt, submission, subject or submission.subject, fqan or submission.vo)
    log_mapping(attempt, submission)


def log_mapping(attempt: Attempt, submission: Submission) -> None:
    """Blocks."""
    syslog.syslog(syslog.LOG_INFO, mapping_line(attempt, submission))


def mapping_line(attempt: Attempt, submission: Submission) -> str:
    fields = {
        "event": "submitted",
        "condor_id": submission.condor_id,
        "slurm_id": attempt.slurm_id,
        "cluster": submission.cluster_name,
        "user": user_name(),
        "ce_job_id": submission.ce_job_id,
        "owner": submission.owner,
        "vo": submission.vo,
        "gahp_id": attempt.job_id,
        "tag": attempt.tag,
        "run_folder": submission.run_folder,
    }
    return " ".join(f"{key}={_log_value(value)}" for key, value in fields.items() if value)


def _log_value(value: str) -> str:
    return value if re.fullmatch(r"[\w@%+:,./-]+", value, re.ASCII) else json.dumps(value)


def write_apel_record(settings: Settings, attempt: Attempt, submission: Submission, subject: str, fqan: str) -> None:
    """Appends blahpd's record of a submission to the day's file, which all grid users share. Blocks."""
    now = time.gmtime()
    path = f"{settings.blahpd_accounting_info_log}-{time.strftime('%Y%m%d', now)}"
    mode = 0o666 & ~int(settings.blah_accounting_log_umask, 8)
    line = _apel_line(attempt, submission, subject, fqan, now)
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
        log.error("the accounting record of %s is lost: %s: %s", attempt.job_id, error, line.strip())


def _apel_line(attempt: Attempt, submission: Submission, subject: str, fqan: str, now: time.struct_time) -> str:
    # HTCondor's attribute is the subject followed by the FQANs, split by commas, with any other comma spelled out.
    fqans = [each.replace("&comma;", ",") for each in fqan.split(",") if each.replace("&comma;", ",") != subject]
    queue = submission.partition + (f"@{attempt.cluster}" if attempt.cluster else "")
    fields = [
        ("timestamp", time.strftime("%Y-%m-%d %H:%M:%S", now)),
        ("userDN", subject),
        *(("userFQAN", each) for each in fqans or [""]),
        ("ceID", f"{socket.gethostname()}:2119/blah-slurm-{queue}"),
        ("jobID", submission.ce_job_id or submission.condor_id),
        ("lrmsID", JobId.parse(attempt.job_id or "").slurm_id),
        ("localUser", str(os.getuid())),
    ]
    return " ".join('"{}={}"'.format(key, printable(value).replace('"', "'")) for key, value in fields) + "\n"


def save_script(settings: Settings, tag: str, script: str) -> None:
    """As in blahpd, only if the folder exists. Blocks."""
    if os.path.isdir(settings.blah_debug_save_submit_info):
        folder = Path(settings.blah_debug_save_submit_info, f"{tag}.debug")
        try:
            folder.mkdir(0o700)
            (folder / "submit.script").write_bytes(os.fsencode(script))
        except OSError as error:
            log.warning("the script of %s could not be saved: %s", tag, error)
