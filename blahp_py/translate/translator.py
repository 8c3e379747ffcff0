"""Puts the steps together: a job request becomes directives and a batch script."""

import dataclasses
import functools
import os
import re
from dataclasses import dataclass

from blahp_py.config.loading import Config
from blahp_py.errors import BadRequest
from blahp_py.text import excerpt
from blahp_py.translate.destination import AS_REQUESTED, Destination, pool_of
from blahp_py.translate.directives import PREFIX, Directive, effective_options, read_directive
from blahp_py.translate.files import Files
from blahp_py.translate.placement import Placement
from blahp_py.translate.quoting import Verbatim, directive_word
from blahp_py.translate.request import JobRequest
from blahp_py.translate.site_script import SiteLines
from blahp_py.translate.staging import Staging, plan_staging
from blahp_py.translate.templates import DIRECTIVES, SCRIPT, Templates

HIDDEN = "(hidden)"
MAX_EXTRA_SUBMIT_ARGS = 10_000

# Most of these lines are the same from job to job.
_built_in_directive = functools.lru_cache(maxsize=64)(read_directive)


@dataclass(frozen=True, slots=True)
class Translation:
    directives: list[Directive]
    script: str
    audit_script: str
    """The script without the values of the job's environment, which can be secrets."""
    run_folder: str
    """As far as it is known here: a scratch folder's name can hold variables of the node."""
    staging: Staging

    @property
    def options(self) -> dict[str, str]:
        return effective_options(self.directives)


class Translator:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._templates = Templates(config.templates)

    def translate(
        self, request: JobRequest, site: SiteLines, placement: Placement, destination: Destination = AS_REQUESTED
    ) -> Translation:
        pool = pool_of(request, self.config.settings)
        if queue := destination.queue or (pool and str(pool.targets[0])):
            request = _in_queue(request, queue)
        staging = plan_staging(request.files, self.config.settings, placement)
        files = staging.node_files
        directives = self._directives(request, site, placement)
        directives += _exclusion(directives, destination) if destination.excluded_nodes else []
        run_parent, run_name = self._run_folder(request, files, placement)

        def script(environment: dict[str, str]) -> str:
            return self._templates.render(
                SCRIPT,
                directives=[Verbatim(f"{PREFIX} {each.text}  # {excerpt(each.origin, 200)}") for each in directives],
                options=effective_options(directives),
                tag=str(placement.tag),
                attempt_folder=placement.folder,
                run_parent=run_parent,
                run_name=run_name,
                identity=request.identity,
                resources=request.resources,
                files=files,
                arguments=request.arguments,
                environment=environment,
                site_shell=site.shell,
                environment_files=self.config.environment_files,
                settings=self.config.settings,
            )

        exact = script(request.environment)
        hidden = script(dict.fromkeys(request.environment, HIDDEN)) if request.environment else exact
        return Translation(directives, exact, hidden, f"{run_parent}/{run_name}" if run_name else run_parent, staging)

    def _directives(self, request: JobRequest, site: SiteLines, placement: Placement) -> list[Directive]:
        later = [*site.directives, *_extra_directives(request.extra_submit_args)]
        built_in = self._templates.render(
            DIRECTIVES,
            resources=request.resources,
            identity=request.identity,
            settings=self.config.settings,
            later_options=effective_options(later),
            log=_log_for_slurm(placement.log),
        )
        lines = map(str.strip, built_in.split("\n"))
        return [*(_built_in_directive(line) for line in lines if line.startswith(PREFIX)), *later]

    def _run_folder(self, request: JobRequest, files: Files, placement: Placement) -> tuple[str, str]:
        """Its parent and its name. With no name, the payload runs in the parent itself."""
        settings, name = self.config.settings, request.identity.job_directory
        if settings.runs_in_iwd and not settings.staging_dir:
            return files.iwd, ""
        name = name if re.fullmatch(r"home_[\w.@-]{1,200}", name, re.ASCII) else "home"
        if settings.blah_wn_temporary_home_dir:
            return settings.blah_wn_temporary_home_dir, f"{name}.{placement.tag.key[:6]}{placement.tag.nonce}"
        return placement.folder, name


def _in_queue(request: JobRequest, queue: str) -> JobRequest:
    partition, _, cluster = queue.partition("@")
    asked = request.resources
    resources = dataclasses.replace(asked, partition=partition, cluster=cluster, pool=asked.partition)
    return dataclasses.replace(request, resources=resources)


def _exclusion(directives: list[Directive], destination: Destination) -> list[Directive]:
    """A second --exclude replaces the first, so ours repeats it. One that names a file cannot be added to."""
    earlier = effective_options(directives).get("exclude", "")
    nodes = ",".join(filter(None, (earlier, *destination.excluded_nodes)))
    return (
        [] if "/" in earlier else [read_directive(f"--exclude={directive_word(nodes)}", destination.exclusion_reason)]
    )


def _log_for_slurm(path: str) -> str:
    """To Slurm, % and a backslash in a file's name are patterns."""
    return path if path.isprintable() and not re.search(r"[%\\]", path) else os.devnull


def _extra_directives(text: str) -> list[Directive]:
    """blahpd prints them with `echo -e`, so a spelled-out \\n separates lines too."""
    if len(text) > MAX_EXTRA_SUBMIT_ARGS:
        raise BadRequest(f"BatchExtraSubmitArgs is too long: the limit is {MAX_EXTRA_SUBMIT_ARGS} characters.")
    lines = [line.strip() for line in re.split(r"[\r\n]|\\n", text)]
    if unprintable := next((line for line in lines if not line.replace("\t", " ").isprintable()), None):
        raise BadRequest(f"BatchExtraSubmitArgs holds control characters: {excerpt(unprintable)}")
    return [read_directive(line, "BatchExtraSubmitArgs") for line in lines if line]
