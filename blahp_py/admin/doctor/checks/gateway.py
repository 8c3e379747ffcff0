"""The gateway's own files: settings, templates and the site script."""

import dataclasses
import stat
from pathlib import Path

from blahp_py.admin.common.lines import place_named_in
from blahp_py.admin.doctor.finding import Findings, fault, warning
from blahp_py.admin.doctor.survey import Survey, sample_job
from blahp_py.admin.translate.chain import Chain
from blahp_py.admin.translate.origins import origins
from blahp_py.config.loading import Config
from blahp_py.errors import SiteError
from blahp_py.translate.templates import DIRECTIVES, SCRIPT
from blahp_py.translate.translator import Translator

SHARED_MODE = 0o1777


def settings(survey: Survey) -> Findings:
    for problem in survey.config.faults:
        yield fault(problem, place_named_in(problem), "Correct it. Until then every submission is held.")
    for path in _site_files(survey):
        if (
            not all(each.stat().st_mode & stat.S_IXOTH for each in path.parents)
            or not path.stat().st_mode & stat.S_IROTH
        ):
            yield fault("Grid users cannot read this file.", path, "Let all users read it and enter its folders.")
    if survey.config.settings.report_only:
        problem = "The gateway only logs what it would do on its own, such as blocking a node."
        yield warning(problem, survey.setting_place("report_only"), "When the trial is over, set report_only = false.")
    folder = Path(survey.config.settings.staging_dir)
    if folder.is_absolute() and not is_shared_folder(folder):
        problem = f"Grid users cannot make their folders in {folder}."
        yield fault(problem, survey.setting_place("staging_dir"), f"Run install -d -m 1777 {folder}.")


def templates(survey: Survey) -> Findings:
    config = survey.config
    for name, file in config.templates.items():
        if name not in (DIRECTIVES, SCRIPT) and not any(name in other.text for other in config.templates.values()):
            yield warning("Nothing uses this template.", file.path, f"Name it {DIRECTIVES} or {SCRIPT}.")
    yield from _sample(survey, dataclasses.replace(config, site_script=None))


def site_script(survey: Survey) -> Findings:
    if survey.config.site_script:
        yield from _sample(survey, dataclasses.replace(survey.config, templates={}))


def is_shared_folder(path: Path) -> bool:
    return path.is_dir() and path.stat().st_mode & SHARED_MODE == SHARED_MODE


def _site_files(survey: Survey) -> list[Path]:
    places = survey.places
    files = [*places.toml_files(), *places.template_files(), *places.blah_config_files()]
    if survey.config.site_script:
        files.append(survey.config.site_script.path)
    return [path for path in files if path.exists() and path.is_relative_to("/etc")]


def _sample(survey: Survey, config: Config) -> Findings:
    job = sample_job(JobUniverse=9, BatchQueue=survey.queue_name, NodeNumber=1, RequestMemory=100, BatchRuntime=120)
    try:
        preview = Chain(Translator(config), survey.sample_owner).follow(job)
    except SiteError as error:
        yield fault(error.cause, place_named_in(error.cause), "Correct it. Until then every submission is held.")
        return
    found = origins(preview, config)
    needs = {
        "partition": (survey.partition_name, "Jobs leave the pilots' partition"),
        "signal": ("B:TERM@0", "A preempted pilot gets no SIGTERM at the start of its grace time"),
    }
    if survey.is_switched_only:
        return  # Its partitions and their preemption are its own business.
    for option, (needed, harm) in needs.items():
        last = next((each for each in reversed(found) if option in each.options), None)
        if not last:
            yield fault(
                f"{harm}: there is no --{option}.", config.templates[DIRECTIVES].path, "Call super() in its block."
            )
        elif last.options[option] != needed:
            yield fault(f"{harm}: they get {last.directive}.", last.place, "Remove this directive.")
