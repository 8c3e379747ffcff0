import asyncio
import io
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blahp_py.slurm import http, rest
from blahp_py.slurm.channels import BROKEN, library_failure
from blahp_py.slurm.description import NeedsSbatch, describe
from blahp_py.slurm.interface import AnswerLost, BatchJob, Busy, QueueFull, Refused
from blahp_py.slurm.pacing import Pacer
from blahp_py.translate.quoting import directive_word


def described(*lines, workdir="/work", **environment):
    return describe(BatchJob("\n".join(["#!/bin/bash", *lines, ""]), "tag", workdir), environment)


def test_a_later_directive_wins_until_the_first_command():
    job = described("#SBATCH -p a --time=5 # --mem=1", "", "  # note", "#SBATCH --partition b", "true", "#SBATCH -t 9")
    assert (job.partition, job.minutes, job.memory_mb) == ("b", 5, None)


@pytest.mark.parametrize(
    "lines",
    [
        "#SBATCH --part=a",
        "#SBATCH --clusters=beta",
        "#SBATCH -M beta",
        "#SBATCH --gres=gpu:1",
        "#SBATCH --time=soon\n#SBATCH --time=5",
        "#SBATCH --time=1:30",
        "#SBATCH --time=00:01:30",
        "#SBATCH --mem=0",
        "#SBATCH --mem=1500K",
        "#SBATCH --mem=1G --mem-per-cpu=1G",
        "#SBATCH --nodes=1-4",
        "#SBATCH -N 4 -n 2",
        "#SBATCH --exclusive=user",
        "#SBATCH --exclusive user",
        "#SBATCH --partition=",
        "#SBATCH --partition --requeue",
        "#SBATCH --comment=a\\ b",
        "#SBATCH --comment='a'b",
        "#SBATCH --signal=USR1@60",
        "#SBATCH --output=relative",
        "#SBATCH hetjob",
        "#SBATCH--partition=a",
        "#SLURM --partition=a",
        "true\n#PBS -q a",
        "true\n#BSUB -q a",
        "true\r",
        "echo \udcff",
    ],
)
def test_what_is_not_certain_is_left_to_sbatch(lines):
    with pytest.raises(NeedsSbatch):
        described(lines)


def test_a_folder_or_variable_that_json_cannot_carry_is_left_to_sbatch():
    for unusual in {"workdir": "/\udcff"}, {"NAME": "\udcff"}:
        with pytest.raises(NeedsSbatch, match="UTF-8"):
            described(**unusual)


@given(st.text(st.characters(codec="utf-8") | st.sampled_from(" #'\"\\-=")).filter(str.isprintable))
def test_a_value_arrives_whole_or_not_at_all(text):
    try:
        job = described(f"#SBATCH --comment={directive_word(text)}  # origin")
    except NeedsSbatch:
        assert not text or text[0] == "-" or set(text) & set("'\"\\")
    else:
        assert job.comment == text


def test_the_users_own_token_stays_out_of_the_job():
    assert "SLURM_JWT" not in described(SLURM_JWT="secret").environment


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("MaxJobCount limit reached", QueueFull),
        ("Protocol authentication error", Busy),
        ("Unexpected missing socket error", AnswerLost),
        ("Invalid account or account/partition combination specified", Refused),
    ],
)
def test_the_librarys_errors(said, kind):
    assert type(library_failure(said)) is kind


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (200, "<html>", AnswerLost),
        (200, '{"errors": [], "job_id": 0}', AnswerLost),
        (200, "[" * 100_000, AnswerLost),
        (502, "Bad gateway", AnswerLost),
        (429, "Slow down", Busy),
        (413, "Too large", Refused),
    ],
    ids=range(6),
)
def test_an_answer_that_is_not_slurms(status, text, kind):
    with pytest.raises(kind):
        rest._job_id(status, text, "slurmrestd")


def test_a_job_that_is_taken_with_an_error_has_its_id():
    assert rest._job_id(500, '{"job_id": 7, "errors": [{"error": "Requested nodes are busy"}]}', "") == "7"


def answer_in(data):
    async def post():
        reader = asyncio.StreamReader()
        reader.feed_data(data)
        reader.feed_eof()
        return await http.post(reader, io.BytesIO(), "/", {"Host": "localhost"}, b"{}")

    return asyncio.run(post())


@pytest.mark.parametrize(
    ("data", "answer"),
    [
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}", (200, b"{}", True)),
        (b"HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n", (200, b"{}", True)),
        (b"HTTP/1.1 502 Bad\r\nConnection: Close\r\nContent-Length: 0\r\n\r\n", (502, b"", False)),
        (b"HTTP/1.0 404 Not Found\r\n\r\nto the end", (404, b"to the end", False)),
    ],
    ids=range(4),
)
def test_an_answer_is_read_however_a_proxy_frames_it(data, answer):
    assert answer_in(data) == answer


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"SSH-2.0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n" + b"x" * 100_000,
        b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n100001\r\n" + b"x" * 0x100001 + b"\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * (http.MAX_ANSWER + 1),
    ],
    ids=range(8),
)
def test_an_answer_that_is_cut_short_malformed_or_too_long_is_not_taken(data):
    with pytest.raises(BROKEN):
        answer_in(data)


def test_a_turn_past_the_deadline_is_refused_at_once():
    async def submit_twice():
        pacer, deadline = Pacer(4), time.monotonic() + 3600
        async with pacer.turn(1e-4, deadline):
            pass
        async with pacer.turn(1e-4, deadline):
            pass

    with pytest.raises(Busy, match=r"max_submits_per_second is 0\.0001"):
        asyncio.run(submit_twice())


def test_the_gahp_starts_without_the_transports_libraries():
    program = "import sys, blahp_py.protocol.shell; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "blahp_py.slurm.transports" in loaded
    assert not loaded & {"h11", "pyslurm"}
