"""A job that asks to be resumed, under real bash: each `run` stands for one start of its Slurm job."""

import os
import signal
import time
from pathlib import Path

import pytest

from blahp_py.adapters.files import folder
from blahp_py.errors import BadRequest
from tests.support.site import wait
from tests.support.translation import BLAH_CONFIG, TOML, Expression

BY_CODE = {"SuccessCheckpointExitCode": 85, "TransferCheckpoint": "state"}
ON_EVICTION = {"WhenToTransferOutput": "ON_EXIT_OR_EVICT"}
READ_STATE = 'n=$(cat state 2>/dev/null || echo 0); echo "from $n"'
IDLE = "touch $0.ready; while :; do sleep 0.1; done"


def saves_when_told(code=85, name="TERM", runs=2):
    """Finishes once it has been stopped so many times."""
    return f"""{READ_STATE}; ((n < {runs})) || {{ echo done >result; exit 0; }}
        trap 'echo $((n + 1)) >state; exit {code}' {name}; {IDLE}"""


def start(run, **environment):
    ready = run.iwd / "job.sh.ready"
    process = run.start(**environment)
    wait(ready.exists, "the payload")
    ready.unlink()
    return process


def stop(run, **environment):
    process = start(run, **environment)
    process.terminate()
    return process.wait(120)


def saved(run):
    root = Path(run.translation.checkpoint_folder)
    return {str(path.relative_to(root)): path.read_text() for path in root.glob("[0-9]*/**/*") if path.is_file()}


@pytest.mark.parametrize(
    ("attributes", "code", "name"),
    [
        (BY_CODE, 85, "TERM"),
        ({"SuccessCheckpointExitCode": 85}, 85, "TERM"),
        (BY_CODE | {"KillSig": "SIGUSR1"}, 85, "USR1"),
        (BY_CODE | ON_EVICTION, 0, "TERM"),
        (ON_EVICTION, 0, "TERM"),
        ({"WhenToTransferOutput": "on_exit_or_evict", "TransferOutput": "state, result", "KillSig": 2}, 1, "INT"),
    ],
)
@pytest.mark.parametrize("in_workdir", [False, True])
def test_it_saves_when_told_and_goes_on(job, site_files, attributes, code, name, in_workdir):
    site_files.write(BLAH_CONFIG, "blah_run_in_workdir=yes" * in_workdir)
    run = job(saves_when_told(code, name), **attributes)
    assert "#SBATCH --requeue" in run.translation.script
    for number in 1, 2:
        assert (stop(run), run.evidence.is_resumable, run.record.errors) == (70, True, [])
        assert saved(run) == {f"{number}/state": f"{number}\n"}
        assert not (run.iwd / "state").exists()
    assert (run.run(), run.record.exit_code, run.record.runs) == (0, 0, 3)
    assert (run.read(), run.read("result")) == ("from 0\nfrom 1\nfrom 2\n", "done\n")


@pytest.mark.parametrize(
    ("attributes", "leave"),
    [
        (BY_CODE, "exit 85"),
        ({"SuccessCheckpointExitBySignal": True, "SuccessCheckpointExitSignal": "SIGUSR2"}, "kill -USR2 $$"),
    ],
)
def test_a_payload_that_saves_by_itself_is_started_again_in_place(job, attributes, leave):
    run = job(f"{READ_STATE}; echo $((n + 1)) >state; ((n == 7)) && exit 3; {leave}", **attributes)
    assert (run.run(), run.record.exit_code, run.record.runs) == (3, 3, 1)
    assert (run.read().count("from"), saved(run)) == (8, {"7/state": "7\n"})


def test_files_keep_their_paths_and_modes_and_replace_the_inputs(job, site_files, tmp_path):
    site_files.write(TOML, f'staging_dir = "{tmp_path}/staging"')
    (tmp_path / "staging").mkdir()
    payload = f"""[[ -e d/e ]] && {{ cat 'a b' d/e/f; d/e/f; exit; }}
        mkdir -p d/e; echo 'echo ran' >d/e/f; chmod 500 d/e/f d/e; echo new >'a b'; trap 'exit 85' TERM; {IDLE}"""
    attributes = BY_CODE | {"TransferCheckpoint": "a b, ./d/e/", "TransferInput": "a b", "StageCmd": False}
    run = job(payload, {"a b": "input\n"}, **attributes)
    assert (stop(run), run.run()) == (70, 0)
    assert Path(run.translation.staging.node_files.stdout).read_text() == "new\necho ran\nran\n"


