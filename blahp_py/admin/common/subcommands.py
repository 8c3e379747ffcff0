"""For a command that has subcommands, and does something by itself too."""

import typer

from blahp_py.errors import BadRequest


def is_alone(context: typer.Context) -> bool:
    """Options that come before a subcommand would be lost, so they are refused."""
    if context.invoked_subcommand and any(context.params.values()):
        raise BadRequest(f"Put the options after `{context.invoked_subcommand}`.")
    return context.invoked_subcommand is None
