"""What the backfill policies add to a job's own request."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Steering:
    queue: str = ""
    """`partition` or `partition@cluster`, in place of the pool that the job named."""
    excluded_nodes: tuple[str, ...] = ()
    exclusion_reason: str = ""


UNSTEERED = Steering()
