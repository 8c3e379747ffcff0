"""Whether one of Slurm's jobs is a given attempt's. Ids are reused, so the id alone does not say."""

from datetime import date, timedelta

from blahp_py.gateway.watching.poller import Listing
from blahp_py.job.attempt import Attempt
from blahp_py.job.ids import day_in
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag

_SLACK = timedelta(days=1)


def is_job_of(attempt: Attempt, job: SlurmJob) -> bool:
    if attempt.is_foreign:
        # All that blahpd's id adds is the day. Requeueing a job resets its submit time.
        return job.restarts > 0 or abs(date.fromtimestamp(job.submitted_at) - day_in(attempt.tag)) <= _SLACK
    # An admin or a plugin can rename a job, but not to the tag of another.
    return job.name == attempt.tag or (job.workdir == attempt.workdir and _is_renamed(attempt, job))


def _is_renamed(attempt: Attempt, job: SlurmJob) -> bool:
    return not Tag.parse(job.name) and (job.restarts > 0 or -60 < job.submitted_at - attempt.created_at < 600)


def listed_job(attempt: Attempt, listing: Listing) -> SlurmJob | None:
    job = listing.jobs.get(attempt.slurm_id or "")
    return job if job and is_job_of(attempt, job) else None


def is_over(attempt: Attempt, listing: Listing) -> bool:
    """Whether the listing shows that the job has ended, or that Slurm has forgotten it."""
    if attempt.slurm_id is None or listing.began < attempt.changed_at:
        return False
    job = listed_job(attempt, listing)
    return job.has_ended if job else listing.began >= attempt.known_since


def earliest_day(attempt: Attempt) -> date:
    day = day_in(attempt.tag) if attempt.is_foreign else date.fromtimestamp(attempt.created_at)
    return day - _SLACK
