"""`blahp-py config`"""

import dataclasses
import json

from blahp_py.admin.common.lines import place_of_setting
from blahp_py.admin.common.output import JsonOption, print_json, print_table
from blahp_py.config.loading import Config, load_config
from blahp_py.config.places import Places

JSON_VERSION = 1


def command(as_json: JsonOption = False) -> None:
    """Show each setting's value, and the file and line that set it."""
    config = load_config(Places.of_this_user())
    values, files = dataclasses.asdict(config.settings), _files(config)
    if as_json:
        settings = {name: {"value": value, "from": _source(config, name)} for name, value in values.items()}
        print_json({"version": JSON_VERSION, "settings": settings, "files": files, "faults": config.faults})
    else:
        rows = [(name, json.dumps(value, ensure_ascii=False), _source(config, name)) for name, value in values.items()]
        print_table(["setting", "value", "from"], [*rows, *((role, "", path) for role, path in files.items())])
    config.check()


def _source(config: Config, name: str) -> str:
    return place_of_setting(config.sources[name], name) if name in config.sources else "default"


def _files(config: Config) -> dict[str, str]:
    files = {f"template {name}": str(file.path) for name, file in config.templates.items()}
    return files | ({"site script": str(config.site_script.path)} if config.site_script else {})
