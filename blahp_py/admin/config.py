"""`blahp-py config`"""

import dataclasses
import json

from blahp_py.admin.output import print_table
from blahp_py.config.loading import load_config
from blahp_py.config.places import Places


def command() -> None:
    """Show each setting's value and where it came from."""
    config = load_config(Places.of_this_user())
    values = dataclasses.asdict(config.settings)
    rows = [(name, json.dumps(value), config.sources.get(name, "default")) for name, value in values.items()]
    print_table(["setting", "value", "from"], rows)
    config.check()
