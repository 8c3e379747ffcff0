"""The backfill kit on the real schedd: what it refuses, and what the gridmanager then hands to the gateway."""

import re
import shutil
from pathlib import Path

import classad2
import pytest

from tests.support import condor, site

KIT = Path(__file__).parents[2] / "job_router"
HOSTS = ("plain", "ce")
CE_DEFAULTS = Path("/etc/condor/config.d/01-ce.conf")


def start_schedd(host, *settings):
    """Starts HTCondor anew, with an empty queue, as a plain schedd or with a CE's defaults below the kit."""
    if condor.is_running():
        _end_condor_and_its_jobs()
    site.sh(f"rm -f /var/spool/condor/{{job_queue.log,history}} /var/log/condor/GridmanagerLog.* {CE_DEFAULTS}")
    site.sh("rm -rf /var/spool/condor/[0-9]*")  # Job ids start again, and may now be another user's.
    if host == "ce":
        shutil.copy(Path(__file__).with_name("ce_stand_in.conf"), CE_DEFAULTS)
    site.write(condor.OVERRIDES, "BACKFILL_TRUSTED_USERS =\nPERIODIC_EXPR_INTERVAL = 1\n")
    condor.configure(*settings)
    site.start("condor")


def _end_condor_and_its_jobs():
    """Returns once nothing writes to SPOOL. A GAHP outlives the master a little, and a job outlives its `scancel`."""
    site.stop("condor")
    site.wait(lambda: not site.pgrep("-f", "^condor_gridmanager|blahp-py-gahp"), "the GAHPs to end")

    def queue_is_empty():
        site.run("scancel", "--partition=backfill")
        return not site.sh("squeue -ah --partition=backfill")

    site.wait(queue_is_empty, "the pilots to leave Slurm")


def refusal(*commands, **options):
    """What condor_submit says when the schedd turns a job away."""
    with pytest.raises(AssertionError, match="Failed to commit") as refused:
        condor.submit("true", *commands, **options)
    return str(refused.value)


def submit_ad(grid_job, user="pilot"):
    """Waits until the gridmanager has sent a grid job to the gateway. Returns that ad, with names in lower case."""
    log = Path(f"/var/log/condor/GridmanagerLog.{user}")
    request = re.compile(rf"BLAH_JOB_SUBMIT \d+ (.*home_bl_\S*_{re.escape(str(grid_job))}_\d+.*)'$", re.MULTILINE)
    sent = site.wait(lambda: log.exists() and request.search(log.read_text()), f"the submission of {grid_job}")
    ad = classad2.ClassAd(re.sub(r"\\(.)", r"\1", sent[1]))
    values = {name.lower(): str(value) if isinstance(value, classad2.ExprTree) else value for name, value in ad.items()}
    return {name: value for name, value in values.items() if value is not classad2.Value.Undefined}


def routed_ad(job):
    """The submit ad of a vanilla job's routed copy."""
    return submit_ad(condor.routed_id(job), job.user)


def pick(ad, expected):
    """The part of a submit ad to compare with `expected`, in which None stands for an absent attribute."""
    return {name: ad.get(name.lower()) for name in expected}
