"""`make demo`, which checks its own results."""

import re

import pytest

from tests.support import site


@pytest.mark.site(timeout=600)
def test_the_demo_passes_and_ends_with_its_tables():
    output = site.run("python", "-m", "container.demo", cwd="/opt/blahp-py").stdout
    outcomes = re.findall(r"^\d+\.0 +\d+\.0 +\d+ +n[34] +[14] +\w+ +(.*)", output, re.MULTILINE)
    assert len(outcomes) == 13
    assert {"exit code 0", "exit code 3"} < set(outcomes)
    assert re.search(r"The owner waited \d+ s", output)
    assert re.search(r"starting from 0 on n\d\n +starting from [1-9]\d* on n\d\n +counted to 30\n", output)
    assert re.search(r"# blahp-py trace \d+\nCE job .*preempted.*# blahp-py report.*core-hours", output, re.DOTALL)
