"""The real process over pipes, on a host whose Slurm commands are missing."""

import random
import signal
import subprocess
import sys

import pytest

from blahp_py.protocol.wire import MAX_LINE
from tests.support import ads, isolated_gahp
from tests.support.gridmanager import Gahp

PATIENCE = 60


def isolated(root):
    (root / "blah.config").write_text(f"slurm_binpath={root}/no-slurm")
    return [sys.executable, isolated_gahp.__file__, str(root)]


@pytest.fixture(scope="module")
def gahp(tmp_path_factory):
    with Gahp(isolated(tmp_path_factory.mktemp("gahp")), user=None) as started:
        yield started
        assert started.ask("VERSION")[1:] == started.banner


@pytest.mark.parametrize(
    ("ad", "cause"),
    [
        ("NULL", "not a valid ClassAd"),
        ("[Cmd = \udcff\0]", "not a valid ClassAd"),
        ("[]", "no Cmd"),
        ('[Cmd = "x"; gridtype = "pbs"]', "leave BATCH_GAHP at blahpd"),
        ("[a = " + "1+" * 100_000 + "1]", "too complex"),
        ("[a = " + "(" * 100_000, "nested too deeply"),
        ('[a = "' + "x" * (2 << 20) + '"]', "too large"),
        ("x" * (MAX_LINE + 1), "too long"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_bad_ad_fails_its_own_request(gahp, ad, cause):
    code, message, _ = gahp.call("BLAH_JOB_SUBMIT", ad)
    assert code == "1"
    assert cause in message


@pytest.mark.parametrize("command", ["BLAH_JOB_STATUS", "BLAH_JOB_CANCEL", "BLAH_JOB_HOLD", "BLAH_JOB_RESUME"])
def test_a_bad_job_id_fails_its_own_request(gahp, command):
    assert "Malformed job id" in gahp.call(command, "slurm/20261301/--all\n")[1]
    assert "takes: request id, job id" in gahp.call(command)[1]


def test_missing_slurm_commands_are_named(gahp, tmp_path):
    assert "slurm_binpath" in gahp.refusal(ads.submit_ad(Iwd=str(tmp_path)))


def test_a_bug_in_one_request_harms_no_other(gahp):
    results = {
        job: result for (_, job), result in gahp.stream(("BLAH_JOB_CANCEL", job) for job in ("raises", "prints"))
    }
    assert results["prints"] == ["0", "No error"]
    assert results["raises"][0] == "1"
    assert "A fault in blahp-py: KeyError" in results["raises"][1]


def test_garbage_from_a_file_is_answered_line_by_line_until_its_end(tmp_path):
    noise = random.Random(1)
    garbage = [b"?" + noise.randbytes(200).replace(b"\n", b"") + b"?\r\n" for _ in range(500)]
    (tmp_path / "input").write_bytes(b"".join(garbage) + b"VERSION\nBLAH_JOB_SUBMIT 1 [cut")
    with open(tmp_path / "input") as file:
        done = subprocess.run(isolated(tmp_path), stdin=file, stdout=subprocess.PIPE, timeout=PATIENCE, check=True)
    banner, *errors, version = done.stdout.splitlines()
    assert ([line[:2] for line in errors], version) == ([b"E "] * 500, b"S " + banner)


def stop_reading(gahp):
    gahp.process.stdout.close()
    gahp.process.stdin.write(b"VERSION\r\n")
    gahp.process.stdin.flush()


ENDINGS = {
    "QUIT": lambda gahp: gahp.ask("QUIT"),
    "end of input": lambda gahp: gahp.process.stdin.close(),
    "closed output": stop_reading,
    "SIGTERM": lambda gahp: gahp.process.send_signal(signal.SIGTERM),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_it_ends_cleanly(tmp_path, ending):
    with Gahp(isolated(tmp_path), user=None) as gahp:
        ENDINGS[ending](gahp)
        assert gahp.process.wait(PATIENCE) == 0
