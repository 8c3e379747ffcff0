"""When a job has left Slurm's queue: whether we know enough to call it ended, and what is left to do then."""

import dataclasses
import math

from blahp_py.job import listings, outcomes, resuming
from blahp_py.job.attempt import NEVER, Attempt, End, InSlurm, Outcome
from blahp_py.job.events import Accounting, Examined
from blahp_py.job.evidence import Evidence
from blahp_py.job.exit_record import EXIT_NO_CLAIM, EXIT_NO_RECORD, ExitRecord
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.text import excerpt

RECORD_WAIT = 70
"""On NFS a new file can stay unseen for a minute."""
ACCOUNTING_LAG = 10
ACCOUNTING_OUTAGE_WAIT = 60
CONTRADICTION_WAIT = 180
"""Accounting has a job running that the controller does not know. It keeps that for good if the controller lost it."""
LEDGER_OUTAGE_WAIT = 600
LONGEST_PAUSE = 20
ELSEWHERE_PAUSE = 3600
ELSEWHERE_WAIT = 86400


def ended_job(attempt: Attempt, found: Examined) -> SlurmJob | None:
    """Only the controller has the preemption time, and only accounting the CPU time."""
    listed = attempt.slurm.ended_job
    if not (found.accounted and found.accounted.has_ended):
        return listed
    if listed is None:
        return found.accounted
    return listed._replace(user_cpu=found.accounted.user_cpu, system_cpu=found.accounted.system_cpu)


def pause_before_next_look(attempt: Attempt, job: SlurmJob | None, found: Examined, waited: float, now: float) -> float:
    """Zero if waiting can add nothing."""
    is_our_cluster = attempt.slurm.is_our_cluster or found.accounted is not None
    if not is_our_cluster and _may_be_live_elsewhere(attempt, found.evidence, now):
        return ELSEWHERE_PAUSE
    left = _patience(attempt, job, found) - waited
    if left <= 0:
        return 0
    return max(1, min(waited / 2, left, LONGEST_PAUSE))


def _may_be_live_elsewhere(attempt: Attempt, evidence: Evidence, now: float) -> bool:
    """Nothing ties the attempt to our Slurm, so that it is missing there says nothing."""
    cancel_at, ended_at = attempt.condor.cancel_at, evidence.record.ended
    # A cancel leaves its mark only where it finds a claim, which NFS may not show here yet.
    has_begun = evidence.claimed_by or evidence.cancel_cause
    if cancel_at and not attempt.is_foreign and (ended_at or not has_begun):
        return False
    return now < (ended_at or cancel_at or math.inf) + ELSEWHERE_WAIT


def _patience(attempt: Attempt, job: SlurmJob | None, found: Examined) -> float:
    """For how many seconds it is worth waiting for what is missing."""
    evidence = found.evidence
    is_outdated = resuming.shows_an_earlier_run(attempt, job, evidence.record)
    if evidence.is_forbidden or has_lost_sandbox(job, found) or is_outdated:
        return RECORD_WAIT
    if evidence.record.ended is not None or (job and not job.node):
        return 0
    if job is None:
        return _patience_without_slurm(attempt, found)
    if resuming.may_have_saved_unseen(evidence) and not attempt.condor.cancel_at:
        return RECORD_WAIT
    if evidence.exists and job.state in ("COMPLETED", "FAILED") and not job.signal:
        wrote_nothing = job.exit_code == (EXIT_NO_RECORD if evidence.claimed_by else EXIT_NO_CLAIM)
        return 0 if wrote_nothing and evidence.record.started is None else RECORD_WAIT
    is_accounted = found.accounted is not None and found.accounted.has_ended
    return ACCOUNTING_LAG if found.accounting is Accounting.ANSWERED and not is_accounted else 0


def _patience_without_slurm(attempt: Attempt, found: Examined) -> float:
    if attempt.folder.is_withdrawn:
        return 0
    if not found.evidence.exists and not found.ledger_was_read:
        return LEDGER_OUTAGE_WAIT
    if found.accounted:
        return CONTRADICTION_WAIT
    if found.evidence.claimed_by and attempt.slurm.confirmed_until != NEVER:
        return RECORD_WAIT  # It has vanished under our eyes, so its record may be brand new.
    if found.accounting is Accounting.DOWN:
        # For one of blahpd's jobs, accounting is the only record there is.
        return math.inf if attempt.is_foreign else ACCOUNTING_OUTAGE_WAIT
    return ACCOUNTING_LAG if found.accounting is Accounting.ANSWERED else 0


def has_lost_sandbox(job: SlurmJob | None, found: Examined) -> bool:
    """With staging_dir, a batch script that succeeded has put the output only half of the way."""
    return found.is_staged and not found.evidence.exists and job is not None and job.state == "COMPLETED"


def lost_sandbox_fault(attempt: Attempt) -> str:
    return f"the job's sandbox in {excerpt(attempt.workdir, 300)} is gone or cannot be read"


def with_allocation(slurm: InSlurm, job: SlurmJob | None, record: ExitRecord) -> InSlurm:
    if record.started:
        cores = slurm.cores or record.cores or 0
        slurm = slurm._replace(node=slurm.node or record.node, started_at=record.started, cores=cores)
    return listings.with_nodes(slurm, job) if job else slurm


def has_output(attempt: Attempt, evidence: Evidence) -> bool:
    """An orphan that only its folder or Slurm told us of may be old, and its output would replace a later job's."""
    is_lost_orphan = attempt.was_lost and attempt.condor.cancel_cause is End.ORPHANED
    return bool(evidence.claimed_by) and not is_lost_orphan


def outcome(attempt: Attempt, output_faults: list[str], now: float) -> Outcome:
    evidence = attempt.folder.evidence
    assert evidence
    if evidence.claimed_by and not has_output(attempt, evidence):
        output_faults = ["it was not brought back, because HTCondor had given the job up"]
    if output_faults:
        errors = [*evidence.record.errors, ("output", output_faults[0])]
        evidence = dataclasses.replace(evidence, record=dataclasses.replace(evidence.record, errors=errors))
    return outcomes.decide(attempt, attempt.slurm.ended_job, evidence, now)
