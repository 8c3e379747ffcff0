"""Two GAHPs can hold copies of one attempt. Neither may undo a fact that the other has written, or change an outcome.

The ledger does the same in SQL, from these lists, and a test holds the two to each other.
"""

from blahp_py.job.attempt import Attempt, State

WRITTEN_ONCE = ("gahp_id", "delivered_at", "named_at", "reported_running_at", "cancel_at", "cancel_cause")
OBSERVED = ("state", "reason", "node", "cores", "memory_mb", "started_at", "restarts")
UNOBSERVED_STATES = (State.UNKNOWN, State.SUBMITTING)


def merge(stored: Attempt, own: Attempt) -> Attempt:
    """What the ledger holds once `own` is written over `stored`, with all else that this GAHP knows."""
    slurm = own.slurm
    # Only the copy that brings the outcome has seen for sure which of two Slurm jobs ran the payload.
    brings_outcome = own.outcome is not None and stored.outcome is None
    if stored.slurm.id is not None and not (brings_outcome and slurm.id is not None):
        slurm = slurm._replace(id=stored.slurm.id, cluster=stored.slurm.cluster)
    knows_less = slurm.state in UNOBSERVED_STATES and stored.slurm.state not in UNOBSERVED_STATES
    if stored.outcome or knows_less:
        slurm = slurm._replace(**{name: getattr(stored.slurm, name) for name in OBSERVED})
    written = {name: getattr(stored.condor, name) for name in WRITTEN_ONCE if getattr(stored.condor, name) is not None}
    return own._replace(
        created_at=stored.created_at,
        session=max(stored.session, own.session),
        slurm=slurm,
        condor=own.condor._replace(**written),
        folder=own.folder._replace(closed_at=stored.folder.closed_at or own.folder.closed_at),
        outcome=stored.outcome or own.outcome,
    )
