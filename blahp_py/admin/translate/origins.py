"""Says of each directive what made it, on which line, and what beats it."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from blahp_py.admin.common.lines import place_of_setting, places_of
from blahp_py.admin.translate.ads import has
from blahp_py.admin.translate.chain import Preview
from blahp_py.backfill import orders
from blahp_py.config.loading import Config, ShellFile
from blahp_py.config.settings import Settings
from blahp_py.guard import avoidance
from blahp_py.host.shipped import shipped_folder
from blahp_py.translate.directives import PREFIX, Directive
from blahp_py.translate.templates import DIRECTIVES, SCRIPT
from blahp_py.translate.translator import Translator

_MARK = "blahp-py-line"


@dataclass(frozen=True)
class Origin:
    directive: str
    made_by: str
    place: str
    overridden: dict[str, str]
    """By option: what beats it."""
    options: dict[str, str]


def origins(preview: Preview, config: Config) -> list[Origin]:
    directives = preview.translation.directives
    return [
        Origin(
            directive=each.text,
            made_by=_made_by(each, preview, config),
            place=place or _place_in_site_script(each, config),
            overridden=_overridden(each, directives[index + 1 :], preview),
            options=dict(each.options),
        )
        for index, (each, place) in enumerate(zip(directives, _template_places(preview, config), strict=True))
    ]


def _made_by(directive: Directive, preview: Preview, config: Config) -> str:
    if directive in preview.site_lines.directives:
        return "site script"
    return ", ".join(_with_value(cause, preview, config) for cause in directive.origin.split(", "))


def _with_value(cause: str, preview: Preview, config: Config) -> str:
    if (name := cause.removeprefix("setting ")) != cause and hasattr(config.settings, name):
        place = place_of_setting(config.sources[name], name) if name in config.sources else "default"
        return f"{cause} = {str(getattr(config.settings, name)).lower()} ({place})"
    if source := preview.ad.source(cause):
        return f"{_name_in_job(cause, preview)} = {source}"
    return cause


def _name_in_job(name: str, preview: Preview) -> str:
    job = preview.grid_job or ()
    others = {"Queue": "BatchQueue", "GPUNumber": "RequestGPUs"}
    return next((each for each in (f"remote_{name}", others.get(name, name)) if has(job, each)), name)


def _overridden(directive: Directive, later: list[Directive], preview: Preview) -> dict[str, str]:
    winners = {name: f"{each.text} from {each.origin}" for each in later for name, _ in each.options}
    winners |= {name: f"--{name}={value} on sbatch's command line" for name, value in preview.command_line.items()}
    return {name: winners[name] for name, _ in directive.options if name and name in winners}


def _place_in_site_script(directive: Directive, config: Config) -> str:
    """A script computes its lines, so the line is given only where one alone spells the option."""
    if directive.origin.startswith(avoidance.ORIGIN):
        return str(orders.PATH)
    if not config.site_script or directive.origin != str(config.site_script.path):
        return ""
    option = re.match(r"[\w-]*", directive.text)
    found = places_of(config.site_script.path, rf"(?-i:(?<![\w-]){option[0] if option else ''}(?![\w-]))")
    return found[0] if len(found) == 1 else directive.origin


def _template_places(preview: Preview, config: Config) -> list[str]:
    """Jinja2 keeps no line numbers, so this renders again with each #SBATCH line marked."""
    translator, places = _marking_translator(config.settings, tuple(config.templates.items()))
    directives = translator.translate(
        preview.request, preview.site_lines, preview.placement, preview.destination
    ).directives
    marks = (dict(each.options).get(_MARK, "") for each in directives)
    return [places[int(mark)] if mark.isdecimal() and int(mark) < len(places) else "" for mark in marks]


@functools.lru_cache(maxsize=1)
def _marking_translator(settings: Settings, own: tuple[tuple[str, ShellFile], ...]) -> tuple[Translator, list[str]]:
    """With the place that each mark stands for. Compiling takes far longer than rendering."""
    path = shipped_folder("templates") / DIRECTIVES
    unchanged = ShellFile(path, f'{{% extends "default/{DIRECTIVES}" %}}')
    files = {DIRECTIVES: unchanged, f"default/{DIRECTIVES}": ShellFile(path, path.read_text("utf-8")), **dict(own)}
    places: list[str] = []
    marked = {name: file if name == SCRIPT else _marked(file.path, file.text, places) for name, file in files.items()}
    return Translator(Config(settings, templates=marked)), places


def _marked(path: Path, template: str, places: list[str]) -> ShellFile:
    lines = []
    for number, line in enumerate(template.split("\n"), 1):
        lines.append(line.replace(f"{PREFIX} ", f"{PREFIX} --{_MARK}={len(places)} "))
        places.append(f"{path}:{number}")
    return ShellFile(path, "\n".join(lines))
