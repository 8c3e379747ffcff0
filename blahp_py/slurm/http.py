"""One POST on a connection that stays open: h11 over asyncio's streams."""

from asyncio import StreamReader, StreamWriter
from typing import NamedTuple

import h11

MAX_ANSWER = 1 << 20
_READ_SIZE = 1 << 16


class Answer(NamedTuple):
    status: int
    body: bytes
    keeps_open: bool


async def post(reader: StreamReader, writer: StreamWriter, path: str, fields: dict[str, str], body: bytes) -> Answer:
    """Fails with one of channels.BROKEN, and then the connection is of no more use."""
    client = h11.Connection(h11.CLIENT)
    headers = [(name.encode(), value.encode()) for name, value in {**fields, "Content-Length": str(len(body))}.items()]
    try:
        head = client.send(h11.Request(method="POST", target=path, headers=headers))
        writer.write(head + client.send(h11.Data(body)) + client.send(h11.EndOfMessage()))
        return await _read_answer(client, reader)
    except h11.ProtocolError as error:
        if reader.at_eof():
            raise EOFError from None
        raise ValueError(f"its answer is not HTTP: {error}") from None


async def _read_answer(client: h11.Connection, reader: StreamReader) -> Answer:
    status, body = 0, bytearray()
    while len(body) <= MAX_ANSWER:
        event = client.next_event()
        if event is h11.NEED_DATA:
            client.receive_data(await reader.read(_READ_SIZE))
        elif isinstance(event, h11.Response):
            status = event.status_code
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage):
            return Answer(status, bytes(body), keeps_open=client.their_state is h11.DONE)
        elif not isinstance(event, h11.InformationalResponse):
            raise EOFError
    raise ValueError(f"its answer is longer than {MAX_ANSWER >> 20} MiB")
