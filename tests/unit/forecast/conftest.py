import time

import pytest


@pytest.fixture(autouse=True)
def zone(monkeypatch):
    """UTC, until a test calls it with another."""

    def choose(name):
        patch.setenv("TZ", name)
        time.tzset()

    with monkeypatch.context() as patch:
        choose("UTC")
        yield choose
    time.tzset()
