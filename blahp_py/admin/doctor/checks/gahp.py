"""The program that the gridmanager will start, and how soon it will start and ask it."""

import os

from blahp_py.admin.common.tools import as_user, run_tool
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey
from blahp_py.errors import GatewayError
from blahp_py.text import last_words

SLOW_SECONDS = 30
CONDOR_DEFAULT_SECONDS = "60"


def program(survey: Survey) -> Findings:
    path, place = survey.gahp_path, survey.gahp_place
    fix = "Set SLURM_GAHP to the full path of a blahp-py-gahp that every user can run."
    # Root can run a program in /root, and a grid user cannot.
    user = {} if os.getuid() else as_user(survey.sample_owner)
    try:
        done = run_tool(os.path.join("/", path), "--help", check=False, cwd="/", **user)
    except GatewayError:
        yield fault(f"HTCondor will start {path}, which a grid user cannot run.", place, fix)
        return
    if not done.stdout.startswith("blahp-py-gahp"):
        said = last_words(done.stdout or done.stderr, 200) or "nothing"
        yield fault(f"HTCondor will start {path}, which is not a working blahp-py. It says: {said}", place, fix)


def polling(survey: Survey) -> Findings:
    names = ("GRIDMANAGER_JOB_PROBE_INTERVAL_BATCH", "GRIDMANAGER_JOB_PROBE_INTERVAL")
    knobs = [survey.condor.knob(name, "GRIDMANAGER") for name in names]
    knob = next((each for each in knobs if each.value), knobs[-1])
    if (seconds := knob.value or CONDOR_DEFAULT_SECONDS).isdecimal() and int(seconds) > SLOW_SECONDS:
        problem = f"A job's end takes up to {seconds} s to reach HTCondor."
        yield warning(problem, survey.knob_place(knob.name, "GRIDMANAGER"), f"Set {knob.name} = 5.")
    if survey.gridmanager_delay > SLOW_SECONDS:
        problem = f"On this HTCondor, a routed job waits up to {survey.gridmanager_delay} s for a gridmanager."
        yield warning(problem, survey.knob_place("SCHEDD_INTERVAL"), "Set SCHEDD_INTERVAL = 5.")
