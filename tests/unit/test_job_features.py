"""The Machine/Job Features that the batch script writes, under real bash and with stand-ins for Slurm's commands."""

import os
import time

import pytest

from blahp_py.config.places import SITE_SCRIPT
from tests.support.translation import write

START, END = 4_000_000_000, 4_000_007_200
SHOW = 'for file in "$JOBFEATURES"/* "$MACHINEFEATURES"/*; do [[ ! -f $file ]] || echo "${file##*/}=$(<"$file")"; done'
# The payload reads nothing until it has the signal.
SHOW_AT_SIGNAL = f"show() {{ {SHOW}; exit; }}; trap show TERM; kill $PPID; while :; do sleep 0.1; done"
SCONTROL = """
    while read -r question; do
        case $question in
            "show partition backfill") echo "PartitionName=backfill GraceTime=300 Hidden=NO" ;;
            "show node n1") echo "NodeName=n1 CPUAlloc=4 CPUEfctv=62 CPUTot=64" ;;
        esac
    done
"""
GLIDEIN = "-v std -name factory -entry Site -sign 1a -signentry 2b -descript a.cfg -descriptentry b.cfg"


@pytest.fixture
def command(tmp_path):
    def install(name, text):
        write(tmp_path / "bin" / name, f"#!/bin/bash\n{text}\n", 0o755)

    install("scontrol", SCONTROL)
    install("squeue", "exit 1")
    # A busy machine must not run out of the few seconds that Slurm gets to answer.
    install("timeout", 'exec "${@:2}"')
    return install


