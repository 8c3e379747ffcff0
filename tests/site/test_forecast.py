"""`blahp-py forecast` on what the real sacct prints."""

import json

import pytest

from tests.support import site, slurm

COLUMNS = "JobID,JobName,State,AllocCPUS,Start,End,Elapsed,NodeList"
SAVED = [
    f"sacct -a -P -o {COLUMNS}",
    f"sacct -a -o {COLUMNS}",
    "sacct -a -X -p -o NodeList,Elapsed,AllocTRES,Start,JobIDRaw",
    "SLURM_TIME_FORMAT='%d.%m.%Y %T' sacct -a -P --delimiter=, -o JobID,NCPUS,Start,End,NodeList",
]


def forecast(*words, **options):
    return json.loads(site.run("blahp-py", "forecast", "--json", *words, user="pilot", **options).stdout)


@pytest.mark.both_suites
@pytest.mark.site("slurm", "dbd")
def test_sacct_and_its_saved_listings_give_the_idle_time_that_slurm_accounts_for():
    wide = slurm.sbatch("srun sleep 3", "--nodes=2", "--ntasks-per-node=8", "--job-name=größe|2")
    narrow = slurm.sbatch("sleep 2", "--cpus-per-task=3", f"--dependency=afterany:{wide}", user="pilot2")
    slurm.sbatch("true", "--partition=parked")
    site.run("scancel", slurm.sbatch("true", "--partition=parked"))
    ended = [slurm.accounting(job, "CPUTimeRAW") for job in (wide, narrow)]
    times = site.sh(f"sacct -aXnP -j {wide},{narrow} -o Start,End --delimiter=' '", env={"SLURM_TIME_FORMAT": "%s"})
    seconds = max(map(int, times.split())) - min(map(int, times.split()))
    idle_hours = round((32 * seconds - sum(int(job["CPUTimeRAW"]) for job in ended)) / 3600, 4)

    live = forecast(env={"SACCT_FORMAT": "JobID", "SLURM_TIME_FORMAT": "relative"})
    assert [live[key] for key in ("jobs", "cores", "nodes", "idle_core_hours")] == [2, 32, 4, idle_hours]
    for command in SAVED:
        saved = forecast("-", "--cores=32", input=site.sh(command))
        assert (saved["jobs"], saved["idle_core_hours"], bool(saved["nodes"])) == (2, idle_hours, True), command

    def refusal(command):
        return site.run("blahp-py", "forecast", "-", input=site.sh(command), check=False).stderr

    assert "needs AllocCPUS, and two of Start, End and Elapsed" in refusal("sacct -a")
    assert "is truncated" in refusal("sacct -a -o JobID,AllocTRES,Start,End")