@pytest.mark.parametrize(
    ("attributes", "spoil"),
    [
        (BY_CODE | ON_EVICTION, "echo half >state; kill -KILL $$"),
        (BY_CODE | ON_EVICTION, "echo half >state; trap - TERM; kill -TERM $$"),
        (BY_CODE | ON_EVICTION, "echo half >state; exit 143"),
        (BY_CODE, "echo half >state; exit 1"),
        (BY_CODE, "rm state; exit 85"),
        (BY_CODE, "rm state; mkdir state; echo half >state/a; ln -s nowhere state/b; exit 85"),
        (ON_EVICTION, "echo half >state; exit 137"),
    ],
)
def test_what_is_not_whole_never_replaces_the_last_checkpoint(job, attributes, spoil):
    run = job(
        f"if [[ -e state ]]; then trap '{spoil}' TERM; else trap 'echo 1 >state; exit 85' TERM; fi; {IDLE}",
        **attributes,
    )
    assert [stop(run), stop(run)] == [70, 70]
    assert (saved(run), run.record.checkpoint, run.evidence.is_resumable) == ({"1/state": "1\n"}, None, True)


def test_the_step_under_way_does_not_get_the_signal(job):
    step = "touch $0.ready; until grep -q ^signal= $JOBFEATURES/../../record; do sleep 0.1; done; sleep 0.3; echo whole"
    run = job(f"trap : TERM; bash -c '{step}' $0 >state; exit 85", **BY_CODE)
    assert (stop(run), saved(run)) == (70, {"1/state": "whole\n"})


def test_a_child_that_outlives_the_payload_gets_the_signal_and_is_waited_for(job):
    child = f"trap 'echo half >state; sleep 0.5; echo whole >state; exit' TERM; {IDLE}"
    run = job(f"trap 'exit 85' TERM; ({child}) & wait", **BY_CODE)
    assert (stop(run), saved(run)) == (70, {"1/state": "whole\n"})


def test_a_file_may_be_named_beside_its_folder(job):
    run = job("[[ -e d ]] && exit; mkdir d; echo 1 >d/f; exit 85", **BY_CODE | {"TransferCheckpoint": "d/f, d"})
    assert (run.run(), saved(run)) == (0, {"1/d/f": "1\n"})


def test_a_script_that_is_killed_while_it_saves_leaves_the_last_checkpoint(job, tmp_path):
    run = job(saves_when_told(runs=9), **BY_CODE)
    assert stop(run) == 70
    tools = tmp_path / "bin"
    tools.mkdir()
    (tools / "diff").write_text(f"#!/bin/sh\nkill -KILL $PPID $(cat {tmp_path}/pid)\n")
    (tools / "diff").chmod(0o755)
    process = start(run, PATH=f"{tools}:/usr/bin:/bin")
    (tmp_path / "pid").write_text(str(process.pid))
    process.terminate()
    assert (process.wait(120), saved(run)) == (-signal.SIGKILL, {"1/state": "1\n"})
    assert (stop(run), run.read()) == (70, "from 0\nfrom 1\nfrom 1\n")
    assert sorted(os.listdir(run.translation.checkpoint_folder)) == ["2", "lock"]


def test_a_second_run_waits_for_the_first(job):
    run = job(saves_when_told(runs=1), **BY_CODE)
    first, second = start(run), run.start()
    children = Path(f"/proc/{second.pid}/task/{second.pid}/children")
    wait(lambda: any(_name_of(pid) == "flock\n" for pid in children.read_text().split()), "the second run to wait")
    first.terminate()
    assert (first.wait(120), second.wait(120), run.read()) == (70, 0, "from 0\nfrom 1\n")


def _name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text()
    except OSError:
        return ""


def test_a_payload_that_saves_nothing_new_is_stopped(job):
    run = job("echo run; echo same >state; exit 85", **BY_CODE)
    assert (run.run(), run.read()) == (70, "run\n" * 6)
    assert (run.record.was_out_of_time, run.record.errors) == (True, []), "it may only have lacked time"
    assert (run.run(), run.read()) == (70, "run\n" * 11)
    assert [kind for kind, _ in run.record.errors] == ["progress"]


