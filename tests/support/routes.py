"""The backfill kit on the real schedd: what it refuses, and what the gridmanager then hands to the gateway."""

import re
from pathlib import Path

import classad2
import pytest

from tests.support import ce, condor, site

KIT = Path(__file__).parents[2] / "job_router"
HOSTS = ("plain", "ce")


def start_schedd(host, *settings):
    """Starts a plain schedd or a CE anew, with the kit and an empty queue, and returns it. Stops any other."""
    if condor.is_running():
        _end_condor_and_its_jobs()
    if host == "ce":
        ce.install()
        ce.install_kit()
    schedd = ce.SCHEDD if host == "ce" else condor.PLAIN
    site.sh(f"rm -f {schedd.spool}/{{job_queue.log,history}} {schedd.logs}/GridmanagerLog.*")
    site.sh(f"rm -rf {schedd.spool}/[0-9]*")  # Job ids start again, and may now be another user's.
    site.write(schedd.overrides, "BACKFILL_TRUSTED_USERS =\n")
    schedd.configure(*settings)
    if host == "ce":
        ce.start()
    else:
        site.start("condor")
    return schedd


def _end_condor_and_its_jobs():
    """Returns once nothing writes to SPOOL. A GAHP outlives the master a little, and a job outlives its `scancel`."""
    if ce.SCHEDD.is_running():
        ce.stop()
    if condor.PLAIN.is_running():
        site.stop("condor")
    site.wait(lambda: not site.pgrep("-f", "^condor_gridmanager|blahp-py-gahp"), "the GAHPs to end")

    def queue_is_empty():
        site.run("scancel", "--partition=backfill")
        return not site.sh("squeue -ah --partition=backfill")

    site.wait(queue_is_empty, "the pilots to leave Slurm")


def refusal(schedd, *commands, **options):
    """What condor_submit says when the schedd turns a job away."""
    with pytest.raises(AssertionError, match="Failed to commit") as refused:
        schedd.submit("true", *commands, **options)
    return str(refused.value)


def submit_ad(schedd, grid_job, user="pilot"):
    """Waits until the gridmanager has sent a grid job to the gateway. Returns that ad, with names in lower case."""

    def logged():
        # After a condor_reconfig, a gridmanager writes into root's log.
        return "".join(
            log.read_text() for name in (user, "root") for log in schedd.logs.glob(f"GridmanagerLog*.{name}")
        )

    request = re.compile(rf"BLAH_JOB_SUBMIT \d+ (.*home_bl_\S*_{re.escape(str(grid_job))}_\d+.*)'$", re.MULTILINE)
    sent = site.wait(lambda: request.search(logged()), f"the submission of {grid_job}")
    ad = classad2.ClassAd(re.sub(r"\\(.)", r"\1", sent[1]))
    values = {name.lower(): str(value) if isinstance(value, classad2.ExprTree) else value for name, value in ad.items()}
    return {name: value for name, value in values.items() if value is not classad2.Value.Undefined}


def routed_ad(schedd, job):
    """The submit ad of a vanilla job's routed copy."""
    return submit_ad(schedd, schedd.routed_id(job), job.user)


def submit_with_token(schedd, login, *commands):
    """Submits as from another host: the job is pilot's, but until they are spooled its files are pilot2's."""
    description = "\n".join(["executable = /bin/true", *commands, "queue"])
    return schedd.run(
        "condor_submit", "-terse", "-spool", "-", input=description, user="pilot2", env=login, check=False
    )


def routed_with_token(schedd, login, *commands):
    done = submit_with_token(schedd, login, *commands)
    assert done.returncode == 0, done.stderr
    return submit_ad(schedd, schedd.routed_id(done.stdout.split()[0]))


def pick(ad, expected):
    """The part of a submit ad to compare with `expected`, in which None stands for an absent attribute."""
    return {name: ad.get(name.lower()) for name in expected}
