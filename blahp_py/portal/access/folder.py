"""Where the portal's settings and tokens are. Both hold secrets, so they are not in config.d, which jobs can read."""

import os
from pathlib import Path

from blahp_py.config.places import Places

SETTINGS_FILE = "portal.toml"
TOKENS_FILE = "tokens.json"


def access_folder() -> Path:
    """The user's own if it has settings, and else the site's. Only root keeps tokens there without settings."""
    site, own = Places.of_this_user().own_folders
    if os.path.lexists(own / SETTINGS_FILE):
        return own
    return site if os.geteuid() == 0 or os.path.lexists(site / SETTINGS_FILE) else own
