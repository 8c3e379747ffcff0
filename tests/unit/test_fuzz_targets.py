"""The fuzzer's checks on its own examples and every start of them, so that they keep working between runs of it."""

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_an_input_may_be_cut_anywhere(name):
    check, examples = TARGETS[name]
    for example in examples:
        for end in range(len(example) + 1):
            check(example[:end])
