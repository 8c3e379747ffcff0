"""One run: jobs come and faults strike for five minutes, the queues drain, and then all must be quiet."""

import logging
from collections import Counter
from datetime import date
from random import Random

from blahp_py.job.life import stage_of
from tests.simulation.checks import Checks, Violation
from tests.simulation.faults import FAULTS
from tests.simulation.folders import FileSystem
from tests.simulation.host import Host
from tests.simulation.loop import PROCESS, START, VirtualLoop
from tests.simulation.plan import BUSY_SECONDS, JOBS, draw_plan
from tests.simulation.schedd import Schedd
from tests.simulation.slurm import Cluster
from tests.simulation.slurm_port import PARKED, Network
from tests.simulation.truth import ENDLESS, Payload, Try

WATCH_INTERVAL = 60
LONGEST_FAULT = 600
LONGEST_DRAIN = 6 * 3600
SETTLING_SECONDS = 700
QUIET_SECONDS = 600


class World:
    def __init__(self, seed, plan=None):
        self.seed, self.chance = seed, Random(seed)
        self.plan = plan = plan or draw_plan(self.chance)
        self.loop, self.checks, self.disk = VirtualLoop(), Checks(self), FileSystem(self)
        self.disk.lag = plan.nfs_lag
        self.jobs, self.tries, self.timeline, self.requests = {}, {}, [], []
        self.proxies_copied, self.failed_nodes, self.announced = set(), set(), set()
        self.violation, self.strikes = None, Counter()
        self.last_restart = 0
        self._beliefs = []
        self.schedds = [Schedd(self, "ce1", Host(self))]
        if plan.second_gateway == "on another host":
            self.schedds.append(Schedd(self, "ce2", Host(self)))
        elif plan.second_gateway:
            self.schedds.append(Schedd(self, "ce2", self.schedds[0].host, cluster="beta"))
        has_beta = plan.settings.pools or plan.second_gateway == "with another Slurm"
        self.clusters = {name: Cluster(self, name, 8, 15) for name in ("alpha", "beta")[: 2 if has_beta else 1]}
        self.networks = {name: Network() for name in self.clusters}
        if has_beta and not plan.settings.pools and not plan.may_reuse_ids:
            self.clusters["beta"].skip_ids(100_000)

    def run(self):
        """Returns the first violation, or None."""
        self.loop.later(0, self._begin)
        return self._run_loop()

    def play(self, script):
        """Runs a test's own story, an async function of the world, in place of the seed's. Returns its result."""
        task = self.loop.new_process("the test").start(script(self))
        task.add_done_callback(lambda _: setattr(self.loop, "is_over", True))
        assert self._run_loop() is None, self.story()
        return task.result()

    def logged(self, words):
        return [values[1] for _, subject, _, values in self.timeline if subject == "log" and words in values[1]]

    def _run_loop(self):
        handler, log = _LogToTimeline(self), logging.getLogger("blahp_py")
        log.addHandler(handler)
        log.propagate = False
        try:
            self.loop.run()
        finally:
            log.removeHandler(handler)
            log.propagate = True
            for request in self.requests:
                request.close()
        return self.violation

    def true_time(self):
        return self.plan.epoch + self.loop.now

    def note(self, job, text, *values):
        if not self.loop.is_over:
            self.timeline.append((self.loop.now, job, text, values))

    def fail(self, violation):
        if not self.loop.is_over:
            self.violation, self.loop.is_over = violation, True
            self._beliefs = list(_beliefs_about(violation.job)) if violation.job else []

    def any_schedd(self):
        return self.chance.choice(self.schedds)

    def submit(self, schedd):
        return schedd.submit(self.plan.payload(self.chance), self.chance.choice(("home", "scratch")))

    def restart(self, call, *arguments):
        """What ends or starts a gridmanager, and so delays requests."""
        self.last_restart = self.loop.now + 60
        call(*arguments)

    def _begin(self):
        chance, later = self.chance, self.loop.later
        for _ in range(self.plan.jobs_of_blahpd):
            self._submit_by_blahpd(self.schedds[0])
        if self.plan.guard_case == "black hole":
            self.clusters["alpha"].broken_nodes.add("a3")
        planned = len(self.jobs)
        while planned < JOBS:
            burst, at, schedd = chance.choice((1, 5, 20, 80)), chance.uniform(0, BUSY_SECONDS), self.any_schedd()
            planned += burst
            later(at, lambda burst=burst, schedd=schedd: [self.submit(schedd) for _ in range(burst)])
        for _ in range(self.plan.strikes):
            later(chance.uniform(10, BUSY_SECONDS + 60), self._strike, chance.choice(self.plan.faults))
        later(BUSY_SECONDS + 160, self._drain, self.loop.now)
        later(WATCH_INTERVAL, self._watch)

    def _submit_by_blahpd(self, schedd):
        job = schedd.submit(Payload(self.chance.uniform(20, 200), exit_code=self.chance.choice((0, 75))))
        run = Try(f"bl_{job.id}", job, {job.wish}, has_id=True)
        job.tries.append(run)
        slurm_id = self.clusters["alpha"].enqueue(run.tag, "/home", job.payload, run).row.id
        job.gahp_id = f"slurm/{date.fromtimestamp(self.true_time()):%Y%m%d}/{slurm_id}"
        self.checks.note_job_of_blahpd(run, job.gahp_id)

    def _strike(self, name):
        self.note(None, "FAULT {}", name)
        self.strikes[name] += 1
        FAULTS[name](self)

    def _watch(self):
        for schedd in self.schedds:
            if schedd.gridmanager:
                self.checks.check_attendance(schedd.gridmanager)
        self.loop.later(WATCH_INTERVAL, self._watch)

    def _drain(self, began):
        for schedd in self.schedds:
            for job in list(schedd.queue.values()):
                if job.payload.seconds == ENDLESS and not job.removed_at > self.loop.now - 600:
                    schedd.remove(job)
        is_drained = not any(schedd.queue for schedd in self.schedds)
        is_healed = self.loop.now > began + BUSY_SECONDS + LONGEST_FAULT
        if (is_drained and is_healed) or self.loop.now > began + LONGEST_DRAIN:
            self._settle()
        else:
            self.loop.later(WATCH_INTERVAL, self._drain, began)

    def _settle(self):
        """One job that never starts keeps a GAHP of each schedd alive, to see to what the others have left."""
        self.note(None, "the faults are over, and the queues are empty")
        sentinels = [schedd.submit(PARKED) for schedd in self.schedds]
        self.loop.later(SETTLING_SECONDS, self._listen, sentinels)

    def _listen(self, sentinels):
        before = self.checks.request_count

        def end():
            self.checks.check_end(sentinels, self.checks.request_count - before)
            self.loop.is_over = True

        self.loop.later(QUIET_SECONDS, end)

    def timeline_of(self, job):
        """All that happened to the site, and to that job."""
        lines = []
        for at, subject, text, values in self.timeline:
            line = text.format(*values)
            if job and subject is job:
                lines.append(f"{at - START:9.3f}  {job} {line}")
            elif subject is None or (subject == "log" and not _is_about_another(line, job)):
                lines.append(f"{at - START:9.3f}  {line}")
        return lines

    def story(self):
        job = self.violation.job
        verdict = f"{self.loop.now - START:9.3f}  VIOLATION {job or ''} {self.violation}"
        return "\n".join([f"seed {self.seed}: {self.plan}", "", *self.timeline_of(job), verdict, *self._beliefs])


def _beliefs_about(job):
    gridmanager = job.schedd.gridmanager
    for run in job.tries if gridmanager else ():
        attempt = gridmanager.gateway.driver.registry.find(run.tag)
        yield f"{gridmanager.process.name} has {run.tag}: " + (
            f"{stage_of(attempt).name} {attempt}" if attempt else "no"
        )


def _is_about_another(line, job):
    names_a_job = "_bp1_" in line or "slurm/" in line
    return names_a_job and not (job and any(each.tag in line for each in job.tries))


class _LogToTimeline(logging.Handler):
    def __init__(self, world):
        super().__init__()
        self._world = world

    def emit(self, record):
        self._world.note("log", "{} logs: {}", PROCESS.get().name if PROCESS.get() else "", record.getMessage())
        if record.exc_info:
            self._world.fail(Violation("fault", logging.Formatter().formatException(record.exc_info)))
