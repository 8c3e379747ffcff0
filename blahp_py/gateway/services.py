"""What the parts of the gateway share."""

from dataclasses import dataclass, field

from blahp_py.concurrency.errands import Errands
from blahp_py.gateway.registry import Registry
from blahp_py.gateway.site import Site
from blahp_py.gateway.watching.poller import Pollers
from blahp_py.ledger.locks import Locks
from blahp_py.slurm.interface import Slurm


@dataclass(frozen=True)
class Services:
    site: Site
    slurm: Slurm
    pollers: Pollers
    registry: Registry
    locks: Locks
    files: Errands = field(default_factory=lambda: Errands("files", 200))
    """For what a request cannot do without. There are enough to spare some that hang on a job's file system."""
    readers: Errands = field(default_factory=lambda: Errands("read", 16))
    """For reading and translating ads, which can run the site's script."""
