"""What holds for every request and every answer, whatever the route."""

from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 64 << 10
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self';"
        " base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache, private",
}
_WRONG_HOST = "Open this portal as localhost, or at the url in portal.toml. A proxy must send one as the Host header.\n"


def guarded(application: ASGIApp, answers_to: Callable[[str], bool] = lambda _: True) -> ASGIApp:
    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = answers_to(Headers(scope=scope).get("host", "localhost"))
        chosen = application if is_ours else PlainTextResponse(_WRONG_HOST, 421)
        await chosen(scope, _with_a_limit(receive), _with_headers(send))

    return respond


def _with_a_limit(receive: Receive) -> Receive:
    size = 0

    async def limited() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY:
            raise HTTPException(413, f"A request can have {MAX_BODY >> 10} KiB.")
        return message

    return limited


def _with_headers(send: Send) -> Send:
    async def amended(message: Message) -> None:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"]]}
            MutableHeaders(scope=message).update(HEADERS)
        await send(message)

    return amended
