"""A hosted CE's silence says nothing about its jobs. Only a sandbox that it has deleted does."""

import asyncio
import shutil

import pytest

from blahp_py.gateway.ending import schedd
from tests.support import ads
from tests.support.gridmanager import ad_text
from tests.support.simulation import Simulation

SANDBOX = "ce_9619_ce_12.0_1800000000"


class Login:
    """A GAHP that remote_gahp started has submitted one job, and has died before the CE could fetch its id."""

    def __init__(self, folder, monkeypatch, is_hosted=True):
        self._monkeypatch, self.sandboxes = monkeypatch, folder / "sandbox"
        self.sandbox = self.sandboxes / "0a1b/0a1b2c3d" / SANDBOX
        self.sandbox.mkdir(parents=True)
        monkeypatch.delenv("CONDOR_PARENT_ID", raising=False)
        monkeypatch.setenv("BLAHPD_LOCATION", str(folder))
        if not is_hosted:
            monkeypatch.delenv("BLAHPD_LOCATION")
        self.world = Simulation(folder)
        self.world.run(self.world.gateway.ping("slurm"))
        ad = ads.submit_ad(Iwd=str(self.sandbox), JobDirectory=f"home_bl_{SANDBOX}")
        self.world.run(self.world.gateway.submit(ad_text(ad)))
        self.world.kill()

    def let_a_local_gridmanager_in(self, queue):
        self._monkeypatch.delenv("BLAHPD_LOCATION")
        self._monkeypatch.setenv("CONDOR_PARENT_ID", "login:1:1")
        self._monkeypatch.setattr(schedd, "read_queue", lambda: queue)

    def state_after_another_gahp(self):
        self.world.restart()
        self.world.run(asyncio.sleep(200))
        self.world.run(self.world.gateway.stop(was_asked_to=False))
        self.world.kill()
        assert not self.world.failures
        [job] = self.world.slurm.queue.values()
        return job.state


@pytest.mark.parametrize(("is_hosted", "state"), [(True, "PENDING"), (False, "CANCELLED")])
def test_time_does_not_decide(tmp_path, monkeypatch, is_hosted, state):
    assert Login(tmp_path, monkeypatch, is_hosted).state_after_another_gahp() == state


@pytest.mark.parametrize("queue", [schedd.parse_queue("login", "login", ""), None], ids=["answers", "down"])
def test_nor_does_a_schedd_of_the_login_nodes_own(tmp_path, monkeypatch, queue):
    login = Login(tmp_path, monkeypatch)
    login.let_a_local_gridmanager_in(queue)
    assert login.state_after_another_gahp() == "PENDING"


def test_a_deleted_sandbox_does_but_not_a_missing_file_system(tmp_path, monkeypatch):
    login = Login(tmp_path, monkeypatch)
    shutil.rmtree(login.sandboxes)
    assert login.state_after_another_gahp() == "PENDING"
    login.sandboxes.mkdir()
    assert login.state_after_another_gahp() == "CANCELLED"
