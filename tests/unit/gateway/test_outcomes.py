"""The table in which Slurm's state and the exit record meet."""

import dataclasses
import re
from pathlib import Path

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blahp_py.job import resuming, status
from blahp_py.job.attempt import Attempt, End, InCondor, InSlurm, Outcome
from blahp_py.job.events import Examined
from blahp_py.job.evidence import Evidence
from blahp_py.job.exit_record import parse_exit_record, shows_oom_kill, state_in_log
from blahp_py.job.outcomes import decide
from blahp_py.job.slurm_job import ENDED_STATES, SlurmJob

STARTED = "version=1\nstarted=1000\nnode=n1\ncores=2\ndeadline=2000\n"
OOM_KILL = "error: Detected 1 oom_kill event in StepId=42.batch. Some of the step tasks have been OOM Killed."
FORGOTTEN, NO_FOLDER, UNCLAIMED = None, Evidence(), Evidence(exists=True)


def ours(restarts=0, **in_condor):
    slurm, condor = InSlurm(id="42", restarts=restarts), InCondor(**in_condor)
    return Attempt("7.0_bp1_0123456789abcdef_abcdef", 900, "0123456789abcdef", slurm=slurm, condor=condor)


def slurm(state, **facts):
    return SlurmJob("42", "name", state, node="n1", elapsed=100, **facts)


def ran(*lines, log=""):
    record = parse_exit_record(STARTED + "".join(f"{line}\n" for line in lines))
    return Evidence(True, "42", record, record.ended is not None, state_in_log(log), shows_oom_kill(log))


def ended(*lines):
    return ran(*lines, "ended=1100")


@pytest.mark.parametrize(
    ("job", "evidence", "end", "code", "signal"),
    [
        (slurm("COMPLETED"), ended("exit_code=0"), End.EXITED, 0, None),
        (slurm("COMPLETED"), ended("signal=USR1 1050", "exit_code=0"), End.EXITED, 0, None),
        (FORGOTTEN, ended("exit_code=0"), End.EXITED, 0, None),
        (slurm("COMPLETED"), NO_FOLDER, End.EXITED, 0, None),
        (slurm("FAILED", exit_code=72), ended("exit_code=200"), End.EXITED, 200, None),
        (slurm("FAILED", exit_code=3), ended("exit_code=3", "error=output x"), End.EXITED, 3, None),
        (slurm("FAILED", exit_code=139), ended("exit_signal=11"), End.SIGNALLED, None, 11),
        (slurm("FAILED", signal=9), ran(), End.SIGNALLED, None, 9),
        (slurm("PREEMPTED"), ended("signal=TERM 1090", "exit_code=0"), End.PREEMPTED, None, 15),
        (slurm("COMPLETED", was_preempted=True), ended("exit_code=0"), End.PREEMPTED, None, 9),
        (FORGOTTEN, ran(log="*** JOB 42 ON n1 CANCELLED AT 2026-01-01 DUE TO PREEMPTION ***"), End.PREEMPTED, None, 9),
        (slurm("TIMEOUT"), ended("signal=TERM 2000", "exit_signal=15"), End.TIME_LIMIT, None, 15),
        (FORGOTTEN, ended("signal=TERM 2010", "exit_code=0"), End.TIME_LIMIT, None, 15),
        (FORGOTTEN, ended("signal=TERM 1050", "exit_code=0"), End.INTERRUPTED, None, 15),
        (slurm("OUT_OF_MEMORY", signal=125), ended("exit_signal=9"), End.OUT_OF_MEMORY, None, 9),
        (slurm("OUT_OF_MEMORY", signal=125), ran(), End.OUT_OF_MEMORY, None, 9),
        (FORGOTTEN, ran("exit_signal=9", log=OOM_KILL), End.OUT_OF_MEMORY, None, 9),
        (slurm("CANCELLED"), ran("signal=TERM 1050", log="Exceeded job memory limit"), End.OUT_OF_MEMORY, None, 9),
        (slurm("NODE_FAIL"), ran(), End.NODE_FAILURE, None, 9),
        (slurm("NODE_FAIL", was_preempted=True), ran(), End.NODE_FAILURE, None, 9),
        (slurm("PREEMPTED"), ended("signal=TERM 1010", "version=1", "exit_code=4"), End.EXITED, 4, None),
        (slurm("BOOT_FAIL"), UNCLAIMED, End.LAUNCH_FAILURE, None, None),
        (slurm("FAILED", signal=53), UNCLAIMED, End.LAUNCH_FAILURE, None, None),
        (slurm("FAILED", exit_code=75), NO_FOLDER, End.LAUNCH_FAILURE, None, None),
        (slurm("FAILED", exit_code=70), ended(), End.LAUNCH_FAILURE, None, None),
        (slurm("FAILED", exit_code=70), ended("error=input a: gone"), End.INPUT_FAILURE, None, None),
        (slurm("FAILED", exit_code=70), ended("exit_code=0", "error=output a"), End.OUTPUT_FAILURE, None, None),
        (slurm("FAILED", signal=9), ran("exit_code=0"), End.OUTPUT_FAILURE, None, None),
        (FORGOTTEN, ran("exit_code=0"), End.OUTPUT_FAILURE, None, None),
        (slurm("CANCELLED"), ended("signal=TERM 1050", "exit_code=0"), End.CANCELLED, None, None),
        (slurm("CANCELLED", was_preempted=True), ran(), End.CANCELLED, None, None),
        (FORGOTTEN, UNCLAIMED, End.CANCELLED, None, None),
        (slurm("COMPLETED"), UNCLAIMED, End.UNKNOWN, None, None),
        (slurm("FAILED"), NO_FOLDER, End.UNKNOWN, None, None),
        (FORGOTTEN, ran(), End.UNKNOWN, None, None),
        (FORGOTTEN, NO_FOLDER, End.UNKNOWN, None, None),
    ],
)
def test_the_table(job, evidence, end, code, signal):
    outcome = decide(ours(), job, evidence, now=3000)
    assert (outcome.end, outcome.exit_code, outcome.exit_signal) == (end, code, signal)
    assert "Slurm job 42" in outcome.reason


