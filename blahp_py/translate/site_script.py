"""Runs slurm_local_submit_attributes.sh as blahpd does, with the job's values as data."""

import os
import re
from dataclasses import dataclass

from blahp_py.config.bash import run_bash, source_command, source_text_command
from blahp_py.config.loading import Config, ShellFile
from blahp_py.errors import BadRequest, SiteError
from blahp_py.translate.ad import STRING, SubmitAd
from blahp_py.translate.directives import PREFIX, Directive, read_directive
from blahp_py.translate.quoting import shell_word
from blahp_py.translate.request import JobRequest
from blahp_py.translate.syntax import without_quotes

# Names that steer bash or the programs it starts even when they are not set yet.
_RESERVED = re.compile(r"BASH.*|LD_.*|LC_.*|_.*|ENV|CDPATH|.*IGNORE|FUNCNEST|HIST.*|POSIXLY_CORRECT|TMOUT|TMPDIR")
# Of the inherited environment, only these are kept from a job. Its PROJECT or WALLTIME beats the login's.
_KEPT_IF_INHERITED = re.compile(
    r".*PATH|HOME|USER|LOGNAME|SHELL.*|SHLVL|(OLD)?PWD|IFS|PS\d|E?UID|PPID|HOSTNAME|LANG|TZ|SLURM_.*|SBATCH_.*"
)
_VARIABLE = re.compile(r"([A-Za-z_]\w*)(\[\d+\])?", re.ASCII)
# The stock file is all comments in some releases, and in others one such block.
_ONE_GUARDED_BLOCK = re.compile(r'if \[ -n "\$(\w+)" \]; then\n(?:(?!.*\b(?:fi|else|elif)\b).*\n)+fi')


@dataclass(frozen=True, slots=True)
class SiteLines:
    directives: tuple[Directive, ...] = ()
    shell: str = ""


def run_site_script(config: Config, ad: SubmitAd, request: JobRequest) -> SiteLines:
    script = config.site_script
    if script is None or _prints_nothing(script.text, variables := _variables(config, ad, request)):
        return SiteLines()
    try:
        program = _assignments(variables, config.environment) + _source(script, config)
    except OSError as error:
        raise SiteError(f"{script.path} cannot be read: {error.strerror}") from None
    lines = run_bash(program, f"The site script {script.path}", config.environment).replace("\r\n", "\n").split("\n")
    return SiteLines(
        directives=tuple(read_directive(line, str(script.path)) for line in lines if line.startswith(PREFIX)),
        shell="\n".join(line for line in lines if not line.startswith(PREFIX)).strip("\n"),
    )


def _source(script: ShellFile, config: Config) -> str:
    if config.silent_home and script.path.is_relative_to(config.silent_home):
        return source_text_command(script.text)
    return source_command(script.path)


def _prints_nothing(text: str, variables: dict[str, str]) -> bool:
    code = "\n".join(line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#"))
    guarded = _ONE_GUARDED_BLOCK.fullmatch(code)
    return not code or bool(guarded and guarded[1] == "Walltime" and "Walltime" not in variables)


def _variables(config: Config, ad: SubmitAd, request: JobRequest) -> dict[str, str]:
    settings = config.settings
    names = list(ad) if settings.blah_pass_all_submit_attributes else settings.blah_pass_submit_attributes
    strings = [name for name in ("VirtualOrganisation", *names) if re.fullmatch(STRING, ad.source(name))]
    cores = request.resources.cores
    return {
        **{name: _single_line(name, without_quotes(ad.text(name) or "")) for name in strings},
        **request.ce_requirements,
        **({"blah_opt_mpinodes": str(cores)} if cores else {}),
    }


def _single_line(name: str, value: str) -> str:
    """Site scripts echo values into directives, where a line break would start a line of the submitter's."""
    if "\n" in value or "\r" in value:
        raise BadRequest(f"{name} holds a line break, which cannot be passed to the site script. Remove it.")
    return value


def _assignments(variables: dict[str, str], environment: dict[str, str]) -> str:
    """A job cannot replace what bash has set or needs, such as PATH or IFS, and none of its values is exported."""
    replaced, lines = [], []
    for variable, value in variables.items():
        match = _VARIABLE.fullmatch(variable)
        if not match or _RESERVED.fullmatch(name := match[1]):
            continue
        is_inherited = name in environment and environment[name] == os.environ.get(name)  # and not from blah.config
        if is_inherited and not _KEPT_IF_INHERITED.fullmatch(name):
            replaced.append(f"unset -v {name}\n")
        lines.append(f"[[ $_blahp_taken == *$'\\n'{name}$'\\n'* ]] || {variable}={shell_word(value)}\n")
    return "".join([*replaced, "_blahp_taken=$'\\n'$(compgen -v)$'\\nend'\n", *lines])
