"""Reads blahpd's configuration as blahpd's scripts do: by letting bash source it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from blahp_py.config.bash import run_bash, source_command
from blahp_py.errors import SiteError


def _is_yes(value: str) -> bool:
    return value.lower() in ("yes", "true")


def _split_on(separators: str) -> Callable[[str], list[str]]:
    return lambda value: [item for item in re.split(separators, value) if item]


KEYS: dict[str, Callable[[str], object]] = {
    "slurm_binpath": str,
    "blah_libexec_directory": str,
    "blah_debug_save_submit_info": str,
    "blah_job_env_confs": _split_on(r"[\s,]"),
    "blah_run_in_workdir": _is_yes,
    "blah_wn_temporary_home_dir": str,
    "blah_merge_paths": lambda value: value.lower() not in ("no", "false"),
    "blah_job_wrapper": str,
    "blah_shared_directories": _split_on(":"),
    "blah_pass_submit_attributes": _split_on(r"[\s,]"),
    "blah_pass_all_submit_attributes": _is_yes,
    "BLAHPD_ACCOUNTING_INFO_LOG": str,
    "blah_accounting_log_umask": str,
}
_PRINT_KEYS = "printf '%s\\0' " + " ".join(f'"${{{key}[*]-}}"' for key in KEYS) + " >&3\n"
# An inherited variable that steers sbatch counts only if the files export it.
_START = "exec 3>&1 >&2\nexport -n ${!SBATCH_@} SLURM_CLUSTERS SLURM_HINT\n"


@dataclass(frozen=True)
class BlahConfig:
    values: dict[str, tuple[object, Path]]
    """By setting: its value, and the file that gave it."""
    environment: dict[str, str]
    """With what the files exported, such as SLURM_CONF."""

    @property
    def sbatch_variables(self) -> dict[str, str]:
        names = ("SBATCH_", "SLURM_CLUSTERS", "SLURM_HINT")
        return {name: value for name, value in self.environment.items() if name.startswith(names)}


def read_blah_config(files: list[Path]) -> BlahConfig:
    name = " or ".join(map(str, files))
    steps = "".join(source_command(path) + _PRINT_KEYS for path in files)
    fields = run_bash(f"{_START}{steps}/usr/bin/env -0 >&3\n", name).split("\0")[:-1]
    exports_start = len(files) * len(KEYS)
    if len(fields) < exports_start:
        raise SiteError(f"{name} calls exit")
    environment = dict(entry.partition("=")[::2] for entry in fields[exports_start:])
    return BlahConfig(_last_values(files, fields), environment)


def _last_values(files: list[Path], fields: list[str]) -> dict[str, tuple[object, Path]]:
    texts: dict[str, tuple[str, Path]] = {}
    printed = iter(fields)
    for path in files:
        for key, text in zip(KEYS, printed, strict=False):
            if key not in texts or texts[key][0] != text:
                texts[key] = (text, path)
    return {key.lower(): (KEYS[key](text), path) for key, (text, path) in texts.items() if text}
