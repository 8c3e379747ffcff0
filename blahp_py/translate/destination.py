"""What the backfill policies add to a job's own request."""

from dataclasses import dataclass

from blahp_py.config.pools import Pool
from blahp_py.config.settings import Settings
from blahp_py.translate.request import JobRequest


@dataclass(frozen=True, slots=True)
class Destination:
    queue: str = ""
    """`partition` or `partition@cluster`, in place of the pool that the job named. Empty for its first."""
    excluded_nodes: tuple[str, ...] = ()
    exclusion_reason: str = ""


AS_REQUESTED = Destination()


def pool_of(request: JobRequest, settings: Settings) -> Pool | None:
    return None if request.resources.cluster else settings.pool(request.resources.partition)
