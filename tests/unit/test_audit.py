"""What counts as a disagreement, and above all what is no orphan."""

import pytest

from blahp_py.admin.audit.comparison import Views, compare
from blahp_py.admin.audit.queues import GridJob, QueuedJob, Schedd
from blahp_py.archive.records import Attempt

OLD, NEW = 100, 5000
TAG, GAHP_ID = "2.0_bp1_0123456789abcdef_abcdef", "slurm/20260101/7"
IN_SLURM = QueuedJob("alpha", "7", "pilot", TAG, "RUNNING", OLD, OLD, 0)
IN_SCHEDD = GridJob("2.0", "pilot", "running", OLD, GAHP_ID)
IN_ARCHIVE = Attempt._make([None] * len(Attempt._fields))._replace(
    gateway="ce1", username="pilot", tag=TAG, gahp_id=GAHP_ID, slurm_id="7", condor_id="2.0", cluster="alpha",
    state="running", created_at=OLD, job_directory="home_bl_ce_9619_ce_2.0_99",
)  # fmt: skip
ENDED = {"state": "ended", "outcome": "exited", "ended_at": OLD}
CASES = {
    "all agree": ({}, {}, {}, []),
    "its id names the default cluster": ({}, {"gahp_id": f"{GAHP_ID}@Alpha"}, {}, []),
    "the schedd has lost it": ({}, None, {}, ["orphan"]),
    "it is held with no id": ({}, {"status": "held", "gahp_id": ""}, {}, ["orphan"]),
    "another user's ad names it": ({}, {"username": "thief"}, {}, ["lost", "orphan"]),
    "its twin ran the payload": ({"slurm_id": "6"}, {}, {"slurm_id": "6"}, []),
    "it was renamed": ({"name": "pilot"}, None, {}, ["orphan"]),
    "it is new": ({"submitted_at": NEW}, None, {"created_at": NEW}, []),
    "it will be adopted": ({}, {"status": "idle", "gahp_id": ""}, {}, []),
    "it is another gateway's": ({}, None, {"gateway": "ce2"}, []),
    "it is another schedd's": ({}, None, {"job_directory": "home_bl_ce_9618_ce_2.0_99"}, []),
    "a ledger claims an owner's job": ({"username": "hpc", "name": "mine"}, None, {}, ["state"]),
    "its id has been reused": ({"name": "mine", "submitted_at": 900}, None, {}, ["state"]),
    "no ledger has it": ({}, None, None, ["unrecorded"]),
    "it is an owner's": ({"name": "mine"}, None, None, []),
    "it was removed": ({}, {"status": "removed"}, {}, ["state"]),
    "it has ended in the archive": ({}, {}, ENDED, ["state"]),
    "it waits in the archive": ({}, {}, {"state": "pending"}, ["state"]),
    "it has ended in Slurm": ({"state": "FAILED", "ended_at": OLD}, {}, {}, ["state"]),
    "it has just ended in Slurm": ({"state": "FAILED", "ended_at": NEW}, {}, {}, []),
    "only the schedd has it running": (None, {}, ENDED, ["lost"]),
    "it waits for room": (None, {"status": "idle"}, {"slurm_id": "", "state": "submitting"}, []),
    "the mirror lacks it": ({}, {"condor_id": "3.0"}, {}, ["mirror"]),
}


@pytest.mark.parametrize("case", CASES)
def test_findings(case):
    *changes, expected = CASES[case]
    slurm, schedd, attempts = (
        [] if change is None else [row._replace(**change)]
        for row, change in zip((IN_SLURM, IN_SCHEDD, IN_ARCHIVE), changes, strict=True)
    )
    mirrored = {("2.0", job.status) for job in schedd}
    views = Views("ce1", "alpha", {"alpha": slurm}, Schedd("home_bl_ce_9619_ce_", schedd), attempts, mirrored, 1000)
    assert [finding.kind for finding in compare(views)] == expected
