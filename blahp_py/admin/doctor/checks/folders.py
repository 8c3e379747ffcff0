"""The folders that a pilot's files pass through: the spool, the nodes' scratch space, and the grid users' homes."""

import os
import pwd
import shutil
import tempfile

from blahp_py.admin.common.tools import as_user, can_act_as, run_tool
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey
from blahp_py.errors import GatewayError

MIN_FREE_MIB = 100
HOME_SECONDS = 20
SCRATCH = "blah_wn_temporary_home_dir"

_IN_HOME = (".config", ".config/blahp-py", ".blah", ".blah/user.config", ".blah/slurm_local_submit_attributes.sh")
_OWN_FOLDERS = (".config/blahp-py/config.d", ".config/blahp-py/templates")
_PRINT_UNREADABLE = """
for path; do
    [ -e "$path" ] || continue
    [ -r "$path" ] && { [ ! -d "$path" ] || [ -x "$path" ]; } || echo "$path"
done
"""


def spool(survey: Survey) -> Findings:
    folder, place = survey.condor.knob("SPOOL").value, survey.knob_place("SPOOL")
    if not os.path.exists(folder):
        return  # HTCondor makes it as it starts.
    if (free := shutil.disk_usage(folder).free >> 20) < MIN_FREE_MIB:
        yield fault(f"The spool has {free} MiB left, so pilots cannot return their output.", folder, "Make room.")
    elif os.getuid() == 0 and not _root_can_give_away(folder, survey.sample_owner):
        problem = f"Root cannot give a folder in {folder} to a user, as under root_squash, so no job can be spooled."
        fix = "Export it to this host with no_root_squash. Or put SPOOL on a local disk, and set staging_dir."
        yield fault(problem, place, fix)


def scratch(survey: Survey) -> Findings:
    settings = survey.config.settings
    if survey.is_switched_only and not survey.condor.is_ce:
        return  # Its jobs run where their users put them.
    shared = settings.staging_dir or survey.condor.knob("SPOOL").value
    problem = f"Pilots run in {shared}, which all of them share and one can fill."
    if settings.runs_in_iwd:
        fix = f'Turn blah_run_in_workdir off, and set {SCRATCH} = "/tmp", or another folder on the nodes\' own disks.'
        yield warning(problem, survey.setting_place("blah_run_in_workdir"), fix)
    elif not settings.blah_wn_temporary_home_dir:
        fix = f'In a .toml file here, set {SCRATCH} = "/tmp", or another folder on the nodes\' own disks.'
        yield warning(problem, survey.setting_place(SCRATCH), fix)
    if settings.reserve_disk and not any(node.disk_mb for node in survey.cluster.nodes):
        problem = "No node states a TmpDisk, so Slurm refuses every job that asks for disk."
        yield fault(problem, survey.setting_place("reserve_disk"), "Set reserve_disk = false, or give nodes a TmpDisk.")


def homes(survey: Survey) -> Findings:
    for user in filter(can_act_as, survey.local_grid_users):
        home = pwd.getpwnam(user).pw_dir
        paths = [os.path.join(home, name) for name in (*_IN_HOME, *_OWN_FOLDERS)]
        try:
            done = run_tool("sh", "-c", _PRINT_UNREADABLE, "sh", *paths, cwd="/", seconds=HOME_SECONDS, **as_user(user))
        except GatewayError:
            yield warning(f"The home of {user} does not answer.", home, "Look at its file server.")
            return  # The other homes are likely to be there too.
        for path in done.stdout.splitlines():
            fix = f"Run chown -h {user} {path} and chmod u+rX {path}, or delete it."
            if path.endswith(_OWN_FOLDERS):
                yield fault(f"{user} cannot read this, so every submission is held.", path, fix)
            else:
                yield warning(f"{user} cannot read this, so any settings in it are ignored.", path, fix)


def _root_can_give_away(folder: str, user: str) -> bool:
    """As the schedd does with each job's sandbox."""
    owner = pwd.getpwnam(user if can_act_as(user) else "nobody").pw_uid
    try:
        with tempfile.TemporaryDirectory(prefix="blahp-py-", dir=folder) as trial:
            os.chown(trial, owner, -1)
    except PermissionError:
        return False
    return True
