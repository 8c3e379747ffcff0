"""The `blahp-py` entry point."""

import importlib
import sys
from typing import Annotated

import typer

from blahp_py.errors import GatewayError, SiteError
from blahp_py.text import printable

# Each is a module of this package with a function `command`, whose docstring is its help.
COMMANDS: list[str] = [
    "translate",
    "config",
    "init",
    "doctor",
    "trace",
    "jobs",
    "report",
    "audit",
    "archive",
    "serve",
    "pools",
    "standby",
]
BAD_INPUT = 2


def main() -> None:
    try:
        match sys.argv[1:]:
            case ["trace", job_id] if not job_id.startswith("-"):
                # Typer takes as long to read one word as all the rest of this look-up takes.
                importlib.import_module("blahp_py.admin.trace").command(job_id)
            case words:
                _application(words[:1])(prog_name="blahp-py")
    except (GatewayError, OSError) as error:
        print(f"blahp-py: {printable(_cause(error))}", file=sys.stderr)
        sys.exit(BAD_INPUT)


def _application(first_word: list[str]) -> typer.Typer:
    """Imports only the command that was named, so that none waits for the libraries of another."""
    application = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    application.callback()(_options)
    for name in [name for name in first_word if name in COMMANDS] or COMMANDS:
        module = importlib.import_module(f"blahp_py.admin.{name}")
        application.command(name, cls=getattr(module, "Command", None))(module.command)
    return application


def _cause(error: GatewayError | OSError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return error.cause if isinstance(error, SiteError) else str(error)


def _print_version(asked: bool) -> None:
    if asked:
        print("blahp-py", importlib.import_module("importlib.metadata").version("blahp-py"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Set up, check and inspect an HTCondor-to-Slurm gateway."""
