import functools

import pytest

from tests.support.translation import BatchRun, SiteFiles


@pytest.fixture
def site_files(tmp_path):
    return SiteFiles(tmp_path / "etc")


@pytest.fixture
def job(site_files, tmp_path):
    return functools.partial(BatchRun, site_files, tmp_path / "iwd")
