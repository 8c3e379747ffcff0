"""`blahp-py nodes`"""

import typer

from blahp_py.admin.common.archive_options import ArchiveOption, GatewayOption
from blahp_py.admin.common.formats import CsvOption
from blahp_py.admin.common.output import JsonOption
from blahp_py.admin.common.subcommands import is_alone
from blahp_py.admin.nodes import blocking, listing, monitoring

command = typer.Typer(rich_markup_mode=None)
command.command("list")(listing.standing)
command.command()(listing.history)
command.command()(blocking.block)
command.command()(blocking.unblock)
# A check's output can start with a dash.
command.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})(monitoring.event)


@command.callback(invoke_without_command=True)
def _nodes(
    context: typer.Context,
    gateway: GatewayOption = "",
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    url: ArchiveOption = None,
) -> None:
    """List, block and unblock nodes. By itself, it lists the blocks."""
    if is_alone(context):
        listing.standing(gateway, as_json, as_csv, url)
