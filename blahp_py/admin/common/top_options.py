"""The options that come before a command."""

import importlib
from typing import Annotated

import typer


def _print_version(asked: bool) -> None:
    if asked:
        print("blahp-py", importlib.import_module("importlib.metadata").version("blahp-py"))
        raise typer.Exit


def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Set up, check and inspect an HTCondor-to-Slurm gateway."""
