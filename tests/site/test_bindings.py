"""The system's HTCondor bindings, which a host in FIPS mode must use."""

from pathlib import Path

import pytest

from tests.support import ads, site
from tests.support.gridmanager import Gahp

FIPS = {"OPENSSL_FORCE_FIPS_MODE": "1"}
CHECKOUT = Path(__file__).parents[2]
READ_ADS = [f"tests/unit/test_{name}.py" for name in ("submit_ad", "gahp_process", "translate_command")]


@pytest.mark.both_suites
def test_both_commands_work_in_fips_mode_or_say_what_they_lack():
    with Gahp(**FIPS) as gahp:
        assert "not a valid ClassAd" in gahp.call("BLAH_JOB_SUBMIT", "[a = ]")[1]
        assert gahp.final_status(gahp.submit(ads.job_ad("exit 3")))["ExitCode"] == 3
    shown = site.run("blahp-py", "translate", CHECKOUT / "examples/multicore.ad", env=FIPS, user="pilot")
    assert "#SBATCH" in shown.stdout

    site.sh("rm -r /usr/lib/python3/dist-packages/classad2")
    refused = site.run("blahp-py-gahp", env=FIPS, input="", check=False)
    assert (refused.returncode, "needs the system's HTCondor bindings" in refused.stderr) == (1, True)


@pytest.mark.suites("trixie")
@pytest.mark.site
def test_htcondor_23s_bindings_read_ads_alike():
    site.sh("mkdir bindings && ln -s /usr/lib/python3/dist-packages/{classad2,htcondor2} bindings")
    site.run("pytest", "-p", "no:cacheprovider", *READ_ADS, cwd=CHECKOUT, env={"PYTHONPATH": "/tmp/bindings"})
