"""What all commands share."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.translation import write


def test_text_that_the_locale_lacks_is_spelled_out(tmp_path):
    write(tmp_path / ".config/blahp-py/config.d/own.toml", 'staging_dir = "/srv/größe"')
    environment = os.environ | {"HOME": str(tmp_path), "PYTHONIOENCODING": "ascii"}
    command = [Path(sys.executable).with_name("blahp-py"), "config"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (r"/srv/gr\xf6\xdfe" in done.stdout, done.stderr) == (True, "")