@pytest.mark.parametrize(
    ("job", "lines", "end", "code"),
    [
        (slurm("OUT_OF_MEMORY", signal=125), ["exit_code=0", "ended=1100"], End.EXITED, 0),
        (slurm("OUT_OF_MEMORY", signal=125), ["exit_code=137", "ended=1100"], End.EXITED, 137),
        (slurm("OUT_OF_MEMORY", signal=125), ["exit_signal=11", "ended=1100"], End.SIGNALLED, None),
        (slurm("OUT_OF_MEMORY", signal=125), ["exit_code=0"], End.OUTPUT_FAILURE, None),
        (slurm("OUT_OF_MEMORY", signal=125), ["exit_code=0", "error=output x", "ended=1100"], End.OUTPUT_FAILURE, None),
        (slurm("OUT_OF_MEMORY", signal=125), ["signal=TERM 1050", "exit_code=0", "ended=1100"], End.INTERRUPTED, None),
        (slurm("OUT_OF_MEMORY", was_preempted=True), ["signal=TERM 1050", "exit_code=0"], End.PREEMPTED, None),
        (slurm("CANCELLED"), ["signal=TERM 1050", "exit_signal=15", "ended=1100"], End.CANCELLED, None),
        (slurm("CANCELLED"), [], End.CANCELLED, None),
        (slurm("TIMEOUT"), ["signal=TERM 2000"], End.TIME_LIMIT, None),
        (FORGOTTEN, ["exit_code=0", "ended=1100"], End.EXITED, 0),
        (FORGOTTEN, ["signal=TERM 1050", "exit_signal=15", "ended=1100"], End.INTERRUPTED, None),
    ],
)
def test_a_kill_for_memory_that_the_payload_outlived_is_only_mentioned(job, lines, end, code):
    outcome = decide(ours(), job, ran(*lines, log=OOM_KILL), now=3000)
    assert (outcome.end, outcome.exit_code) == (end, code)
    assert "killed for lack of memory" in outcome.reason


def test_a_cancel_that_came_too_late_does_not_hide_the_end():
    cancelled = ours(cancel_cause=End.REMOVED)
    assert decide(cancelled, slurm("CANCELLED"), ended("signal=TERM 1050"), 0).end is End.REMOVED
    assert decide(cancelled, slurm("FAILED", exit_code=3), ended("exit_code=3"), 0).exit_code == 3


def test_blahpds_jobs_keep_the_exit_codes_that_are_special_to_our_script():
    foreign = Attempt("slurm/20260101/42", 0, slurm=InSlurm(id="42"))
    assert decide(foreign, slurm("FAILED", exit_code=75), NO_FOLDER, 0).exit_code == 75


LINES = ["exit_code=0", "exit_code=1", "exit_signal=9", "signal=TERM 1050", "error=output x", "ended=1100", "=", "\0"]


