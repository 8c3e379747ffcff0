"""The one rule for an orphan, over what condor_q and condor_history print."""

import pytest

from blahp_py.adapters.schedd import parse_jobs
from blahp_py.job.job_directory import schedd_prefix
from blahp_py.job.orphans import UNFETCHED_SECONDS, Caller, Finding, ScheddView, Suspect, judge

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
    assert judge(case, Caller.SCHEDD, SCHEDD, now=6000).finding is finding
    assert judge(case, Caller.SCHEDD, None, now=6000).finding is not Finding.UNWANTED


@pytest.mark.parametrize(
    ("case", "caller", "is_unwanted"),
    [
        (suspect("1.0", was_delivered=False), Caller.GRIDMANAGER, True),
        (suspect("1.0"), Caller.GRIDMANAGER, False),
        (suspect("1.0", was_delivered=False), Caller.HOSTED_CE, False),
        (suspect("1.0", is_sandbox_deleted=True), Caller.HOSTED_CE, True),
        (suspect("1.0", is_recorded=False, files_changed_at=1), Caller.HOSTED_CE, True),
        (suspect("1.0", is_recorded=False, files_changed_at=1000), Caller.HOSTED_CE, False),
        (suspect("1.0", is_recorded=False, files_changed_at=1, may_run=True), Caller.HOSTED_CE, False),
    ],
)
def test_without_a_schedd(case, caller, is_unwanted):
    assert (judge(case, caller, None, now=UNFETCHED_SECONDS + 100).finding is Finding.UNWANTED) == is_unwanted


def test_a_history_that_cannot_be_read_raises_no_alarm():
    schedd = SCHEDD._replace(was_history_read=False)
    assert judge(suspect("7.0"), Caller.SCHEDD, schedd, now=6000).finding is Finding.UNDECIDED
    assert judge(suspect("3.0"), Caller.SCHEDD, schedd, now=6000).finding is Finding.UNWANTED


@pytest.mark.parametrize(("may_run", "finding"), [(False, Finding.UNWANTED), (True, Finding.UNACCOUNTED)])
def test_a_week_old_folder_that_the_schedd_has_forgotten_goes_only_if_it_shows_an_end(may_run, finding):
    folder = suspect("7.0", is_recorded=False, files_changed_at=1, may_run=may_run)
    assert judge(folder, Caller.SCHEDD, SCHEDD, now=UNFETCHED_SECONDS + 100).finding is finding
