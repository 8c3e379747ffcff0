import pytest

from tests.support.translation import SiteFiles


@pytest.fixture
def site_files(tmp_path):
    return SiteFiles(tmp_path)
