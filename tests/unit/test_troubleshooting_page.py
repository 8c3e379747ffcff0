"""docs/troubleshooting.md has a row for each reason that can hold a job, and none for a reason that is gone."""

import ast
import re

from blahp_py.job import status
from blahp_py.job.attempt import End
from tests.unit.test_reference_pages import ROOT, first_column

PHRASES = first_column("troubleshooting.md", "The site", "The job", "Held after it reached Slurm")
MODULES = [
    ast.parse(path.read_text())
    for pattern in (
        "errors.py",
        "adapters/**/*.py",
        "gateway/*.py",
        "guard/node*.py",
        "job/*.py",
        "protocol/*.py",
        "translate/*.py",
    )
    for path in sorted(ROOT.glob(f"blahp_py/{pattern}"))
]
# A failed ping or hold request holds nothing, and a gridmanager that has left reads nothing.
NO_HOLD = ("Slurm does not answer", "has already ended", "The gridmanager left")
# These are the start or the end of reasons that are put together elsewhere.
FRAGMENTS = ("Launch failed", "…. Check the file, then release the job.")


def wording(node):
    """A string's text, with … for each field."""
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def reasons():
    for call in (node for module in MODULES for node in ast.walk(module) if isinstance(node, ast.Call)):
        name = ast.unparse(call.func)
        if name in ("GatewayError", "BadRequest", "Blocked"):
            yield wording(call.args[0])
        elif name == "Verdict" and End[call.args[0].attr] in status._HOLD_CODES:
            yield wording(call.args[1])


def has_row(reason):
    return any(re.search(".*".join(map(re.escape, phrase.split(" … "))), reason) for phrase in PHRASES)


def test_each_reason_has_a_row():
    found = set(reasons()) - {"", *FRAGMENTS}
    assert "Input transfer failed" in found
    assert [each for each in found if not has_row(each) and not any(part in each for part in NO_HOLD)] == []


def test_each_row_has_a_reason():
    texts = [wording(node) for module in MODULES for node in ast.walk(module)]
    texts += [path.read_text() for path in (*ROOT.glob("templates/*"), *ROOT.glob("job_router/condor/*"))]
    assert [part for phrase in PHRASES for part in phrase.split(" … ") if not any(part in text for text in texts)] == []
