"""The one rule for an orphan: a job that HTCondor no longer wants, and whose cancel will never come.

It takes positive evidence. That a schedd does not list a job is none: a clone of the gateway lists none of the real
one's jobs, and nor does a schedd that was started on an empty SPOOL.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from blahp_py.job.status import JobStatus

GRACE = 20
"""A job that is released at once keeps its attempt."""
UNDELIVERED_GRACE = 60
"""A gridmanager that wants the job submits it again as soon as it starts."""
SUBMISSION_SECONDS = 600
"""A submission that was on its way when its job was held can make an attempt so much later."""
UNFETCHED_SECONDS = 7 * 86400
BRAKE = 100
"""A gridmanager that dies leaves at most 50 orphans. So many more at once suggest that we are mistaken."""

_GONE = {JobStatus.REMOVED: "removed", JobStatus.COMPLETED: "completed"}


class ScheddJob(NamedTuple):
    condor_id: str
    status: int
    status_since: float
    gahp_id: str
    """Empty while it has none."""


class ScheddView(NamedTuple):
    prefix: str
    """How the JobDirectory of each of this schedd's jobs begins."""
    jobs: Mapping[str, ScheddJob]
    """By JobDirectory: those in its queue, and those of the suspects that are in its history."""
    was_history_read: bool = True

    def owns(self, job_directory: str) -> bool:
        """A host can have several schedds, and a user several gateways."""
        return re.fullmatch(rf"{re.escape(self.prefix)}[0-9]+\.[0-9]+(_[0-9]+)?", job_directory) is not None


class Suspect(NamedTuple):
    """An attempt that no request to this GAHP has named."""

    tag: str
    job_directory: str
    created_at: float
    is_recorded: bool
    """In our ledger. If not, all we have is its Slurm job or its folder, and it may be another gateway's."""
    gahp_id: str | None = None
    was_delivered: bool = True
    is_sandbox_deleted: bool = False
    files_changed_at: float | None = None
    """Set for one that was found by its folder in staging_dir."""
    may_run: bool = False
    """That folder shows no end, so its job may be waiting or running in some Slurm."""


class Caller(Enum):
    """Whom the GAHP serves, which decides how it can learn whether HTCondor wants a job."""

    SCHEDD = auto()
    HOSTED_CE = auto()
    """A hosted CE's schedd cannot be asked. All that it shows of itself is the sandbox that it keeps for each job."""
    GRIDMANAGER = auto()
    """The ledger has never served a schedd that can be asked, nor a hosted CE."""


class Finding(Enum):
    WANTED = auto()
    UNWANTED = auto()
    UNDECIDED = auto()
    """Ask again later."""
    UNACCOUNTED = auto()
    """Its own schedd says nothing of it. An admin must decide."""
    NOT_OURS = auto()


class Judgement(NamedTuple):
    finding: Finding
    evidence: str = ""
    grace: float = GRACE


def judge(suspect: Suspect, caller: Caller, schedd: ScheddView | None, now: float) -> Judgement:
    """`schedd` is None if there is none, or it does not answer."""
    if suspect.is_sandbox_deleted and caller is not Caller.GRIDMANAGER:
        return Judgement(Finding.UNWANTED, "the hosted CE has deleted its sandbox and has never named its id", 0)
    is_abandoned = suspect.files_changed_at is not None and now > suspect.files_changed_at + UNFETCHED_SECONDS
    if suspect.may_run and not is_abandoned:
        return Judgement(Finding.NOT_OURS)  # If it does run, it is judged by its Slurm job.
    if caller is Caller.SCHEDD:
        judgement = _by_schedd(suspect, schedd) if schedd else Judgement(Finding.UNDECIDED)
        if judgement.finding is not Finding.UNACCOUNTED or not is_abandoned or suspect.may_run:
            return judgement
    if is_abandoned and not suspect.may_run:
        return Judgement(Finding.UNWANTED, "it has ended, and for a week nobody has asked for its files")
    if caller is Caller.GRIDMANAGER and suspect.is_recorded and not suspect.was_delivered:
        evidence = "its GAHP died before the gridmanager had its id, and the job has not been submitted again"
        return Judgement(Finding.UNWANTED, evidence, UNDELIVERED_GRACE)
    return Judgement(Finding.UNDECIDED)


def _by_schedd(suspect: Suspect, schedd: ScheddView) -> Judgement:
    if not suspect.job_directory:
        return Judgement(Finding.UNDECIDED)
    if not schedd.owns(suspect.job_directory):
        return Judgement(Finding.NOT_OURS)
    job = schedd.jobs.get(suspect.job_directory)
    if job is None:
        return Judgement(Finding.UNACCOUNTED if schedd.was_history_read else Finding.UNDECIDED)
    if job.gahp_id:
        # Its gridmanager sees to the cancel, if one is due.
        return Judgement(Finding.WANTED if job.gahp_id == suspect.gahp_id else Finding.UNDECIDED)
    # A copy of a schedd shows a job as it once was. It can since have been released, and have made this attempt.
    is_outdated = not suspect.is_recorded and job.status_since < suspect.created_at - SUBMISSION_SECONDS
    if job.status == JobStatus.HELD and not is_outdated:
        return Judgement(Finding.UNWANTED, f"the schedd has job {job.condor_id} on hold, with no Slurm id")
    if job.status in _GONE:
        return Judgement(Finding.UNWANTED, f"the schedd has job {job.condor_id} as {_GONE[JobStatus(job.status)]}")
    return Judgement(Finding.UNDECIDED)
