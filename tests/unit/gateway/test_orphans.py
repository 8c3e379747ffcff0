"""The one rule for an orphan, over what condor_q and condor_history print."""

import pytest

from blahp_py.adapters.schedd import parse_jobs
from blahp_py.job.job_directory import schedd_prefix
from blahp_py.job.orphans import UNFETCHED_SECONDS, Finding, ScheddView, Suspect, Witness, judge

COLLECTOR = "cm:9619?sock=collector, spare\n"
LISTED = """\
ce#1.0#99\t2\t5000\tbatch slurm x slurm/20261225/7@alpha
ce#2.0#99\t1\t5000\tbatch slurm x
ce#3.0#99\t5\t5000\tundefined
ce#4.0#99\t3\t5000\tundefined
ce#5.0#99\t5\t5000\tbatch slurm x slurm/20261225/7@alpha
ce#6.0#99\t4\t5000\tundefined
a line that an owner has put into GridJobId
"""
SCHEDD = ScheddView(schedd_prefix(COLLECTOR, "ce"), parse_jobs(COLLECTOR, LISTED))


def suspect(job, **facts):
    plain = {"created_at": 4000, "is_recorded": True, "gahp_id": "slurm/20261225/7@alpha"}
    return Suspect(
        "tag", job if job.startswith("home_") or not job else f"home_bl_cm_9619_ce_{job}_99", **plain | facts
    )


@pytest.mark.parametrize(
    ("case", "finding"),
    [
        (suspect("1.0"), Finding.WANTED),
        (suspect("1.0", gahp_id=None, is_recorded=False), Finding.UNDECIDED),
        (suspect("1.0", gahp_id="slurm/20261225/7"), Finding.UNDECIDED),
        (suspect("2.0"), Finding.UNDECIDED),
        (suspect("3.0"), Finding.UNWANTED),
        (suspect("3.0", is_recorded=False), Finding.UNWANTED),
        (suspect("3.0", is_recorded=False, created_at=6000), Finding.UNDECIDED),
        (suspect("4.0"), Finding.UNWANTED),
        (suspect("4.0", files_changed_at=5000, may_run=True), Finding.NOT_OURS),
        (suspect("5.0"), Finding.WANTED),
        (suspect("6.0"), Finding.UNWANTED),
        (suspect("7.0", was_delivered=False), Finding.UNACCOUNTED),
        (suspect("home_bl_cm_9619_ce_4.0_100"), Finding.UNACCOUNTED),
        (suspect("home_bl_cm_9619_ce2_4.0_99", was_delivered=False), Finding.NOT_OURS),
        (suspect(""), Finding.UNDECIDED),
    ],
)
def test_only_the_word_of_the_jobs_own_schedd_counts(case, finding):
    assert judge(case, Witness.SCHEDD, SCHEDD, now=6000).finding is finding
    assert judge(case, Witness.SCHEDD, None, now=6000).finding is not Finding.UNWANTED


@pytest.mark.parametrize(
    ("case", "witness", "is_unwanted"),
    [
        (suspect("1.0", was_delivered=False), Witness.GRIDMANAGER, True),
        (suspect("1.0"), Witness.GRIDMANAGER, False),
        (suspect("1.0", was_delivered=False), Witness.SANDBOX, False),
        (suspect("1.0", is_sandbox_deleted=True), Witness.SANDBOX, True),
        (suspect("1.0", is_recorded=False, files_changed_at=1), Witness.SANDBOX, True),
        (suspect("1.0", is_recorded=False, files_changed_at=1000), Witness.SANDBOX, False),
        (suspect("1.0", is_recorded=False, files_changed_at=1, may_run=True), Witness.SANDBOX, False),
    ],
)
def test_without_a_schedd(case, witness, is_unwanted):
    assert (judge(case, witness, None, now=UNFETCHED_SECONDS + 100).finding is Finding.UNWANTED) == is_unwanted
