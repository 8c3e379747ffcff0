"""What a seed decides before a run begins: the site, the workload, and which kinds of fault strike."""

from dataclasses import dataclass

from blahp_py.config.pools import Pool, Target
from blahp_py.config.settings import Settings
from blahp_py.job.orphans import Caller
from tests.simulation.faults import FAULTS, LOSES_LEDGER
from tests.simulation.truth import ENDLESS, Payload

JOBS = 600
BUSY_SECONDS = 300


@dataclass(frozen=True)
class Plan:
    """By default, a plain site on which nothing goes wrong."""

    epoch: float = 1_800_000_000
    settings: Settings = Settings(node_guard_failures=0)  # noqa: RUF009
    faults: tuple = ()
    strikes: int = 0
    second_gateway: str = ""
    caller: Caller = Caller.SCHEDD
    is_staged: bool = False
    has_accounting: bool = True
    min_job_age: float = 300
    nfs_lag: float = 0
    probe_interval: float = 60
    saving_delay: float = 1
    jobs_of_blahpd: int = 0
    may_reuse_ids: bool = True
    guard_case: str = ""
    has_resuming_jobs: bool = False

    @property
    def is_hosted(self):
        return self.caller is Caller.HOSTED_CE

    @property
    def mounts(self):
        return ["staging"] if self.is_staged else ["home", "scratch"]

    @property
    def requeues(self):
        return self.settings.on_preemption == "requeue" or self.has_resuming_jobs

    def payload(self, chance):
        to_stop = chance.choice((0, 0, 2, 20, 100))
        if self.guard_case == "all fail":
            return Payload(chance.uniform(0, 2), exit_code=1)
        roll = chance.random()
        if roll < 0.02:
            return Payload(ENDLESS, seconds_to_stop=to_stop)
        if roll > 0.85 and self.has_resuming_jobs:
            resumes = chance.choice(("always", "once saved"))
            return Payload(chance.choice((5, 70, 200)), seconds_to_stop=to_stop, resumes=resumes)
        if roll > 0.25:
            return Payload(chance.choice((0.1, 5, 20, 70)), seconds_to_stop=to_stop)
        # With the guard on, chance would sooner or later put five quick failures in a row on a healthy node.
        seconds = 70 if self.guard_case else chance.choice((0.1, 5, 70))
        if roll < 0.07:
            return Payload(seconds, signal=chance.choice((6, 11)), seconds_to_stop=to_stop)
        return Payload(seconds, exit_code=chance.choice((1, 3, 70, 74, 75, 139)), seconds_to_stop=to_stop)


def draw_plan(chance):
    """A run has only some kinds of fault, so that each meets the others often."""

    def one_in(number):
        return chance.randrange(number) == 0

    kinds = chance.sample(sorted(FAULTS), chance.choice((3, 6, 12, len(FAULTS))))
    second_gateway = chance.choice(("", "", "", "on another host", "with another Slurm"))
    has_pool = second_gateway != "with another Slurm" and one_in(6)
    jobs_of_blahpd = 10 if one_in(5) else 0
    # Only the ledger tells apart two Slurm jobs that have had one id on one day. docs/faults.md states that limit.
    may_reuse_ids = not (jobs_of_blahpd or LOSES_LEDGER & set(kinds))
    kinds = [kind for kind in kinds if may_reuse_ids or kind != "state_lost"]
    guard_case = chance.choice(("all fail", "black hole")) if one_in(20) else ""
    min_job_age = 2 if one_in(6) else 300
    settings = Settings(
        on_preemption=chance.choice(("report", "report", "hold", "requeue")),
        node_guard_failures=5 if guard_case else 0,
        pools=(Pool("pool", (Target("backfill", "alpha"), Target("backfill", "beta"))),) if has_pool else (),
    )
    return Plan(
        epoch=1_800_000_000 + chance.uniform(0, 86400),
        settings=settings,
        faults=tuple(kinds),
        strikes=chance.choice((5, 20, 40)),
        second_gateway=second_gateway,
        caller=Caller.HOSTED_CE if not second_gateway and one_in(8) else Caller.SCHEDD,
        is_staged=one_in(4),
        has_accounting=not one_in(4),
        min_job_age=min_job_age,
        nfs_lag=60 if min_job_age > 60 and one_in(4) else 0,
        probe_interval=chance.choice((10, 60, 60, 60)),
        saving_delay=chance.choice((0.1, 1, 5)),
        jobs_of_blahpd=jobs_of_blahpd,
        may_reuse_ids=may_reuse_ids,
        guard_case=guard_case,
        has_resuming_jobs=one_in(2),
    )
