"""The commands that the manual gives, so that they are run as they are written."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def section(page, heading):
    parts = re.split(r"(?m)^##+ (.*)\n", (DOCS / page).read_text())
    return dict(zip(parts[1::2], parts[2::2], strict=True))[heading]


def blocks(page, heading):
    return re.findall(r"```\w*\n(.*?)```", section(page, heading), re.DOTALL)
