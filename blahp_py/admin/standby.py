"""`blahp-py standby`"""

import contextlib
import time

import typer

from blahp_py.admin.common.archive import catch_up
from blahp_py.admin.common.htcondor import ConfigOption, HTCondor
from blahp_py.admin.common.included_files import classad_string
from blahp_py.admin.common.orders import ReasonOption, give_orders
from blahp_py.admin.common.output import JsonOption, print_json, print_line, warn
from blahp_py.admin.common.subcommands import is_alone
from blahp_py.admin.common.tools import run_tool
from blahp_py.archive.database import Archive
from blahp_py.archive.standby import retirement
from blahp_py.backfill import orders
from blahp_py.backfill.standby import IN_SERVICE, STANDBY, Retirement
from blahp_py.config.loading import checked_config
from blahp_py.errors import GatewayError
from blahp_py.host.files import replace_file
from blahp_py.notation.rows import for_programs
from blahp_py.notation.times import local_time

JSON_VERSION = 1
MUST_STAY = 1
SCHEDD_FILE = orders.PATH.with_name("standby.conf")
"""job_router/condor/83-backfill-admission.conf includes it."""

command = typer.Typer(rich_markup_mode=None)


@command.callback(invoke_without_command=True)
def _standby(context: typer.Context, as_json: JsonOption = False) -> None:
    """Take the whole gateway out of service, or back. By itself, it shows the status."""
    if is_alone(context):
        status(as_json)


@command.command()
def status(as_json: JsonOption = False) -> None:
    """Show what the gateway still has. Exit 0 if it may be retired, and else 1."""
    found = _retirement()
    if as_json:
        print_json(_document(found))
    else:
        _print(found)
    raise typer.Exit(0 if found.is_possible(time.time()) else MUST_STAY)


@command.command()
def on(reason: ReasonOption = "", condor_config: ConfigOption = None) -> None:
    """Refuse new jobs, and finish those that are here."""
    _switch(True, reason, HTCondor(condor_config))


@command.command()
def off(reason: ReasonOption = "", condor_config: ConfigOption = None) -> None:
    """Take new jobs again."""
    _switch(False, reason, HTCondor(condor_config))


def _switch(is_on: bool, reason: str, condor: HTCondor) -> None:
    [order] = give_orders("gateway", STANDBY if is_on else IN_SERVICE, "", reason)
    told = classad_string(order.reason and f" ({order.reason})")
    macros = f"BACKFILL_ON_STANDBY = {str(is_on).lower()}\nBACKFILL_STANDBY_REASON = {told}\n"
    replace_file(SCHEDD_FILE, f"# Written by `blahp-py standby`.\n{macros}")
    print_line("The gateway is on standby." if is_on else "The gateway is in service.")
    try:
        if condor.knob("SUBMIT_REQUIREMENT_BackfillStandby").value:
            run_tool("condor_reconfig", "-schedd", env=condor.environment)
        elif is_on:
            warn("without the shipped route, the schedd still takes new jobs. The GAHP holds them.")
    except GatewayError as error:
        warn(f"the schedd follows once it is started or reconfigured. {error}")


def _retirement() -> Retirement:
    config = checked_config()
    with contextlib.closing(Archive()) as archive:
        catch_up(archive)
        return retirement(archive, orders.read(orders.PATH), config.settings.retire_after_days)


def _document(found: Retirement) -> dict[str, object]:
    return for_programs(
        {
            "version": JSON_VERSION,
            "standby": found.standby is not None,
            "standby_at": found.standby and found.standby.at,
            "reason": found.standby.reason if found.standby else "",
            "running": found.running,
            "idle": found.idle,
            "in_schedd": found.in_schedd,
            "unread_sources": found.unread_sources,
            "last_job_ended_at": found.last_job_ended_at,
            "retirable_at": found.possible_at,
            "retirable": found.is_possible(time.time()),
        }
    )


def _print(found: Retirement) -> None:
    if order := found.standby:
        print_line(f"On standby since {local_time(order.at)}, by {order.by}", order.reason and f": {order.reason}")
    else:
        print_line("In service")
    print_line(f"In Slurm: {found.running} running, {found.idle} idle. Unfinished in the schedd: {found.in_schedd}.")
    for name in found.unread_sources:
        print_line(f"The {name} cannot be read, so it may hold more jobs.")
    if found.is_possible(time.time()):
        print_line("It may be retired.")
    else:
        print_line(
            "It may not be retired", f" before {local_time(found.possible_at)}" if found.possible_at else "", "."
        )
