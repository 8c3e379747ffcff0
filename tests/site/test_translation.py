"""A submit ad's attributes, as real Slurm takes them."""

import pytest

from tests.support import ads, site, slurm
from tests.support.translation import v2

pytestmark = [pytest.mark.both_suites, pytest.mark.site("slurm", shared=True)]

LAYOUT = ("NumNodes", "NumTasks", "NumCPUs", "cpus-per-task")


def fields(job, *names):
    """Several of squeue's columns in one request."""
    columns = ",".join(f"{name}:\t" for name in names)
    return site.run("squeue", "-ah", "-t", "all", "-j", slurm.job_id(job), "-O", columns).stdout.split("\t")[:-1]


def parked(gahp, **attributes):
    return gahp.submit(ads.submit_ad(**{"Queue": "parked", **attributes}))


def test_queue_time_account_and_memory(gahp):
    job = parked(gahp, BatchRuntime=3601, BatchRuntimeMin=59, BatchProject="cms", RequestMemory=2500)
    assert fields(job, "Partition", "TimeLimit", "Account", "MinMemory", "Requeue") == [
        "parked", "1:01:00", "cms", "2500M", "0",
    ]  # fmt: skip
    assert "TimeMin=00:01:00" in site.sh(f"scontrol show job {slurm.job_id(job)}")
    # Zero would be all of a node's memory. The site's default is 100 MiB a CPU.
    assert fields(parked(gahp, RequestMemory=0), "MinMemory") == ["100M"]


def test_cores_never_multiply(gahp):
    cases = [
        ({"NodeNumber": 4}, (1, 1, 4, 4)),
        ({"NodeNumber": 4, "SMPGranularity": 4}, (1, 1, 4, 4)),
        ({"NodeNumber": 8, "SMPGranularity": 4}, (2, 8, 8, 1)),
        ({"NodeNumber": 6, "HostNumber": 3}, (3, 6, 6, 1)),
        ({"NodeNumber": 4, "SMPGranularity": 4, "BatchExtraSubmitArgs": "-n 4"}, (1, 4, 4, 1)),
        ({"NodeNumber": 4, "SMPGranularity": 4, "BatchExtraSubmitArgs": "--cpus-per-task=4"}, (1, 1, 4, 4)),
        ({"NodeNumber": 4, "BatchExtraSubmitArgs": "--nodes=2"}, (2, 4, 4, 1)),
    ]
    for attributes, expected in cases:
        found = fields(parked(gahp, **attributes), *LAYOUT)
        assert tuple(int(each.partition("-")[0]) for each in found) == expected, attributes


def test_whole_nodes(gahp):
    ad = ads.job_ad("echo $SLURM_JOB_NUM_NODES $BLAHP_CORES", WholeNodes=True, HostNumber=2)
    assert gahp.run(ad)["ExitCode"] == 0
    assert ads.output(ad) == "2 8\n"


def test_odd_text_in_a_directive_stays_text(gahp):
    owner = """a "b" \\ c\\" 'd' # --partition=hpc $(id) é\\"""
    job = parked(gahp, JobOwner=owner, BatchProject='x" --hold "y', Arguments=v2(["\n#SBATCH --hold\n#PBS -q hpc\n"]))
    partition, account, comment, reason = fields(job, "Partition", "Account", "Comment", "Reason")
    assert (partition, account, comment.partition(" owner=")[2]) == ("parked", 'x" --hold "y', owner)
    assert reason != "JobHeldUser"
    assert "invalid partition" in gahp.refusal(ads.submit_ad(Queue="parked#,hpc")).lower()


def test_a_payload_gets_its_text_and_files_and_its_end_is_told(gahp):
    arguments = ["", "a  b", "it's", "$HOME\n*", "é\\"]
    ad = ads.job_ad(
        'printf "%s|" "$@" "$ODD" "$NODE_COUNT" "$BLAHP_CORES" "$BLAHP_MEMORY_MB"; cat - "a b" data/c; '
        "echo 1 >kept; echo 2 >renamed; exit 139",
        folder="odd %j 'folder' #1", files={"a b": "A", "data/c": "C", "in": "I"}, In="in", Out="out %j\\",
        Arguments=v2(arguments), Environment=v2(["ODD=`id` '\"x"]), NodeNumber=2, TransferInput="a b,data",
        TransferOutputRemaps="renamed=data/new name",
    )  # fmt: skip
    status = gahp.run(ad)
    assert (status["ExitCode"], status["ExitBySignal"]) == (139, False)
    assert ads.output(ad) == "|".join([*arguments, "`id` '\"x", "2", "2", "100", "IAC"])
    assert (ads.output(ad, "kept"), ads.output(ad, "data/new name")) == ("1\n", "2\n")
    assert gahp.run(ads.job_ad("kill -SEGV $$"))["ExitSignal"] == 11
