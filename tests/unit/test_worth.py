"""The arithmetic of benchmarks/worth, and its workload."""

import pytest

from benchmarks.worth import real_log, report, validation, workload
from benchmarks.worth.figures import Figures, Run, figures
from benchmarks.worth.replay import COLUMNS, partition_text
from benchmarks.worth.variants import VARIANTS
from benchmarks.worth.workload import Owners
from blahp_py.errors import BadRequest


def run_of(*rows, listing="", diary=(), suspended=None):
    """With a window of 120 s, which stands for an hour, from 1000 on. A job's name is its id too."""
    accounting = [dict(zip(COLUMNS.split(","), [row.split()[0], *row.split()], strict=True)) for row in rows]
    notes = {"diary": "\n".join(diary), "suspended": suspended or {}}
    return Run.of({"window": [1000, 1120], "accounting": accounting, "listing": listing, **notes})


ALONE = run_of(
    "early hpc COMPLETED 128  990  990 1030",
    "a     hpc COMPLETED  64 1000 1004 1064",
    "b     hpc RUNNING    32 1090 1090 Unknown",
)
SHARED = run_of(
    "early hpc   COMPLETED 128  990  990 1030",
    "a     hpc   COMPLETED  64 1001 1004 1064",
    "b     hpc   RUNNING    32 1090 1105 Unknown",
    "p1    pilot COMPLETED  16  980  985 1060",
    "p2    pilot PREEMPTED   8  980 1090 1105",
    "p3    pilot RUNNING     8  980 1105 Unknown",
    "p4    pilot COMPLETED   8  980 1125 1140",
    "p5    pilot PENDING     0  980 Unknown Unknown",
    "wrap  hpc   CANCELLED   0 1130 None 1130",
    diary=["p1 finished 1060 75000", "p4 finished 1140 15000"],
)


def test_only_what_falls_in_the_window_counts():
    found = figures(SHARED, ALONE)
    assert (found.finished, found.saved, found.lost, found.put_off) == (8, 0, 1, 4)
    assert found.busy == (32 + 32 + 4 + 8 + 1 + 1) / 256


def test_each_job_is_compared_with_itself_and_can_also_start_sooner():
    assert figures(SHARED, ALONE).added_waits == [-1, 15]


def parts(run):
    return [(job.start, job.end, job.fate) for job in run.jobs]


def test_the_payload_says_whether_it_finished_and_not_slurm():
    rows = ["in_grace pilot PREEMPTED 8 990 1000 1010", "no_task pilot COMPLETED 8 990 1000 1001"]
    run = run_of(*rows, "late pilot TIMEOUT 8 990 1000 1060", diary=["in_grace finished 1010 9000"])
    assert [job.fate for job in run.jobs] == ["finished", "lost", "lost"]


def test_a_save_counts_up_to_the_signal_and_only_if_a_later_run_got_it_back():
    rows = [
        "p pilot PREEMPTED 8 990 1000 1012",
        "p pilot PREEMPTED 8 990 1020 1032",
        "p pilot COMPLETED 8 990 1040 1050",
    ]
    diary = ["p saved 1010 9000", "p restored 1020 9000", "p saved 1030 18000", "p restored 1040 9000"]
    run = run_of(*rows, diary=[*diary, "p finished 1050 19000"])
    assert parts(run) == [(0, 10, "saved"), (10, 12, "lost"), (20, 32, "lost"), (40, 50, "finished")]
    assert figures(run, run_of()).kept == pytest.approx(20 / 34)


def test_a_suspended_pilot_holds_no_cores():
    suspended = {"p": [1003, 1004, 1007]}
    run = run_of("p pilot COMPLETED 8 990 1000 1010", diary=["p finished 1010 7000"], suspended=suspended)
    assert parts(run) == [(0, 3, "finished"), (5, 7, "finished"), (8, 10, "finished")]


def write_log(path, jobs):
    lines = [f"{n} {start} 0 {seconds} {cores} {'-1 ' * 13}" for n, (start, seconds, cores) in enumerate(jobs)]
    path.write_text("\n".join(["; MaxProcs: 64", *lines]))
    return path


