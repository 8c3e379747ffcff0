"""Tells the site's admins of a submission, beside the ledger: in syslog, for APEL, and by a copy of its script."""

import json
import logging
import os
import re
import syslog
from pathlib import Path

from blahp_py.adapters.apel import write_apel_record
from blahp_py.config.settings import Settings
from blahp_py.host.account import user_name
from blahp_py.job.attempt import Attempt
from blahp_py.ledger.records import Submission
from blahp_py.translate.ad import SubmitAd

log = logging.getLogger(__name__)


def announce(settings: Settings, ad: SubmitAd, attempt: Attempt, submission: Submission) -> None:
    """Blocks."""
    if settings.blahpd_accounting_info_log:
        write_apel_record(settings, ad, attempt, submission)
    log_mapping(attempt, submission)


def log_mapping(attempt: Attempt, submission: Submission) -> None:
    """Blocks."""
    syslog.syslog(syslog.LOG_INFO, mapping_line(attempt, submission))


def mapping_line(attempt: Attempt, submission: Submission) -> str:
    fields = {
        "event": "submitted",
        "condor_id": submission.condor_id,
        "slurm_id": attempt.slurm.id,
        "cluster": submission.cluster_name,
        "user": user_name(),
        "ce_job_id": submission.ce_job_id,
        "owner": submission.owner,
        "vo": submission.vo,
        "gahp_id": attempt.condor.gahp_id,
        "tag": attempt.tag,
        "run_folder": submission.run_folder,
    }
    return " ".join(f"{key}={_log_value(value)}" for key, value in fields.items() if value)


def _log_value(value: str) -> str:
    return value if re.fullmatch(r"[\w@%+:,./-]+", value, re.ASCII) else json.dumps(value)


def save_script(settings: Settings, tag: str, script: str) -> None:
    """As in blahpd, only if the folder exists. Blocks."""
    if os.path.isdir(settings.blah_debug_save_submit_info):
        folder = Path(settings.blah_debug_save_submit_info, f"{tag}.debug")
        try:
            folder.mkdir(0o700)
            (folder / "submit.script").write_bytes(os.fsencode(script))
        except OSError as error:
            log.warning("the script of %s could not be saved: %s", tag, error)
