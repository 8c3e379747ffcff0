"""SQLite here. tests/site/test_archive_postgresql.py runs the same tests on PostgreSQL."""

import contextlib

import pytest
import sqlalchemy as sa

from blahp_py.archive.database import Archive
from tests.support.archive import Gateway


@pytest.fixture
def archive(tmp_path):
    with contextlib.closing(Archive(sa.make_url(f"sqlite:///{tmp_path}/archive.sqlite"), gateway="ce1")) as opened:
        yield opened


@pytest.fixture
def archive_argument(archive):
    return archive.url.database


@pytest.fixture
def gateway(archive, tmp_path):
    return Gateway(tmp_path / "ce1", archive)