def test_a_log_gives_the_stretch_of_its_usual_load_at_the_replays_scale(tmp_path):
    """Each hour has 20 jobs of one size, and the middle size is nearest to the mean."""
    jobs = [(3600 * hour + 150 + 120 * n, 90, cores) for hour, cores in enumerate([1, 16, 32]) for n in range(20)]
    log = write_log(tmp_path / "log.swf", [*jobs, (0, 11000, 2)])
    owners = real_log.owners(log, 1, 115)
    assert [(job.arrival, job.cores, job.seconds) for job in owners.jobs[:3]] == [(0, 8, 120), (5, 64, 3), (9, 64, 3)]
    assert (len(owners.jobs), "`log.swf` from 1970-01-01 01:00" in owners.source) == (21, True)
    assert Owners.of(owners.as_json()) == owners != real_log.owners(log, 2, 115)
    with pytest.raises(BadRequest, match="has 3 stretches"):
        real_log.owners(log, 4, 115)


def test_the_timeline_adds_up_to_the_core_seconds():
    cores = SHARED.timeline(SHARED.jobs)
    assert (cores[0], cores[4], cores[30], cores[119]) == (144, 208, 80, 40)
    assert sum(cores) == SHARED.core_seconds(SHARED.jobs)


def test_a_percentile_is_the_wait_of_a_real_job():
    found = Figures(0, [9, 1, 8, 2, 7, 3, 6, 4, 5, 100], 0, 0, 0, 0)
    assert [found.wait_within(percent) for percent in (50, 90, 91, 100)] == [5, 9, 100, 100]
    assert found.mean_wait == 14.5


def test_the_table():
    lines = report.table({"with": figures(SHARED, ALONE)}, ALONE).splitlines()
    assert lines[2] == "| with | 30.5% | 89% | -1 | 7.0 | 15 | 15 | 8 | 0 | 1 | 4 |"
    assert "2 jobs" in lines[-1]
    assert "72 core-hours" in lines[-1]


@pytest.mark.parametrize("seed", range(3))
def test_every_seed_brings_its_own_jobs_and_the_same_load(seed):
    jobs = workload.workload(seed, 100)
    assert jobs == workload.workload(seed, 100) != workload.workload(seed + 1, 100)
    asked = sum(job.cores * job.seconds for job in jobs if job.arrival)
    assert asked / (workload.CORES * (100 + workload.WARM_UP)) == pytest.approx(workload.LOAD, abs=0.005)


def test_the_variants_still_fit_the_shipped_files():
    texts = {name: partition_text(variant) for name, variant in VARIANTS.items()}
    assert "GraceTime=10\n" in texts["shipped"]
    assert "PreemptExemptTime=0:10\n" in texts["exempt"]
    assert all(texts[name] != texts["shipped"] for name, variant in VARIANTS.items() if variant.edits)


def test_the_forecast_is_held_against_the_pilots_that_ended_in_the_window():
    """From 995 to 1120, the owners use 128 * 35 + 64 * 60 + 32 * 30 of 256 * 125 core-seconds."""
    shares = validation.measured(SHARED, ALONE)
    assert shares == pytest.approx(((4480 + 3840 + 480 + 1040 + 120 + 120) / 32000, 1040 / 22720, 1040 / 1160))


def test_the_forecast_of_a_replay_sees_only_the_listing():
    """One node falls idle for 10 s, which is a second too short for the shortest payload, and is then taken back."""
    rows = ["1|995|1120|224|n[1-7]", "2|995|1050|32|n8", "3|1060|1120|32|n8"]
    shares = validation.predicted(run_of(listing="\n".join(["JobID|Start|End|NCPUS|NodeList", *rows])))
    assert shares == pytest.approx((1 - 32 / 32000, 0, 0))
    assert validation.largest_miss(shares, validation.Shares(1, 0.2, 0.1)) == 0.2
