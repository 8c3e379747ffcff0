"""The ids that HTCondor holds."""

from datetime import date

import pytest

from blahp_py.errors import BadRequest
from blahp_py.job.ids import GahpId, waiting_number


def test_blahpds_ids_are_read_and_written():
    assert GahpId.parse("slurm/20261225/42@Beta") == GahpId(date(2026, 12, 25), "42", "beta")
    assert str(GahpId.parse("slurm/20261225/42")) == "slurm/20261225/42"
    assert GahpId.parse("slurm/20261225/1006632961").number == "1006632961"


NUMBERS = ["0", "--me", "1,2", "1@all", "1@-x", "1@a,b", "9" * 20]


@pytest.mark.parametrize("text", ["", "42", "NULL", "slurm/20261325/1", *(f"slurm/20261225/{n}" for n in NUMBERS)])
def test_a_malformed_id_is_named(text):
    with pytest.raises(BadRequest, match="Malformed job id"):
        GahpId.parse(text)


def test_another_batch_systems_id_says_how_to_keep_blahpd():
    with pytest.raises(BadRequest, match="SLURM_GAHP"):
        GahpId.parse("pbs/20261225/17.server")


def test_the_number_of_a_job_that_waits_for_room_is_none_of_slurms():
    numbers = {waiting_number(f"1.0_bp1_0123456789abcdef_{nonce:06x}") for nonce in range(1000)}
    assert len(numbers) == 1000
    assert all(int(GahpId.parse(f"slurm/20261225/{number}").number) > 2**32 for number in numbers)


def test_that_number_never_changes_because_ids_are_stored():
    assert waiting_number("1.0_bp1_0123456789abcdef_abcdef") == "9484204143"
