"""Where a site and a user keep their files."""

import os
import re
from pathlib import Path
from typing import NamedTuple

SITE_SCRIPT = "slurm_local_submit_attributes.sh"
_CE_CONFIG = Path("/etc/condor-ce/condor_config")
_LEFTOVER = re.compile(r"[.#].*|.*(?:~|\.rpm(?:new|save|orig)|\.dpkg-\w+)", re.DOTALL)
"""What editors and package managers leave beside a file."""


class Places(NamedTuple):
    """In each tuple, a later path beats an earlier one."""

    own_folders: tuple[Path, ...]
    blah_configs: tuple[Path, ...]
    site_scripts: tuple[Path, ...]

    @classmethod
    def of_this_user(cls) -> "Places":
        home, remote = Path.home(), os.environ.get("BLAHPD_LOCATION")
        named = (os.environ.get("BLAHPD_CONFIG_LOCATION"), remote and f"{remote}/etc/blah.config")
        blah_config = Path(next((path for path in named if path and os.access(path, os.R_OK)), "/etc/blah.config"))
        script_folders = ["/etc/blahp", *([f"{remote}/etc/blahp"] if remote else []), f"{home}/.blah"]
        return cls(
            own_folders=(Path("/etc/blahp-py"), home / ".config/blahp-py"),
            blah_configs=(blah_config, home / ".blah/user.config"),
            site_scripts=tuple(Path(folder, SITE_SCRIPT) for folder in script_folders),
        )

    def toml_files(self) -> list[Path]:
        return [path for folder in self.own_folders for path in _files_in(folder / "config.d", ".toml")]

    def template_files(self) -> list[Path]:
        return [path for folder in self.own_folders for path in _files_in(folder / "templates", ".j2")]

    def blah_config_files(self) -> list[Path]:
        return [
            path
            for config in self.blah_configs
            for path in (config, *_files_in(Path(f"{config}.d"), ""))
            if os.access(path, os.R_OK) and path.is_file()
        ]

    def site_script(self) -> Path | None:
        return next((path for path in reversed(self.site_scripts) if os.access(path, os.R_OK)), None)


def condor_environment(config: Path | None = None) -> dict[str, str]:
    """For HTCondor's tools. Unless a file is named, here or by CONDOR_CONFIG, a CE's beats the host's own."""
    if config is None and "CONDOR_CONFIG" not in os.environ and _CE_CONFIG.exists():
        config = _CE_CONFIG
    return os.environ | ({"CONDOR_CONFIG": str(config.absolute())} if config else {})


def _files_in(folder: Path, suffix: str) -> list[Path]:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [folder / name for name in sorted(names) if name.lower().endswith(suffix) and not _LEFTOVER.fullmatch(name)]
