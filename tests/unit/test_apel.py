"""The ceID of APEL's record, by which a job finds its benchmark value."""

import dataclasses
import re
import socket

import pytest

from blahp_py.adapters.apel import write_apel_record
from blahp_py.config.checking import with_setting
from blahp_py.config.settings import Settings
from blahp_py.job.attempt import Attempt, InSlurm
from blahp_py.ledger.records import Submission
from blahp_py.translate.ad import SubmitAd

USUAL = f"{socket.gethostname()}:2119/blah-slurm-"


@pytest.mark.parametrize(
    ("attributes", "ce_id"),
    [
        ('Queue = "grid"', f"{USUAL}grid"),
        ("", USUAL),
        ('Queue = "spread"', f"{USUAL}chosen@beta"),
        ('Queue = "grid"; CeID = "ce:9619/ce"', "ce:9619/ce-grid"),
        ('Queue = "grid"; ceid = "ce:9619/ce-grid"', "ce:9619/ce-grid"),
        ('CeID = "a\\" \\"lrmsID=1"', "a' 'lrmsID=1"),
        ('Queue = "grid"; CeID = eval("1")', f"{USUAL}grid"),
    ],
)
def test_the_ce_id_is_blahpds_wherever_the_job_went(tmp_path, attributes, ce_id):
    settings = Settings(blahpd_accounting_info_log=str(tmp_path / "log"))
    settings = with_setting(settings, "pools", {"spread": {"targets": {"chosen@beta": 1}}})
    attempt = Attempt("tag", 0, slurm=InSlurm("beta", "7"))
    blank = dict.fromkeys((field.name for field in dataclasses.fields(Submission)), "")
    write_apel_record(settings, SubmitAd(f"[{attributes}]"), attempt, Submission(**blank | {"partition": "chosen"}))
    [log] = tmp_path.iterdir()
    assert re.findall('"ceID=([^"]*)"', log.read_text()) == [ce_id]
