"""The wire format and the session, with no process."""

import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blahp_py.protocol.session import COMMANDS, MAX_PENDING, MAX_PENDING_SIZE, REQUESTS, Session
from blahp_py.protocol.wire import MAX_LINE, Line, LineReader, encode_line
from tests.support import gridmanager

awkward = st.text(st.sampled_from(" \\\r\n\0\udcff") | st.characters(), max_size=8)
words = st.text(st.sampled_from(" \\\r\n") | st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=8)


def heard(output):
    """The lines as a gridmanager splits them."""
    lines = gridmanager._LINE.findall(output)
    assert b"".join(line + b"\n" for line in lines) == output
    return [gridmanager.split(line.decode()) for line in lines]


def say(session, *line):
    return session.receive(Line(list(line)))


@given(st.lists(st.lists(words, min_size=1, max_size=4), max_size=3), st.integers(1, 9))
def test_words_survive_the_wire_however_it_is_cut(lines, size):
    data, reader = b"".join(map(encode_line, lines)), LineReader()
    read = [line.words for start in range(0, len(data), size) for line in reader.feed(data[start : start + size])]
    assert read == heard(data) == lines


def test_a_bare_line_feed_and_bytes_that_are_not_utf8_are_read():
    assert LineReader().feed(b"a  \xff\\ b\n") == [Line(["a", "\udcff b"])]


@pytest.mark.parametrize("filling", [b"x", b" ", b"\\\n"])
def test_an_endless_line_is_read_in_bounded_memory(filling):
    reader, chunk = LineReader(), filling * (1 << 15)
    reader.feed(b"BLAH_JOB_SUBMIT 7 ")
    tracemalloc.start()
    for _ in range(3 * MAX_LINE // len(chunk)):
        assert reader.feed(chunk) == []
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * MAX_LINE
    long, following = reader.feed(b"\r\nVERSION\r\n")
    assert (long.words[:2], long.is_too_long, following) == (["BLAH_JOB_SUBMIT", "7"], True, Line(["VERSION"]))


def test_the_banner_fits_the_gridmanagers_buffer():
    session = Session()
    assert session.banner().startswith(b"$GahpVersion: ")
    assert len(session.banner()) <= 150
    assert say(session, "version").output == b"S " + session.banner()
    assert heard(say(session, "COMMANDS").output) == [["S", *COMMANDS]]


@given(st.sampled_from(sorted(REQUESTS)), st.lists(awkward, max_size=3), st.booleans(), awkward)
def test_no_request_gets_an_answer_that_aborts_a_gridmanager(command, arguments, is_too_long, message):
    session = Session()
    reply = session.receive(Line([command.lower(), "7", *arguments], is_too_long))
    assert reply.output == b"S\r\n"
    if reply.request:
        session.fail(reply.request, message)
    count, result = heard(say(session, "RESULTS").output)
    assert (count, result[:2], len(result)) == (["S", "1"], ["7", "1"], gridmanager.RESULT_FIELDS.get(command, 3))
    assert all(result)


def test_a_long_message_is_cut():
    session = Session()
    session.fail(say(session, "BLAH_PING", "1", "slurm").request, "x" * 10**6)
    assert len(say(session, "RESULTS").output) < 1023


@pytest.mark.parametrize("line", [["NONSENSE"], ["BLAH_PING"], ["BLAH_PING", "1" * 101, "slurm"], ["RESPONSE_PREFIX"]])
def test_a_line_that_can_have_no_result_is_an_error(line):
    reply = say(Session(), *line)
    assert (heard(reply.output)[0][0], reply.request) == ("E", None)


def test_results_are_announced_once_and_only_in_async_mode():
    session = Session()
    first, second, third, fourth = (say(session, "BLAH_JOB_SUBMIT", n, "[]").request for n in "1234")
    assert session.succeed(first, "a") == b""
    assert say(session, "ASYNC_MODE_ON").output == b"S\r\nR\r\n"
    assert session.succeed(second, "b") == b""
    reply = say(session, "RESULTS")
    assert (reply.output, reply.submitted) == (b"S 2\r\n1 0 No\\ error a\r\n2 0 No\\ error b\r\n", ["a", "b"])
    assert session.fail(third, "no") == b"R\r\n"
    assert say(session, "RESULTS").submitted == []
    say(session, "ASYNC_MODE_OFF")
    assert session.succeed(fourth, "d") == b""


def test_the_prefix_starts_every_line_after_its_own_reply():
    session = Session()
    session.succeed(say(session, "BLAH_PING", "1", "slurm").request)
    assert say(session, "RESPONSE_PREFIX", "GAHP:").output == b"S\r\n"
    assert say(session, "ASYNC_MODE_ON").output == b"GAHP:S\r\nGAHP:R\r\n"
    assert say(session, "RESULTS").output == b"GAHP:S 1\r\nGAHP:1 0 No\\ error\r\n"


@pytest.mark.parametrize(
    ("ad", "room"), [("[]", MAX_PENDING), ("x" * (1 << 20), MAX_PENDING_SIZE >> 20)], ids=["many", "large"]
)
def test_requests_past_the_limit_are_put_off_until_results_are_fetched(ad, room):
    session = Session()
    requests = [say(session, "BLAH_JOB_SUBMIT", str(number), ad).request for number in range(room)]
    assert all(requests)
    assert heard(say(session, "BLAH_JOB_SUBMIT", "0", ad).output) == [gridmanager.BUSY]
    session.fail(requests[0], "no")
    say(session, "RESULTS")
    assert say(session, "BLAH_JOB_SUBMIT", "0", ad).request
