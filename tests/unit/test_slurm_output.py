"""The parsers of Slurm's output, and the making safe of other people's text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blahp_py.config.loading import Config
from blahp_py.config.settings import Settings
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.slurm import output
from blahp_py.slurm.commands import execute
from blahp_py.slurm.interface import AnswerLost, Busy, NoAccounting, QueueFull, Refused
from blahp_py.text import excerpt, last_words, one_line, printable
from tests.support.translation import write

SEPARATOR = "|c0ffee|"
SQUEUE = "7;name;PREEMPTED;None;0:15;130;1;100;110;140;1-02:03:04;n[1-2];cpu=4,mem=1.50G,node=2;/work;hpc;"
SACCT = "7;name;CANCELLED by 1000;0:0;100;None;140;30;None assigned;;/work;01:02.500;00:00:01;"


def lines(text):
    return [line + "\n" for line in text.replace(";", SEPARATOR).split("\n")]


def squeue(text):
    return list(output.squeue_jobs(lines(text), SEPARATOR))


def test_squeue():
    job = SlurmJob("7", "name", "PREEMPTED", "None", 0, 15, True, 1, 100, 110, 140, 93784, "n[1-2]", 4, 1536, "/work")
    assert squeue(f"CLUSTER: beta\n{SQUEUE}\n{SQUEUE}") == [job._replace(partition="hpc")] * 2
    assert squeue("") == []


def test_the_preemption_of_an_earlier_run_does_not_count():
    assert [squeue(SQUEUE.replace(";130;", f";{time};"))[0].was_preempted for time in (109, 110)] == [False, True]


def test_squeue_for_a_pending_job_in_a_state_of_a_later_release():
    [job] = squeue("7;a|b\nc;PONDERING;Priority;0:0;N/A;0;100;N/A;N/A;INVALID;;;/a\n8|b;;")
    assert job == SlurmJob("7", "a|b\nc", "PONDERING", "Priority", submitted_at=100, workdir="/a\n8|b")
    assert not job.has_ended


@pytest.mark.parametrize(("printed", "expected"), [("3:0", (3, 0)), ("768", (3, 0)), ("139", (0, 11))])
def test_an_exit_status_in_both_spellings(printed, expected):
    [job] = squeue(SQUEUE.replace("0:15", printed))
    assert (job.exit_code, job.signal) == expected


@pytest.mark.parametrize("text", [SQUEUE[:30], SQUEUE + "extra;", f"{SQUEUE[:30]}\n{SQUEUE}"])
def test_a_broken_listing_is_not_taken_for_a_short_one(text):
    with pytest.raises(AnswerLost):
        squeue(text)


def test_sacct_gives_jobs_and_not_their_steps():
    assert list(output.sacct_jobs(lines(f"{SACCT}\n7.batch{SACCT[1:]}"), SEPARATOR)) == [
        SlurmJob("7", "name", "CANCELLED", submitted_at=100, ended_at=140, elapsed=30, workdir="/work", user_cpu=62.5,
                 system_cpu=1)
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("42\n", ("42", "")),
        ("Welcome, user 1000\n42;beta\r\nYou have 7 jobs\n", ("42", "beta")),
        ("Submitted batch job 42 on cluster beta\n", ("42", "beta")),
        ("Submitted batch job 42\n42\n", ("42", "")),
    ],
)
def test_the_id_is_found_among_a_wrappers_lines(printed, expected):
    assert output.submitted_job(printed) == expected


@pytest.mark.parametrize("printed", ["", "0\n", "41\n42\n", "٤٢\n"])
def test_an_unclear_id_is_not_guessed(printed):
    with pytest.raises(AnswerLost):
        output.submitted_job(printed)


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("sbatch: error: Invalid account. Fix it and try again", Refused),
        ("Batch job submission failed: Socket timed out on send/recv operation", AnswerLost),
        ("Zero Bytes were transmitted or received", AnswerLost),
        ("Unable to contact slurm controller (receive failure)", AnswerLost),
        ("Unable to contact slurm controller (connect failure)", Busy),
        ("AssocMaxSubmitJobLimit\nJob violates accounting/QOS policy (job submit limit, user's size)", QueueFull),
        ("QOSMaxWallDurationPerJobLimit\nJob violates accounting/QOS policy (job submit limit, user's size)", Refused),
        ("Resource temporarily unavailable", QueueFull),
        ("Slurm accounting storage is disabled", NoAccounting),
        ("Invalid partition name specified", Refused),
    ],
)
def test_a_failure_is_sorted_by_what_slurm_said(said, kind):
    error = output.failure(f"sbatch: error: {said}\n")
    assert (type(error), str(error)) == (kind, "sbatch: error: " + said.replace("\n", " "))


@pytest.mark.parametrize(
    "refusal",
    [
        "banner; echo allocation expired",
        "{ banner; echo allocation expired; } >&2",
        "banner; echo allocation expired; echo 'Batch job submission failed: Unspecified error' >&2",
        "banner; echo 'Idle logins are timed out.'; echo allocation expired >&2",
    ],
)
def test_the_cause_of_a_refusal_survives_a_sites_banner(tmp_path, refusal):
    banner = "banner() { yes 'Checking the job... OK' | head -500; }"
    write(tmp_path / "sbatch", f"#!/bin/bash\n{banner}\n{refusal}\nexit 1", 0o755)
    with pytest.raises(Refused, match="allocation expired") as refused:
        execute(Config(Settings(slurm_binpath=str(tmp_path))), ["sbatch"], "", 60, list)
    assert len(str(refused.value)) < 700


def test_control_characters_and_raw_bytes_are_spelled_out():
    assert printable("é\n\x1b\udcff\u2028") == r"é\n\x1b\xff\u2028"


@given(st.text(st.characters()))
def test_any_text_becomes_one_short_line(text):
    for made in excerpt(text, 5), one_line(text, 5), last_words(text, 5):
        assert made.isprintable()
        assert len(made) <= 5 * len(r"\U0010ffff") + 3
