"""The files that a blahpd site already has, and our own, at their real paths."""

from pathlib import Path

import pytest

from tests.support import ads, site, slurm
from tests.support.gridmanager import IDLE, Gahp, ad_text

SITE_SCRIPT = "/etc/blahp/slurm_local_submit_attributes.sh"
REQUIREMENTS = [
    'CondorCE == 1 && Name == "two words" && Walltime == 7200',
    "A < 5 && A >= 2 && 7 > B && 3 <= B && other.C == -4 && (D is 1 || E =?= 2)",
    'member("x", A) && Member("y z", other.A) && member(3, B) && member(true, C) && member(1.5, D)',
    'A == 1.5 && B == true && C != 1 && D > "x" && E == undefined && Name == B && Walltime + 1 == 2',
    r'A == "tab\t quote\" slash\\ é $HOME `id`" && B == "C == 1 && D == 2"',
    "ifThenElse(A == 1, B == 2, !(C == 3)) ? D == 4 : E == 5",
    '"A == 1 && Name == \\"in a string\\""',
]
NAMES = "CondorCE Name Walltime A A_Min A_Max B B_Min B_Max C D D_Min E VirtualOrganisation Extra blah_opt_mpinodes"


def add_to_blah_config(*lines):
    with open("/etc/blah.config", "a") as file:
        print(*lines, sep="\n", file=file)


def test_the_site_script_sees_what_it_sees_under_blahpd(gahp):
    seen = site.write("/home/pilot/seen", "", "pilot")
    site.write(SITE_SCRIPT, f"declare -p {NAMES} >{seen} 2>/dev/null; true")
    add_to_blah_config("blah_pass_all_submit_attributes=yes")
    with Gahp(site.STOCK_GAHP) as stock:
        for requirements in REQUIREMENTS:
            given = []
            for each in stock, gahp:
                seen.write_text("")
                ad = ad_text(ads.submit_ad(Queue="parked", NodeNumber=2, VirtualOrganisation="cms", Extra="a b"))
                assert each.call("BLAH_JOB_SUBMIT", f"[CERequirements = {requirements}; {ad[1:]}")[0] == "0"
                given.append(seen.read_text())
            assert "cms" in given[0]
            assert given[1] == given[0], requirements


def test_the_site_script_and_blah_config_shape_a_job(gahp):
    for command in "sbatch", "squeue", "sacct", "scancel", "scontrol":
        site.write(f"/opt/slurm/{command}", f'#!/bin/sh\nFROM=binpath exec /usr/bin/{command} "$@"', mode=0o755)
    saved, scratch = (site.make_folder(f"/home/pilot/{name}", "pilot") for name in ("saved", "scratch"))
    site.write("/etc/job.conf", "export CONF=after-$MINE")
    add_to_blah_config(
        "slurm_binpath=/opt/slurm", f"blah_debug_save_submit_info={saved}", "blah_job_env_confs=/etc/job.conf",
        "blah_run_in_workdir=no", f"blah_wn_temporary_home_dir={scratch}", "blah_merge_paths=no",
        "blah_job_wrapper='/usr/bin/env WRAPPED=yes'", "blah_pass_all_submit_attributes=yes",
    )  # fmt: skip
    site.write(
        SITE_SCRIPT,
        'echo "#SBATCH --ntasks=$blah_opt_mpinodes"\r\necho "#SBATCH --job-name=site --mem-per-cpu=50"\r\n'
        'echo "export SITE=$Flavour"\r\n',
    )
    payload = "echo $FROM $CONF $WRAPPED $SITE $PATH ${PWD%/*} $BLAHP_CORES $BLAHP_MEMORY_MB"
    ad = ads.job_ad(payload, NodeNumber=3, SMPGranularity=3, Environment="MINE=job PATH=/mine", Flavour="mild")
    job = gahp.submit(ad)
    assert gahp.final_status(job)["ExitCode"] == 0
    assert ads.output(ad).split() == ["binpath", "after-job", "yes", "mild", "/mine", str(scratch), "3", "150"]
    assert [path.read_text() for path in saved.glob("*/submit.script")] == [slurm.script(job)]
    assert slurm.field(job, "Name") != "site"

    user_config = "blah_run_in_workdir=yes\nblah_shared_directories=/"
    site.write("/home/pilot/.blah/user.config", user_config, "pilot")
    site.write("/home/pilot/.blah/slurm_local_submit_attributes.sh", "echo export SITE=user", "pilot")
    ad = ads.job_ad("echo $PWD $SITE")
    assert gahp.run(ad)["ExitCode"] == 0
    assert ads.output(ad).split() == [ad["Iwd"], "user"]

    site.make_folder("/srv/staging").chmod(0o1777)
    site.write("/etc/blahp-py/config.d/10-site.toml", 'staging_dir = "/srv/staging"')
    site.write("/home/pilot/.blah/user.config", "blah_shared_directories=/home/pilot/shared", "pilot")
    shared = site.write("/home/pilot/shared/big", "big ", "pilot")
    ad = ads.job_ad("cat big small >result", files={"small": "small"}, TransferInput=f"{shared},small")
    job = gahp.submit(ad)
    assert gahp.final_status(job)["ExitCode"] == 0
    assert ads.output(ad, "result") == "big small"
    assert (str(shared) in slurm.script(job), ad["Iwd"] in slurm.script(job)) == (True, False)


