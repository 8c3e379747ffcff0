"""A home whose file system hangs or fails, while the jobs live elsewhere."""

import builtins
import errno
import io
import os
import threading

import pytest

from blahp_py.adapters.site_files import SiteFiles
from blahp_py.config import home
from blahp_py.config.places import SITE_SCRIPT
from blahp_py.errors import GatewayError
from blahp_py.translate.request import read_request
from blahp_py.translate.site_script import run_site_script
from tests.support.site import wait
from tests.support.translation import TOML, submit_ad


class FileServer:
    """While it is down, each call on a path below `root` hangs, or fails with `error`."""

    def __init__(self, root, monkeypatch):
        self.root = root
        self.is_up = threading.Event()
        self.is_up.set()
        self.error = None
        for module, name in (os, "stat"), (os, "access"), (os, "listdir"), (io, "open"), (builtins, "open"):
            monkeypatch.setattr(module, name, self._served(getattr(module, name)))

    def _served(self, call):
        def served(path, *arguments, **options):
            if str(path).startswith(str(self.root)) and not self.is_up.is_set():
                assert threading.current_thread() is not threading.main_thread(), f"{path} would hang a submission"
                if self.error:
                    raise OSError(self.error, os.strerror(self.error))
                self.is_up.wait()
            return call(path, *arguments, **options)

        return served


@pytest.fixture(params=[None, errno.EIO], ids=["hangs", "fails"])
def server(request, site_files, monkeypatch):
    server = FileServer(site_files.root / "user", monkeypatch)
    server.error = request.param
    yield server
    server.is_up.set()


@pytest.fixture
def site(site_files, server):
    return SiteFiles(site_files.places._replace(home=server.root))


def config_while_down(site, server, monkeypatch):
    server.is_up.clear()
    with monkeypatch.context() as impatient:
        impatient.setattr(home, "FIRST_PATIENCE", 0.1)
        impatient.setattr(home, "PATIENCE", 0.1)
        return site.refresh().config


def test_the_users_files_count_as_last_read(site, site_files, server, monkeypatch):
    site_files.write("user/user.config", "slurm_binpath=/mine")
    site_files.write(f"user/{SITE_SCRIPT}", "echo mine")
    site.refresh()
    site_files.write("user/user.config", "slurm_binpath=/changed")
    config, ad = config_while_down(site, server, monkeypatch), submit_ad()
    assert (config.faults, config.settings.slurm_binpath) == ([], "/mine")
    assert run_site_script(config, ad, read_request(ad)).shell == "mine"
    server.is_up.set()
    wait(lambda: site.refresh().config.settings.slurm_binpath == "/changed", "the change")


def test_a_home_that_has_never_answered_stops_only_the_jobs_in_it(site, site_files, server, monkeypatch):
    site_files.write("user/user.config", "slurm_binpath=/mine")
    config_while_down(site, server, monkeypatch)
    site_files.write(TOML, "retention_days = 7")
    config = config_while_down(site, server, monkeypatch)
    assert (config.faults, config.settings.retention_days, config.settings.slurm_binpath) == ([], 7, "")
    config.check_for("/spool/12")
    with pytest.raises(GatewayError, match="gave no answer"):
        config.check_for(f"{server.root}/job")
    server.is_up.set()
    wait(lambda: site.refresh().config.settings.slurm_binpath == "/mine", "the user's setting")
    site.config.check_for(f"{server.root}/job")
