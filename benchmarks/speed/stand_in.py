"""Our GAHP over a stand-in for Slurm whose jobs end at once. A real one takes hours to run 200,000 jobs on one host."""

import dataclasses
import itertools
import time
from pathlib import Path

from blahp_py.adapters.host import host_ports
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.tag import Tag
from blahp_py.protocol import shell
from blahp_py.slurm.interface import NoAccounting
from blahp_py.translate.placement import Placement


class InstantSlurm:
    def __init__(self):
        self._ids = itertools.count(1_000_000)
        self._ended = {}

    async def submit(self, job, seconds):
        slurm_id, now = str(next(self._ids)), int(time.time())
        _leave_exit_record(Path(Placement(Tag.parse(job.name), job.workdir).folder), slurm_id, now)
        times = {"submitted_at": now, "started_at": now, "ended_at": now}
        self._ended[slurm_id] = SlurmJob(slurm_id, job.name, "COMPLETED", node="n1", workdir=job.workdir, **times)
        return slurm_id, ""

    async def jobs(self, cluster):
        """Each job is listed once and then forgotten."""
        listed, self._ended = self._ended, {}
        return listed

    async def look_up(self, cluster, ids):
        return {}

    async def history(self, cluster, ids, since):
        raise NoAccounting("the stand-in keeps no history")


def _leave_exit_record(folder, slurm_id, now):
    (folder / "claim").symlink_to(slurm_id)
    (folder / "record").write_text(f"version=1\nstarted={now}\nnode=n1\nexit_code=0\nended={now}\n")
    (folder / "ended").write_text("\n")


if __name__ == "__main__":
    shell.host_ports = lambda: dataclasses.replace(host_ports(), slurm=InstantSlurm())
    shell.main()
