"""That APEL bills what the gateway logs for it. APEL itself drops such jobs without a word."""

import configparser
import glob
import itertools
import os
import re
from pathlib import Path

from blahp_py.adapters.apel import ce_id
from blahp_py.admin.common.tools import as_user, can_act_as, run_tool
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey
from blahp_py.errors import GatewayError

CLIENT_FILE, PARSER_FILE = Path("/etc/apel/client.cfg"), Path("/etc/apel/parser.cfg")
SAMPLE_BYTES = 1 << 22
_RENAME_STATES = r"sed -E 's/\|(OUT_OF_MEMORY|REQUEUED)$/|FAILED/; s/\|CANCELLED by [0-9]+$/|CANCELLED/'"


def apel(survey: Survey) -> Findings:
    log = survey.config.settings.blahpd_accounting_info_log
    if log:
        yield from _log_folder(survey, os.path.dirname(log))
        yield from _spec_records(_ce_ids(survey, log))
        yield from _dropped_states()


def _log_folder(survey: Survey, folder: str) -> Findings:
    for user in filter(can_act_as, survey.local_grid_users):
        if run_tool("test", "-w", folder, check=False, cwd="/", **as_user(user)).returncode:
            problem = f"{user} cannot write in {folder}, so APEL gets no record of its jobs."
            fix = f"Run install -d -m 2770 -g GROUP {folder}, with a group of all grid users."
            yield fault(problem, survey.setting_place("blahpd_accounting_info_log"), fix)
            return


def _ce_ids(survey: Survey, log: str) -> list[str]:
    """Those of the latest log, which shows what the ads make of it, and those of queues that have had no job yet."""
    logged = set(re.findall(r'"ceID=([^"]*)"', _start_of_newest(f"{glob.escape(log)}-*")))
    queues = [] if survey.is_switched_only else [str(each.target) for each in survey.of_each_target]
    unused = [queue for queue in queues if not any(name.endswith(queue) for name in logged)]
    return sorted({*logged, *map(ce_id, unused)})


def _spec_records(ce_ids: list[str]) -> Findings:
    client = _read(CLIENT_FILE)
    lines = (client.get("spec_updater", f"manual_spec{number}", fallback="") for number in itertools.count(1))
    known = [line.partition(",")[0] for line in itertools.takewhile(bool, lines)]  # APEL stops at a gap too.
    asks_bdii = client.get("spec_updater", "enabled", fallback="").lower() in ("1", "yes", "true", "on")
    missing = [name for name in ce_ids if name not in known]
    for number, name in enumerate(missing, len(known) + 1):
        problem = f"APEL bills no job of {name} until that has a spec record."
        fix = f"Under [spec_updater], add manual_spec{number} = {name},HEPscore23,SCORE with the score of one core."
        if not client.sections():
            yield warning(f"{problem} Its client is not set up on this host.", CLIENT_FILE, fix)
        elif asks_bdii:
            yield warning(f"{problem} Only the BDII can give it one now.", CLIENT_FILE, fix)
        else:
            yield fault(problem, CLIENT_FILE, fix)


def _dropped_states() -> Findings:
    folder = _read(PARSER_FILE).get("batch", "dir", fallback="")
    jobs = _start_of_newest(f"{glob.escape(folder)}/*") if folder else ""
    if state := re.search(r"^[^.|\n]+\|.*\|(OUT_OF_MEMORY|REQUEUED|CANCELLED by)[ \d]*$", jobs, re.MULTILINE):
        problem = f"APEL does not bill the jobs that sacct shows as {state[1]}."
        yield warning(problem, folder, f"In the script that fills this folder, pipe sacct through {_RENAME_STATES}")


def _read(path: Path) -> configparser.ConfigParser:
    """Empty if there is no such file."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        # The error would quote a line, which can be the database's password.
        raise GatewayError(f"{path} is not an INI file in UTF-8.") from None
    return parser


def _start_of_newest(pattern: str) -> str:
    files = [path for path in glob.glob(pattern) if os.path.isfile(path) and not os.path.islink(path)]
    if not files:
        return ""
    with open(max(files, key=os.path.getmtime), errors="replace") as newest:
        return newest.read(SAMPLE_BYTES)
