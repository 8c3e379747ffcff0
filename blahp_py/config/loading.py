"""Reads all of a site's files into one value. A fault is noted, not raised: status and cancel go on with the rest."""

import contextlib
import dataclasses
import os
import re
import tomllib
import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from blahp_py.config.bash import read_shell_file
from blahp_py.config.blah_config import read_blah_config
from blahp_py.config.places import Places
from blahp_py.config.pools import read_pools
from blahp_py.config.settings import Settings
from blahp_py.errors import SiteError
from blahp_py.text import excerpt

_TYPES = typing.get_type_hints(Settings)
_TYPE_NAMES = {bool: "true or false", str: "a string in quotes", int: "a whole number", float: "a number"}
_FORMS = {
    "slurmrestd_url": (
        r"(unix:/.+|https://([\w.-]+|\[[\w:]+\])(:[0-9]{1,5})?(/[\w./~-]*)?)?",
        "unix:/PATH or https://HOST",
    ),
    "max_submits_per_second": (r"[0-9]+(\.[0-9]+)?", "0, for no limit, or more"),
    "staging_dir": (r"([/~].*)?", "an absolute path"),
    "retention_days": (r"[1-9][0-9]{0,4}", "a number of days from 1 to 99999"),
    "node_guard_failures": (r"[0-9]{1,4}", "0, for no guard, or a number of jobs up to 9999"),
    "node_guard_block_minutes": (r"(?![0.]+$)[0-9]{1,5}(\.[0-9]+)?", "a number of minutes above 0"),
    "retire_after_days": (r"[0-9]{1,5}(\.[0-9]+)?", "a number of days from 0 to 99999"),
    "blah_accounting_log_umask": (r"[0-7]{1,4}", "an octal umask"),
}


@dataclass(frozen=True)
class ShellFile:
    path: Path
    text: str


@dataclass
class Config:
    settings: Settings = field(default_factory=Settings)
    sources: dict[str, Path] = field(default_factory=dict)
    """For each setting that is not at its default, the file that set it."""
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    site_script: ShellFile | None = None
    environment_files: list[ShellFile] = field(default_factory=list)
    templates: dict[str, ShellFile] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def check(self) -> None:
        if self.faults:
            raise SiteError(self.faults[0])


def load_config(places: Places) -> Config:
    config = Config()
    for load in _load_blah_config, _load_toml_files, _load_site_script, _load_environment_files, _load_templates:
        with _noting_faults(config):
            load(config, places)
    return config


def checked_config() -> Config:
    """This user's, for a command that must not go on with a broken one."""
    config = load_config(Places.of_this_user())
    config.check()
    return config


def fingerprint(places: Places, config: Config) -> list[object]:
    """Differs whenever `load_config` would give something new."""
    try:
        paths = [*places.blah_config_files(), *places.toml_files(), *places.template_files(), places.site_script()]
        paths += _readable_environment_files(config)
        return [(path, (found := path.stat()).st_ctime_ns, found.st_size) for path in paths if path]
    except OSError as error:
        return [str(error)]


@contextlib.contextmanager
def _noting_faults(config: Config) -> Iterator[None]:
    try:
        yield
    except SiteError as error:
        config.faults.append(error.cause)
    except OSError as error:
        config.faults.append(f"{error.filename} cannot be read: {error.strerror}")


def _load_blah_config(config: Config, places: Places) -> None:
    if files := places.blah_config_files():
        found = read_blah_config(files)
        config.environment = found.environment
        for key, (value, path) in found.values.items():
            _set(config, key, value, path)


def _load_toml_files(config: Config, places: Places) -> None:
    for path in places.toml_files():
        with _noting_faults(config):
            for key, value in _parse_toml(path).items():
                _set(config, key.lower(), value, path)


def _parse_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SiteError(f"{path} is not TOML in UTF-8: {error}") from None


def _load_site_script(config: Config, places: Places) -> None:
    if path := places.site_script():
        config.site_script = ShellFile(path, read_shell_file(path))


def _readable_environment_files(config: Config) -> list[Path]:
    return [Path(name) for name in config.settings.blah_job_env_confs if os.access(name, os.R_OK)]


def _load_environment_files(config: Config, _places: Places) -> None:
    config.environment_files = [ShellFile(path, read_shell_file(path)) for path in _readable_environment_files(config)]


def _load_templates(config: Config, places: Places) -> None:
    config.templates = {path.name: ShellFile(path, read_shell_file(path)) for path in places.template_files()}


def _set(config: Config, key: str, value: object, path: Path) -> None:
    if key not in _TYPES:
        config.faults.append(f"{path}: unknown setting {excerpt(key)}; the settings are {', '.join(_TYPES)}")
        return
    try:
        checked = _with_pools(config.settings, value) if key == "pools" else _checked(key, value)
        config.settings = dataclasses.replace(config.settings, **{key: checked})
        config.sources[key] = path
    except ValueError as expected:
        instead = "" if key == "pools" else f", not {excerpt(repr(value))}"
        config.faults.append(f"{path}: {key} must be {expected}{instead}")


def _with_pools(settings: Settings, table: object) -> Any:
    """A later file replaces only the pools that it names."""
    return tuple({pool.name: pool for pool in (*settings.pools, *read_pools(table))}.values())


def _checked(key: str, value: object) -> Any:
    """The value as the setting's type, or a ValueError that says what was expected."""
    kind = _TYPES[key]
    if any("\0" in str(item) for item in (value if isinstance(value, list) else [value])):
        raise ValueError("free of NUL characters")
    if typing.get_origin(kind) is Literal:
        return _one_of(typing.get_args(kind), value)
    if typing.get_origin(kind) is tuple:
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise ValueError("a list of strings")
        return tuple(value)
    if type(value) is not kind and (type(value), kind) != (int, float):
        raise ValueError(_TYPE_NAMES[kind])
    if key in _FORMS and not re.fullmatch(_FORMS[key][0], str(value)):
        raise ValueError(_FORMS[key][1])
    return value


def _one_of(choices: tuple[str, ...], value: object) -> str:
    if (choice := str(value).lower()) not in choices:
        raise ValueError("one of " + ", ".join(f'"{choice}"' for choice in choices))
    return choice