@given(
    st.none() | st.builds(slurm, st.sampled_from(sorted(ENDED_STATES)), was_preempted=st.booleans()),
    st.lists(st.sampled_from(LINES), max_size=4, unique=True),
)
def test_success_is_reported_only_for_an_undisturbed_exit_0(job, lines):
    attempt = ours()
    ad = status.final_ad(attempt, decide(attempt, job, ran(*lines), 0), holds_preempted=False)
    if ad["JobStatus"] == 4 and not ad.get("ExitSignal") and not ad.get("ExitCode"):
        assert ad["ExitCode"] == 0
        assert not {"exit_signal=9", "signal=TERM 1050", "error=output x"} & set(lines)
        assert not (job and job.was_preempted)
        if job is None or job.state == "OUT_OF_MEMORY":
            assert {"exit_code=0", "ended=1100"} <= set(lines)
        else:
            assert job.state == "COMPLETED"


def test_a_requeued_jobs_record_counts_every_run_and_tells_the_last():
    preempted = f"{STARTED}signal=TERM 1030\nended=1040\n"
    record = parse_exit_record(f"{preempted}{STARTED}exit_code=2\n0m0,500s 0m0,250s\n1m2.000s 0m1.000s\nended=11")
    assert (record.earlier_seconds, record.stop_signal, record.exit_code) == (40, "", 2)
    assert (record.user_cpu, record.system_cpu, record.ended) == (62.5, 1.25, None)


STOPPED = ("resumable=1", "signal=TERM 1050", "exit_code=85")


@pytest.mark.parametrize(
    ("job", "lines", "is_requeued", "end"),
    [
        (slurm("PREEMPTED"), STOPPED, True, End.NOT_RESUMED),
        (slurm("TIMEOUT"), STOPPED, True, End.NOT_RESUMED),
        (slurm("FAILED", exit_code=70), ("deadline=1050", *STOPPED), True, End.NOT_RESUMED),
        (slurm("CANCELLED"), STOPPED, False, End.CANCELLED),
        (slurm("OUT_OF_MEMORY"), ("resumable=1", "exit_signal=9"), False, End.NOT_RESUMED),
        (slurm("FAILED", exit_code=70), ("resumable=1", "error=progress none"), False, End.NOT_RESUMED),
        (slurm("FAILED", exit_code=74, restarts=1, started_at=1500), STOPPED, False, End.NOT_RESUMED),
        (slurm("PREEMPTED"), ("resumable=1", "exit_code=0"), False, End.EXITED),
        (slurm("PREEMPTED"), STOPPED[1:], False, End.PREEMPTED),
    ],
)
def test_which_ends_are_resumed_and_what_they_are_otherwise(job, lines, is_requeued, end):
    evidence = dataclasses.replace(ended(*lines), asks_to_resume=True)
    attempt = ours()._replace(slurm=InSlurm(id="42", ended_job=job))
    assert resuming.wants_requeue(attempt, Examined(0, evidence)) is is_requeued
    assert decide(attempt, job, evidence, 2000).end is end


def test_a_job_that_is_removed_while_it_waits_again_keeps_the_time_of_its_last_run():
    evidence = dataclasses.replace(ended(*STOPPED), asks_to_resume=True)
    outcome = decide(
        ours(1, cancel_at=1500, cancel_cause=End.REMOVED), SlurmJob("42", "name", "CANCELLED"), evidence, 2000
    )
    assert (outcome.end, outcome.wall_seconds) == (End.REMOVED, 100)


def test_the_cpu_time_of_all_runs_is_summed():
    times = "0m1.000s 0m0.000s\n0m{}.000s 0m2.000s\n"
    first = f"{times.format(4)}\ncheckpoint=1020\n{times.format(9)}ended=1040\n"
    evidence = ended(f"{first}{STARTED}exit_code=0\n{times.format(19)}")
    outcome = decide(ours(), slurm("COMPLETED", user_cpu=21), evidence, 2000)
    assert (outcome.user_cpu, outcome.system_cpu, outcome.wall_seconds) == (31, 4, 140)


@pytest.mark.parametrize("told_at", [None, 500, 5000])
@pytest.mark.parametrize("restarts", [0, 1])
def test_the_gridmanagers_sum_gives_slurms_wall_time(told_at, restarts):
    attempt = ours(reported_running_at=told_at, restarts=restarts)
    reported = status.wall_clock(attempt, 300, session_began=1000, now=6000)
    text = re.sub(r"time\(\)", "6000", repr(reported))
    job = classad2.ClassAd(f"[Wall = {text}; ShadowBday = {told_at or 'undefined'}]")
    assert job.eval("Wall") + (6000 - told_at if told_at else 0) == 300


def test_the_docs_give_every_end_with_its_status():
    table = Path(__file__).parents[3].joinpath("docs/outcomes.md").read_text()
    documented = {name: int(number) for name, number in re.findall(r"^\| `(\w+)` \| (\d)", table, re.MULTILINE)}
    reported = {end: status.final_ad(ours(), Outcome(end, "", 1), False)["JobStatus"] for end in End}
    assert documented == reported
