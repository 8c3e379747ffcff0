"""`blahp-py doctor`, and what it finds."""

import json
from pathlib import Path

from tests.support import site


class Report:
    def __init__(self, *options, program=("blahp-py",), users=("pilot",), **run_options):
        named = [f"--user={user}" for user in users]
        done = site.run(*program, "doctor", "--json", *named, *options, check=False, **run_options)
        assert not done.stderr
        self.checks = {each["check"]: each for each in json.loads(done.stdout)["checks"]}
        assert done.returncode == (1 if self.having("fault") else 0)

    def having(self, status):
        return {name for name, each in self.checks.items() if each["status"] == status}

    def findings(self, *checks):
        """Of those checks, or of all."""
        return [finding for name in checks or self.checks for finding in self.checks[name]["findings"]]

    def expect(self, *expected):
        """Each is "check level", words of the problem or the fix, and words of the line named (or of the place)."""
        for kind, words, line in expected:
            check, level = kind.split()
            found = [
                (each["level"], f"{each['problem']} {each['fix']}", text_at(each["place"]))
                for each in self.findings(check)
            ]
            assert any(level == a and words in b and line in c for a, b, c in found), (kind, words, line, found)


def text_at(place):
    path, _, number = place.partition(":")
    return Path(path).read_text().split("\n")[int(number) - 1] if number else place
