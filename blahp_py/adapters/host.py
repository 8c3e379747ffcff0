"""Puts the ports together. It needs a running event loop."""

import time
from random import Random

from blahp_py.adapters.folders import HostFolders
from blahp_py.adapters.schedd import LocalSchedd
from blahp_py.adapters.site import HostSite
from blahp_py.concurrency.threads import Threads
from blahp_py.config.places import Places
from blahp_py.gateway.ports import Ports
from blahp_py.job.attempt import Now
from blahp_py.ledger.database import Database
from blahp_py.ledger.ledger import Ledger
from blahp_py.ledger.location import ledger_folder
from blahp_py.ledger.locks import Locks
from blahp_py.slurm.transports import open_slurm


class SystemClock:
    def now(self) -> Now:
        return Now(time.time(), time.monotonic())


def host_ports() -> Ports:
    site = HostSite(Places.of_this_user())
    return Ports(
        clock=SystemClock(),
        random=Random(),
        site=site,
        slurm=open_slurm(lambda: site.config),
        folders=HostFolders(site),
        schedd=LocalSchedd(),
        ledger=Ledger(Database(ledger_folder), Threads("ledger", 1).run),
        locks=Locks(ledger_folder),
    )
