"""What sites and workflow planners rely on under blahpd, and the faults of their disks and homes."""

import os
from pathlib import Path

import pytest
from classad2 import ExprTree

from tests.support import ads, faults, site, slurm
from tests.support.gridmanager import HELD, Gahp

BESIDE_BLAHPDS_SCRIPTS = Path("/usr/libexec/blahp/slurm_local_submit_attributes.sh")
PLANNERS_SCRIPT = """
[ -z "$PROJECT" ] || echo "#SBATCH --account $PROJECT"
[ -z "$MORE" ] || echo "#SBATCH $(echo "$MORE" | tr -d '"')"
echo 'cd /srv/scratch'
"""


@pytest.mark.both_suites
def test_a_planners_job_gets_what_it_gets_from_blahpd():
    BESIDE_BLAHPDS_SCRIPTS.unlink()
    site.write(BESIDE_BLAHPDS_SCRIPTS, PLANNERS_SCRIPT)
    site.write("/home/pilot/.blah/user.config", "export SBATCH_TIMELIMIT=7\nblah_run_in_workdir=no", "pilot")
    site.make_folder("/srv/scratch").chmod(0o1777)
    requirements = ExprTree("""PROJECT == "abc" && MORE == "'--nice=5 --comment=planned'" """)
    for program in [site.STOCK_GAHP], []:
        with Gahp(*program, PROJECT="/projects/login") as gahp:
            ad = ads.job_ad('echo "$SLURM_SUBMIT_DIR ${PWD%/*}"', Queue="'backfill'", CERequirements=requirements)
            job = gahp.submit(ad)
            slurm.await_state(job, "COMPLETED")
        given = [slurm.field(job, name) for name in ("Partition", "Account", "Nice", "Comment", "TimeLimit")]
        assert given == ["backfill", "abc", "5", "planned", "7:00"], program
        assert ads.output(ad).split() == [ad["Iwd"], "/srv/scratch"], program


def test_closed_folders(gahp):
    for name in ".config", ".blah":
        site.make_folder(f"/home/pilot/{name}").chmod(0o700)
    assert gahp.run(ads.job_ad())["ExitCode"] == 0

    site.make_folder("/srv/theirs", "pilot2").chmod(0o700)
    for iwd in "/srv/theirs", "/srv/theirs/job":
        reason = gahp.refusal(ads.submit_ad(Iwd=iwd))
        assert f"{iwd}: Permission denied. Check that the job's Iwd may be written by the user pilot" in reason
    assert faults.ledger_rows("SELECT tag FROM attempts WHERE workdir LIKE '/srv/%' AND closed_at IS NULL") == []


def test_output_that_a_full_disk_cut_short_is_no_success(gahp):
    faults.small_disk("/home/pilot/small")
    big_input = site.write("/home/pilot/input", "x" * 200_000, "pilot")
    fill = "head -c 20M /dev/zero"
    for ad in (
        ads.job_ad(f"{fill}; exit 0", folder="small/with-input", TransferInput=str(big_input)),
        ads.job_ad(f"{fill} >scrap; echo lost; exit 0", folder="small/with-scrap", TransferOutput=""),
        ads.job_ad(f"{fill} >&2; exit 0", Err="/home/pilot/small/err"),
    ):
        status = gahp.run(ad)
        assert (status["JobStatus"], "No space left" in status["HoldReason"]) == (HELD, True), status
        site.sh("find /home/pilot/small -type f -size +100k -delete")
    ad = ads.job_ad("echo whole", folder="small/with-room")
    assert (gahp.run(ad)["ExitCode"], ads.output(ad)) == (0, "whole\n")
    assert not [name for name in os.listdir(ad["Iwd"]) if name.startswith(".blahp-room")]


def test_a_released_job_has_its_files_to_itself(gahp):
    first_run = "trap 'sleep 3; echo late | tee made; exit' TERM; seq 1000; while :; do sleep 1 & wait; done"
    ad = ads.job_ad(f"if mkdir ~/ran; then {first_run}; else echo second | tee made; fi")
    held = gahp.submit(ad)
    site.wait(lambda: "1000" in ads.output(ad), "the first run")
    gahp.cancel(held)
    assert gahp.run(ad)["ExitCode"] == 0
    slurm.await_state(held, "CANCELLED")
    assert (ads.output(ad), ads.output(ad, "made")) == ("second\n", "second\n")


@pytest.mark.suites("bookworm", "trixie", "forky")
@pytest.mark.site
def test_a_whole_nodes_memory_a_reserved_disk_and_the_deadline(gahp):
    slurm.CONFIG.write_text(slurm.CONFIG.read_text().replace("RealMemory=32000", "RealMemory=30720 TmpDisk=10"))
    limited = {"per_cpu": "MaxMemPerCPU=2000", "per_node": "MaxMemPerNode=12000", "ample": "MaxMemPerCPU=9000"}
    with slurm.CONFIG.open("a") as config:
        config.writelines(f"PartitionName={name} Nodes=ALL {limit}\n" for name, limit in limited.items())
    site.start("slurm")
    ad = ads.job_ad("echo $BLAHP_MEMORY_MB $((BLAHP_DEADLINE - $(date +%s)))", WholeNodes=True, RequestMemory=None,
                    BatchRuntime=3600)  # fmt: skip
    assert gahp.run(ad)["MemoryProvisioned"] == 30720
    memory, seconds_left = map(int, ads.output(ad).split())
    assert (memory, 0 < seconds_left <= 3600) == (30720, True)

    jobs = [gahp.submit(ads.job_ad(Queue=name, WholeNodes=True, RequestMemory=None)) for name in limited]
    assert [gahp.final_status(job)["MemoryProvisioned"] for job in jobs] == [16000, 12000, 30720]

    faults.configure("reserve_disk = true")
    assert slurm.field(gahp.submit(ads.submit_ad(Queue="parked", RequestDisk=5 * 1024)), "MinTmpDisk") == "5M"
    assert "disk specification" in gahp.refusal(ads.submit_ad(RequestDisk=1 << 30))