@pytest.fixture
def features(command, tmp_path):
    def seen_by(run, **variables):
        node = {"SLURM_JOB_PARTITION": "backfill", "SLURM_JOB_START_TIME": START, "SLURM_JOB_END_TIME": END}
        node |= {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", **variables}
        run.run(**{name: str(value) for name, value in node.items()})
        assert run.record.exit_code == 0
        return dict(line.split("=") for line in run.read().splitlines())

    return seen_by


def shutdown_times(found):
    return [int(found[key]) for key in ("shutdowntime_job", "shutdowntime") if key in found]


def test_the_files_describe_the_allocation(job, features):
    assert features(job(SHOW)) == {
        "job_id": "42", "allocated_cpu": "4", "max_rss_bytes": str(2000 * 2**20), "jobstart_secs": str(START),
        "wall_limit_secs": "7200", "shutdowntime_job": str(END), "grace_secs_job": "300",
        "total_cpu": "62", "shutdowntime": str(END), "grace_secs": "300",
    }  # fmt: skip


def test_what_slurm_does_not_say_is_not_made_up(job, features, command):
    command("scontrol", "exit 1")
    before = int(time.time()) - 1
    found = features(job(SHOW), SLURM_JOB_START_TIME="", SLURM_JOB_END_TIME="", SLURM_MEM_PER_NODE="")
    assert before <= int(found.pop("jobstart_secs")) <= time.time()
    assert int(found.pop("total_cpu")) >= len(os.sched_getaffinity(0))
    assert found == {"job_id": "42", "allocated_cpu": "4", "grace_secs_job": "0", "grace_secs": "0"}


@pytest.mark.parametrize(("qos", "grace"), [("grid_pilots", "4089"), ("normal", "300")])
def test_the_pilots_qos_has_its_own_grace_time(job, features, command, qos, grace):
    command("sacctmgr", "echo 01:08:09")
    assert features(job(SHOW), SLURM_JOB_QOS=qos)["grace_secs_job"] == grace


@pytest.mark.parametrize(
    ("stated", "scores"),
    [("12.5", ["50.00", "775.00"]), ("9", ["36.00", "558.00"]), ("08.019", ["32.04", "496.62"]), ("fast", [])],
)
def test_the_site_states_the_score_of_one_cpu(job, features, site_files, stated, scores):
    site_files.write(SITE_SCRIPT, f"echo BLAHP_HS06_PER_CPU={stated}")
    found = features(job(SHOW))
    assert [found[key] for key in ("hs06_job", "hs06") if key in found] == scores


@pytest.mark.parametrize(("minutes", "keys"), [(15, 1), (16, 2)])
def test_a_short_job_gets_no_time_that_would_abort_pandas_pilot(job, features, minutes, keys):
    found = features(job(SHOW), SLURM_JOB_END_TIME=START + 60 * minutes)
    assert (found["shutdowntime_job"], len(shutdown_times(found))) == (str(START + 60 * minutes), keys)


def test_a_glidein_gets_no_time_that_would_drain_it(job, features):
    found = features(job(SHOW, Arguments=GLIDEIN))
    assert (shutdown_times(found), found["wall_limit_secs"]) == ([], "7200")


@pytest.mark.parametrize("arguments", ["", GLIDEIN])
def test_the_payload_finds_slurms_new_end_when_the_signal_comes(job, features, command, arguments):
    command("squeue", f"sleep 0.5; echo {START + 400}")
    found = features(job(SHOW_AT_SIGNAL, Arguments=arguments))
    assert (shutdown_times(found), found["wall_limit_secs"]) == ([START + 400] * 2, "7200")


@pytest.mark.parametrize("squeue", ["exit 1", f"echo {END}"])
def test_without_a_new_end_the_grace_time_counts(job, features, command, squeue):
    command("squeue", squeue)
    before = int(time.time()) - 1
    for_job, for_machine = shutdown_times(features(job(SHOW_AT_SIGNAL)))
    assert before + 300 <= for_job == for_machine <= time.time() + 300


def test_the_time_is_never_put_off(job, features, command):
    command("squeue", f"echo {END + 1}")
    assert shutdown_times(features(job(SHOW_AT_SIGNAL))) == [END, END]


def test_a_reader_of_the_old_file_is_not_disturbed(job, features, command):
    command("squeue", f"echo {START + 400}")
    payload = """
        exec 3<"$JOBFEATURES/shutdowntime_job"
        trap 'echo "old=$(cat <&3)"; echo "new=$(<"$JOBFEATURES/shutdowntime_job")"; exit' TERM
        kill $PPID
        while :; do sleep 0.1; done
    """
    assert features(job(payload)) == {"old": str(END), "new": str(START + 400)}


def test_a_requeued_job_gets_fresh_values(job, features, command):
    command("squeue", f"echo {START + 400}")
    run = job(f"if [[ $SLURM_RESTART_COUNT ]]; then {SHOW}; else {SHOW_AT_SIGNAL}; fi")
    assert shutdown_times(features(run, BLAHP_HS06_PER_CPU=10)) == [START + 400] * 2
    found = features(run, SLURM_RESTART_COUNT=1, SLURM_JOB_START_TIME=END, SLURM_JOB_END_TIME=END + 600)
    assert (shutdown_times(found), found["jobstart_secs"], "hs06" in found) == ([END + 600], str(END), False)


@pytest.mark.parametrize(
    ("variable", "ours"), [("JOBFEATURES", "shutdowntime"), ("MACHINEFEATURES", "shutdowntime_job")]
)
def test_a_folder_of_the_sites_is_left_alone(job, features, command, tmp_path, variable, ours):
    command("squeue", f"echo {START + 400}")
    theirs = write(tmp_path / "site/own", "kept").parent
    found = features(job(SHOW_AT_SIGNAL), **{variable: theirs})
    assert (found["own"], found[ours], len(shutdown_times(found))) == ("kept", str(START + 400), 1)
    assert os.listdir(theirs) == ["own"]


def test_a_site_with_both_folders_costs_slurm_nothing(job, features, command, tmp_path):
    for name in "scontrol", "squeue":
        command(name, f"touch {tmp_path}/asked")
    theirs = write(tmp_path / "site/own", "kept").parent
    assert features(job(SHOW_AT_SIGNAL), JOBFEATURES=theirs, MACHINEFEATURES=theirs) == {"own": "kept"}
    assert not (tmp_path / "asked").exists()


def test_a_job_runs_though_the_folders_cannot_be_made(job, features, command):
    command("mkdir", '[[ $* != */features/* ]] && exec /bin/mkdir "$@"')
    assert features(job('echo "folders=$JOBFEATURES$MACHINEFEATURES"')) == {"folders": ""}
