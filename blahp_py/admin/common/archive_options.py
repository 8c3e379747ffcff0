"""The options that say which archive, and which part of it."""

from typing import Annotated

import typer

from blahp_py.text import printable

ArchiveOption = Annotated[
    str | None,
    typer.Option("--archive", metavar="URL", help="Read this archive as it is, instead of updating the site's own."),
]
GatewayOption = Annotated[
    str,
    typer.Option(
        "--gateway", metavar="HOST", help="Only this gateway's.", callback=lambda host: printable(host.strip().lower())
    ),
]