def test_runs_that_save_nothing_are_counted_too(job):
    run = job(f"trap 'exit 85' TERM; {IDLE}", **BY_CODE)
    assert [stop(run) for _ in range(5)] + [run.run()] == [70] * 6
    assert [kind for kind, _ in run.record.errors] == ["progress"]
    assert "state" in run.record.unsaved


@pytest.mark.parametrize("hang", [": >$0.ready; exec sleep 600", f"trap 'exit 1' TERM; {IDLE}"])
def test_a_job_that_only_hangs_until_its_limit_does_not_run_for_ever(job, hang):
    run = job(f"echo >>log; {hang}", **ON_EVICTION)
    assert [stop(run, SLURM_JOB_END_TIME="1") for _ in range(5)] + [run.run()] == [70] * 6
    assert [kind for kind, _ in run.record.errors] == ["progress"]


def test_it_is_stopped_ahead_of_its_limit_and_its_times_add_up(job):
    busy = "for ((i = 0; i < 100000; i++)); do :; done"
    save, end = "cat $JOBFEATURES/shutdowntime_job >state", int(time.time()) + 8
    run = job(f"trap '{busy}; {save}; exit 85' TERM; [[ -e state ]] && exit; {IDLE}", **BY_CODE)
    assert run.run(SLURM_JOB_END_TIME=str(end)) == 70
    assert (run.record.was_out_of_time, saved(run)) == (True, {"1/state": f"{end}\n"})
    first_cpu = run.record.user_cpu
    assert run.run() == 0
    (earlier,) = run.record.earlier_runs
    assert (earlier.user_cpu, earlier.was_out_of_time) == (first_cpu, True)
    assert 0 < earlier.kept_seconds <= earlier.seconds


def test_it_knows_when_its_signal_will_come(job):
    end = int(time.time()) + 7200
    run = job("echo $BLAHP_DEADLINE; cat $JOBFEATURES/shutdowntime_job $MACHINEFEATURES/shutdowntime", **BY_CODE)
    assert (run.run(SLURM_JOB_END_TIME=str(end)), run.read()) == (0, f"{end - 300}\n" * 3)


@pytest.mark.parametrize("attributes", [{}, {"TransferCheckpoint": "state"}, ON_EVICTION | {"TransferOutput": ""}])
def test_a_job_that_does_not_ask_is_not_resumed(job, attributes):
    run = job("exit 85", **attributes)
    assert (run.run(), run.evidence.asks_to_resume) == (85, False)
    assert "#SBATCH --no-requeue" in run.translation.script


def test_a_pilot_that_says_on_exit_or_evict_and_saves_nothing_just_ends(job):
    run = job(f"mkdir work; echo log >work/log; {IDLE}", **ON_EVICTION)
    assert (stop(run), run.evidence.is_resumable) == (143, False)
    folder.remove(run.placement)
    assert not list(run.iwd.glob(".blahp-*"))


def test_a_released_job_finds_its_checkpoint_and_another_job_does_not(job):
    def submit(ce_job_id):
        routed = Expression(f'RoutedFromJobId == "{ce_job_id}"')
        return job(saves_when_told(runs=1), CERequirements=routed, **BY_CODE)

    first = submit("1.0")
    assert stop(first) == 70
    folder.remove(first.placement, keeps_checkpoint=True)
    other = submit("2.0")
    assert (stop(other), other.read()) == (70, "from 0\n")
    folder.remove(other.placement, keeps_checkpoint=False)
    released = submit("1.0")
    assert (released.run(), released.read("result")) == (0, "done\n")
    folder.remove(released.placement, keeps_checkpoint=False)
    assert not list(released.iwd.glob(".blahp-*"))


def test_any_job_gets_its_own_kill_signal(job):
    run = job(f"trap 'echo hup; exit 0' HUP; {IDLE}", KillSig="sighup")
    assert (stop(run), run.read()) == (70, "hup\n")


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (BY_CODE | {"TransferCheckpoint": "../state"}, "outside the job's folder"),
        (BY_CODE | {"TransferCheckpoint": "/tmp/state"}, "outside the job's folder"),
        ({"SuccessCheckpointExitCode": 256}, "from 0 to 255"),
        ({"KillSig": "SIGNOTHING; reboot"}, "KillSig must be a signal"),
        ({"KillSig": True}, "KillSig must be a signal"),
    ],
)
def test_a_wish_that_makes_no_sense_is_refused(site_files, attributes, message):
    with pytest.raises(BadRequest, match=message):
        site_files.translate(**attributes)