def test_a_broken_file_fails_submissions_while_status_and_cancel_go_on(gahp):
    broken = {
        "/etc/blahp-py/config.d/10-site.toml": ("on_premption = 'hold'", "unknown setting on_premption"),
        "/etc/blahp-py/templates/job.sh.j2": ("{% block %}", "line 1"),
        "/home/pilot/.blah/user.config": ("if then", "syntax error"),
        "/home/pilot/.blah/slurm_local_submit_attributes.sh": ("echo no such VO >&2; exit 3", "no such VO"),
    }
    for path, (content, cause) in broken.items():
        job = gahp.submit(ads.submit_ad(Queue="parked"))
        site.write(path, content)
        message = gahp.refusal(ads.submit_ad(Queue="parked"))
        assert path in message
        assert cause in message
        with Gahp() as started_meanwhile:
            assert started_meanwhile.status(job)["JobStatus"] == IDLE
            started_meanwhile.cancel(job)
        slurm.await_state(job, "CANCELLED")
        Path(path).unlink()
    assert len(slurm.jobs()) == len(broken)


@pytest.mark.both_suites
@pytest.mark.site
def test_gpus(gahp):
    # Slurm ignores a GPU that has no device file. With no cgroups it never opens them.
    site.write("/etc/slurm/gres.conf", "NodeName=n1 Name=gpu Type=a100 File=/dev/null,/dev/zero\n")
    nodes = slurm.CONFIG.read_text()
    [line] = (line for line in nodes.splitlines() if line.startswith("NodeName=n[1-4]"))
    first = line.replace("n[1-4]", "n1").replace("[17001-17004]", "17001") + " Gres=gpu:a100:2"
    rest = line.replace("n[1-4]", "n[2-4]").replace("17001", "17002")
    slurm.CONFIG.write_text(nodes.replace(line, f"GresTypes=gpu\n{first}\n{rest}"))
    site.start("slurm")
    for attributes, expected in [
        ({"GPUNumber": 2}, "gpu:2"),
        ({"GPUModel": "a100"}, "gpu:a100:1"),
        ({"GPUNumber": 2, "GPUModel": "a100", "NodeNumber": 4, "BatchExtraSubmitArgs": "--cpus-per-gpu=2"}, "a100:2"),
    ]:
        assert slurm.field(gahp.submit(ads.submit_ad(Queue="parked", **attributes)), "tres-per-node").endswith(expected)
    assert "Slurm refused" in gahp.refusal(ads.submit_ad(GPUModel="h100"))
