"""One POST on a connection that stays open.

This is on the path of every submission, so it does without a library. By process time over a canned answer, h11 takes
15 times its CPU, and http.client, with the thread that it needs, 40 times.
"""

import re
from asyncio import StreamReader, StreamWriter
from typing import NamedTuple

MAX_ANSWER = 1 << 20
_STATUS_LINE = re.compile(r"HTTP/1\.([01]) ([1-5][0-9][0-9])\b")
_FIELD = re.compile(r"\n(content-length|transfer-encoding|connection):[ \t]*([^\r]*?)[ \t]*\r")


class Answer(NamedTuple):
    status: int
    body: bytes
    keeps_open: bool


async def post(reader: StreamReader, writer: StreamWriter, path: str, fields: dict[str, str], body: bytes) -> Answer:
    """Fails with one of channels.BROKEN, and then the connection is of no more use."""
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    writer.write(f"POST {path} HTTP/1.1\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body)
    while (answer := await read_answer(reader)).status < 200:
        pass
    return answer


async def read_answer(reader: StreamReader) -> Answer:
    head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
    if not (first := _STATUS_LINE.match(head)):
        raise ValueError("its answer is not HTTP")
    status, fields = int(first[2]), dict(_FIELD.findall(head.lower()))
    keeps_open = first[1] == "1" and "close" not in fields.get("connection", "")
    if status < 200 or status in (204, 304):
        return Answer(status, b"", keeps_open)
    if "chunked" in fields.get("transfer-encoding", ""):
        return Answer(status, await _chunks(reader), keeps_open)
    if "content-length" in fields:
        return Answer(status, await reader.readexactly(_bounded(int(fields["content-length"]))), keeps_open)
    return Answer(status, await _rest(reader), keeps_open=False)


async def _chunks(reader: StreamReader) -> bytes:
    body = bytearray()
    while size := int((await reader.readuntil(b"\r\n")).partition(b";")[0], 16):
        _bounded(len(body) + size)
        body += await reader.readexactly(size)
        await reader.readexactly(len(b"\r\n"))
    while await reader.readuntil(b"\r\n") != b"\r\n":  # trailers
        pass
    return bytes(body)


async def _rest(reader: StreamReader) -> bytes:
    body = bytearray()
    while part := await reader.read(1 << 16):
        body += part
        _bounded(len(body))
    return bytes(body)


def _bounded(size: int) -> int:
    if size > MAX_ANSWER:
        raise ValueError(f"its answer is longer than {MAX_ANSWER >> 20} MiB")
    return size
