"""docs/setup.md on a site that has nothing of ours, and `translate` against what that site then really submits."""

import json
import re
from pathlib import Path

import pytest

from tests.support import condor, setup_page, site, slurm


def translate(*arguments, user="pilot", **options):
    return site.run("blahp-py", "translate", *arguments, user=user, **options)


@pytest.mark.both_suites
@pytest.mark.site(timeout=600, stock_timers=True)
def test_the_page_leads_to_a_checked_schedd_whose_scripts_translate_predicts():
    setup_page.take_away_our_files()
    condor.configure("BACKFILL_SITE_SCRIPT_ATTRIBUTES = Unset, Tens")
    site.start("condor")
    assert re.search("^ok +schedd$", site.run("blahp-py", "doctor", check=False).stdout, re.MULTILINE)
    setup_page.follow()

    site.sh("blahp-py init /root/again && diff /root/{kit,again}/condor")

    site.write("/etc/blahp/slurm_local_submit_attributes.sh", 'echo "#SBATCH --nice=$Tens$blah_opt_mpinodes"\n')
    job = condor.submit(
        "sleep 600",
        """arguments = "'a b' ""c"" d\\e ñ" """,
        'environment = "A=1 B=$HOME"',
        "transfer_input_files = data",
        "request_cpus = 2",
        "request_memory = 2GB",
        '+JobFlavour = "lunchbreak"',
        '+BatchExtraSubmitArgs = "-p hpc"',
        "+minWalTime = 5",
        "+Tens = 4",
        files={"data": ""},
        spool=False,
    )
    copy = condor.routed_id(job)
    real = slurm.script(condor.gahp_id(copy))
    assert "#SBATCH --nice=42" in real
    key, nonce = re.search(r"_bp1_(\w{16})_(\w{6})", real).groups()
    assert translate("-", input=site.sh(f"condor_q -long {copy}")).stdout == real.replace(nonce, "000000")

    # A job that is routed offline cannot know its copy's id and time, which the key is made of.
    def masked(script):
        script = re.sub(r"(?<=[_-])[0-9a-f]{16}\b|(?<=_bp1_)[0-9a-f]{16}", key, script.replace(nonce, "000000"))
        return re.sub(r"home_bl_\S+|(_bp1|condor=|ce=|attempt |RUN_ID=)[0-9.]+", "", script)

    assert masked(translate("--route", "-", input=site.sh(f"condor_q -long {job}")).stdout) == masked(real)
    [described] = json.loads(translate("--submit", "--route", "--json", "--explain", "job.sub", cwd=job.folder).stdout)[
        "jobs"
    ]
    assert masked(described["script"]) == masked(real)
    assert described["depends_on"]["time"] == ["JobFlavour"]
    assert described["no_effect"].keys() == {"BatchExtraSubmitArgs", "minWalTime"}


@pytest.mark.site
def test_translate_and_init_need_no_daemon():
    site.sh("rm /etc/condor/config.d/8?-backfill-*")
    saved = '\ufeffExecutable = /bin/true\r\nREQUEST_MEMORY = 2GB\r\n+jobflavour = "{}"\r\nQueue 2\r\n'
    shipped = translate("--submit", "--route", "--json", "-", input=saved.format("nextweek"))
    assert "no routes here" in shipped.stderr
    options = [job["options"] for job in json.loads(shipped.stdout)["jobs"]]
    assert [(each["mem"], each["time"]) for each in options] == [("2048M", "10080")] * 2

    site.write("/etc/blahp-py/config.d/slurm.toml", 'slurm_binpath = "/nowhere"')
    done = site.run("blahp-py", "init", "/tmp/kit", "--no-preemption", "--partition=gaps", "--staging-dir=/shared")
    assert "Slurm did not answer" in done.stderr
    assert (
        "PartitionName=gaps Nodes=ALL Default=NO PriorityJobFactor=0"
        in Path("/tmp/kit/slurm/backfill.conf").read_text()
    )
    assert Path("/tmp/kit/blahp-py/50-site.toml").read_text() == 'staging_dir = "/shared"\n'
    rules = ["--submit", "--route", "--condor-config=/tmp/kit/condor"]
    assert "--partition=gaps" in translate(*rules, "/tmp/kit/examples/gap.sub").stdout
    refused = translate(*rules, "-", input=saved.format("nextweek"), check=False)
    assert refused.returncode == 2
    assert "unknown JobFlavour 'nextweek'; choose one of: espresso, lunchbreak." in refused.stderr
