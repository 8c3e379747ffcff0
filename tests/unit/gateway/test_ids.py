"""Job ids, and what the schedd knows of them."""

from datetime import date

import pytest

from blahp_py.errors import BadRequest
from blahp_py.gateway.ending.schedd import Knows, parse_queue
from blahp_py.job.ids import GahpId


def test_blahpds_ids_are_read_and_written():
    assert GahpId.parse("slurm/20261225/42@Beta") == GahpId(date(2026, 12, 25), "42", "beta")
    assert str(GahpId.parse("slurm/20261225/42")) == "slurm/20261225/42"
    assert GahpId.parse("slurm/20261225/1006632961").slurm_id == "1006632961"


NUMBERS = ["0", "--me", "1,2", "1@all", "1@-x", "1@a,b", "9" * 20]


@pytest.mark.parametrize("text", ["", "42", "NULL", "slurm/20261325/1", *(f"slurm/20261225/{n}" for n in NUMBERS)])
def test_a_malformed_id_is_named(text):
    with pytest.raises(BadRequest, match="Malformed job id"):
        GahpId.parse(text)


def test_another_batch_systems_id_says_how_to_keep_blahpd():
    with pytest.raises(BadRequest, match="SLURM_GAHP"):
        GahpId.parse("pbs/20261225/17.server")


@pytest.mark.parametrize(
    ("directory", "gahp_id", "knows"),
    [
        ("home_bl_cm_9619_ce_1.0_99", "slurm/20261225/7", Knows.THE_ID),
        ("home_bl_cm_9619_ce_1.0_99", "slurm/20261225/6", Knows.NOTHING),
        ("home_bl_cm_9619_ce_2.0_99", "slurm/20261225/8", Knows.THE_JOB),
        ("home_bl_cm_9619_ce_3.0_99", None, Knows.NOTHING),
        ("home_bl_cm_9619_ce_4.0_99", "slurm/20261225/9", Knows.NOTHING),
        ("home_bl_cm_ce_4.0_99", "slurm/20261225/9", None),
    ],
)
def test_only_the_jobs_own_schedd_can_disown_it(directory, gahp_id, knows):
    jobs = "ce#1.0#99\t2\tbatch slurm x slurm/20261225/7\nce#2.0#99\t1\tbatch slurm x\nce#3.0#99\t5\tundefined\n"
    assert parse_queue("cm:9619?sock=collector, spare\n", "ce", jobs).knows(directory, gahp_id) is knows
