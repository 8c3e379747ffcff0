"""One queue name over two real clusters."""

import json
import signal
from collections import Counter

import pytest

from tests.support import ads, condor, faults, site, slurm
from tests.support.gridmanager import IDLE, Gahp, ad_text

STANDBY_OF_ALL = [
    {"policy": "gateway", "subject": ""},
    {"policy": "pool", "subject": "backfill"},
    {"policy": "pool", "subject": "absent@beta"},
]


def define_pool(*lines):
    faults.configure("[pools.grid]", *lines, name="60-pools")


def pools(*words):
    return json.loads(site.run("blahp-py", "pools", *words, "--json").stdout)


def decisions():
    return [(row["target"], row["action"]) for row in reversed(pools("history"))]


def submit(gahp, count):
    requests = [("BLAH_JOB_SUBMIT", ad_text(ads.submit_ad(Queue="grid"))) for _ in range(count)]
    results = [result for _, result in gahp.stream(requests)]
    assert all(code == "0" for code, _, _ in results), results
    return [job for _, _, job in results]


def clusters(jobs):
    return Counter(job.partition("@")[2] for job in jobs)


@pytest.mark.site("slurm", "beta")
def test_jobs_spread_by_weight_then_overflow_and_follow_standby():
    define_pool('targets = { parked = 3, "parked@beta" = 1 }', 'overflow = "hpc@beta"', "max_pending = 100")
    with Gahp() as gahp:
        first = submit(gahp, 24)
        assert 4 <= clusters(first)["beta"] <= 8
        assert {slurm.field(job, "Partition") for job in first if "@" in job} == {"parked"}

        assert site.run("blahp-py", "pools", "standby", "parked", user="pilot", check=False).returncode == 2
        site.run("blahp-py", "pools", "standby", "PARKED", "--reason", "new disks")
        assert clusters(submit(gahp, 4)) == {"beta": 4}
        assert gahp.status(next(job for job in first if "@" not in job))["JobStatus"] == IDLE
    listed = {row["target"]: (row["state"], row["idle"], row["reason"]) for row in pools()}
    assert listed["parked"] == ("standby", clusters(first)[""], "new disks")
    assert listed["parked@beta"] == ("in_service", clusters(first)["beta"] + 4, "")

    site.run("blahp-py", "pools", "in-service", "parked")
    define_pool('targets = { parked = 3, "parked@beta" = 1 }', 'overflow = "hpc@beta"', "max_pending = 4")
    with Gahp() as gahp:
        site.wait(lambda: slurm.field(submit(gahp, 1)[0], "Partition") == "hpc", "the overflow to be used")
        ended = gahp.run(ads.job_ad("exit 3", Queue="grid"))
        assert (ended["ExitCode"], ended["WorkerNode"][0]) == (3, "m")

        said = gahp.refusal(ads.submit_ad(Queue="grid", GPUNumber=9))
        assert all(f"{target}: sbatch" in said for target in ("parked", "parked@beta", "hpc@beta")), said
        for target in "parked", "parked@beta", "hpc@beta":
            done = site.run("blahp-py", "pools", "standby", target)
        assert "no target in service" in done.stderr
        assert "Every target of the pool grid is on standby" in gahp.refusal(ads.submit_ad(Queue="grid"))
    expected = {("parked", "in_service"), ("parked", "full"), ("parked@beta", "full"), ("hpc@beta", "overflow")}
    assert expected <= set(decisions())


@pytest.mark.site("slurm", "beta")
def test_the_doctor_checks_each_target_and_the_orders():
    define_pool('targets = ["backfill", "absent@beta"]')
    condor.configure("BACKFILL_PARTITION = grid")
    orders = [{"version": 1, "at": 1, "action": "standby", "reason": ""} | each for each in STANDBY_OF_ALL]
    site.write("/etc/blahp-py/orders.jsonl", "\n".join(map(json.dumps, orders)), mode=0o666)
    checks = json.loads(site.run("blahp-py", "doctor", "--json", check=False).stdout)["checks"]
    found = {each["check"]: " ".join(f"{one['problem']} {one['place']}" for one in each["findings"]) for each in checks}
    assert [found[name] for name in ("routes", "templates", "tiers backfill")] == ["", "", ""]
    assert "no partition absent. /etc/blahp-py/config.d/60-pools.toml" in found["partition absent@beta"]
    assert all(words in found["orders"] for words in ("not to write it", "gateway is on standby", "Every target"))


@pytest.mark.site("slurm", "beta")
def test_a_lost_answer_never_runs_on_two_clusters():
    define_pool('targets = "hpc@beta"', 'overflow = "hpc"')
    site.sh("echo MessageTimeout=3 >>/etc/slurm/slurm.conf")
    ad = ads.job_ad('echo "$SLURM_CLUSTER_NAME" >>/home/pilot/ran', Queue="grid")
    # The controller freezes with the request on its way, and takes the job when it thaws.
    freeze = "[[ -e /tmp/frozen ]] || { touch /tmp/freeze; until [[ -e /tmp/frozen ]]; do sleep 0.1; done; }"
    faults.wrap_command("sbatch", f'{freeze}; exec /usr/bin/sbatch "$@"')
    with Gahp() as gahp:
        gahp.send("BLAH_JOB_SUBMIT", ad_text(ad))
        site.wait(lambda: site.sh("ls /tmp/freeze", check=False), "the first sbatch")
        site.send_signal("slurmctld-beta", signal.SIGSTOP)
        site.write("/tmp/frozen", "")
        [(_, code, message, job)] = gahp.results()
        assert (code, "@" in job) == ("0", False), message
        assert clusters(submit(gahp, 3)) == {"": 3}

        site.send_signal("slurmctld-beta", signal.SIGCONT)
        slurm.await_state("1@beta", "FAILED", "CANCELLED")
        assert gahp.final_status(job)["ExitCode"] == 0
    assert ads.output(ad, "/home/pilot/ran") == "alpha\n"
    assert decisions() == [("hpc@beta", "unreachable"), ("hpc", "overflow")]


@pytest.mark.site("slurm", "beta")
def test_a_job_is_found_on_its_cluster_with_the_ledger_lost_and_the_local_controller_down():
    define_pool('targets = ["parked", "parked@beta"]')
    site.sh("echo MessageTimeout=2 >>/etc/slurm/slurm.conf")
    site.stop("slurmctld")
    gahp, ad = Gahp(), ads.job_ad(Queue="grid")
    assert gahp.call("BLAH_PING", "slurm")[0] == "0"
    job = gahp.submit(ad)
    gahp.crash()
    faults.delete_ledger()
    with Gahp() as gahp:
        assert (gahp.submit(ad), job.endswith("/1@beta")) == (job, True)
