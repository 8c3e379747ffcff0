"""Runs slurm_local_submit_attributes.sh as blahpd does, with the job's values as data."""

import re
from dataclasses import dataclass

from blahp_py.config.bash import run_bash, source_command
from blahp_py.config.loading import Config
from blahp_py.errors import BadRequest, SiteError
from blahp_py.translate.ad import STRING, SubmitAd
from blahp_py.translate.directives import PREFIX, Directive, read_directive
from blahp_py.translate.quoting import shell_word
from blahp_py.translate.request import JobRequest

# Names that steer bash or the programs it starts even when they are not set yet.
_RESERVED = re.compile(r"BASH.*|LD_.*|LC_.*|_.*|ENV|CDPATH|.*IGNORE|FUNCNEST|HIST.*|POSIXLY_CORRECT|TMOUT|TMPDIR")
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
        program = _assignments(variables, config.environment) + source_command(script.path)
    except OSError as error:
        raise SiteError(f"{script.path} cannot be read: {error.strerror}") from None
    lines = run_bash(program, f"The site script {script.path}", config.environment).replace("\r\n", "\n").split("\n")
    return SiteLines(
        directives=tuple(read_directive(line, str(script.path)) for line in lines if line.startswith(PREFIX)),
        shell="\n".join(line for line in lines if not line.startswith(PREFIX)).strip("\n"),
    )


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
        **{name: _single_line(name, ad.text(name) or "") for name in strings},
        **request.ce_requirements,
        **({"blah_opt_mpinodes": str(cores)} if cores else {}),
    }


def _single_line(name: str, value: str) -> str:
    """Site scripts echo values into directives, where a line break would start a line of the submitter's."""
    if "\n" in value or "\r" in value:
        raise BadRequest(f"{name} holds a line break, which cannot be passed to the site script. Remove it.")
    return value


def _assignments(variables: dict[str, str], environment: dict[str, str]) -> str:
    """A job cannot replace what bash or the environment has set, such as PATH or IFS."""
    lines = []
    for variable, value in variables.items():
        match = _VARIABLE.fullmatch(variable)
        if match and match[1] not in environment and not _RESERVED.fullmatch(match[1]):
            lines.append(f"[[ $_blahp_taken == *$'\\n'{match[1]}$'\\n'* ]] || {variable}={shell_word(value)}\n")
    return "_blahp_taken=$'\\n'$(compgen -v)$'\\nend'\n" + "".join(lines)
