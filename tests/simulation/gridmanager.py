"""The gridmanager and its GAHP: 50 requests pending, the rest in one line, and the schedd told a little later."""

import asyncio
from collections import deque
from dataclasses import dataclass
from random import Random

from blahp_py.errors import GatewayError
from blahp_py.gateway.gateway import Gateway
from blahp_py.gateway.ports import Ports
from blahp_py.ledger.ledger import Ledger
from tests.simulation import host
from tests.simulation.folders import Folders
from tests.simulation.schedd_port import ScheddPort
from tests.simulation.slurm_port import SlurmPort
from tests.simulation.truth import COMPLETED, HELD, IDLE, REMOVED, RUNNING

MAX_PENDING = 50
RESULT_SECONDS = 300
PING_INTERVAL = 300


@dataclass(eq=False, slots=True)
class Managed:
    job: object
    gahp_id: str
    is_busy: bool = False
    must_stop: bool = False
    """It has been held or removed, even if it has been released since."""
    poll: object = None


class Gridmanager:
    def __init__(self, schedd):
        self.schedd, self.world, self.loop = schedd, schedd.world, schedd.world.loop
        self.process = self.loop.new_process(f"GAHP {len(self.loop.processes) + 1}")
        self.gateway = self.process.context.run(self._new_gateway)
        self.has_left = False
        self._managed = {}
        self._line = deque()
        self._pending = 0
        self._is_up = self._is_pinging = False
        self.world.note(None, "{} starts a gridmanager, with {}", schedd.title, self.process.name)
        for job in list(schedd.queue.values()):
            self.notice(job)
        self._ping()

    def _new_gateway(self):
        world, its_host, cluster = self.world, self.schedd.host, self.schedd.cluster
        ledger = Ledger(its_host, host.run_on_thread)
        decide = ledger.decide
        ledger.decide = lambda decision: (world.checks.on_decision(decision), decide(decision))
        return Gateway(
            Ports(
                clock=its_host,
                random=Random(world.chance.random()),
                site=host.Site(world, cluster),
                slurm=SlurmPort(world, cluster, self.process),
                folders=Folders(world),
                schedd=ScheddPort(self.schedd),
                ledger=ledger,
                locks=host.Locks(its_host, self.process),
            )
        )

    def crash(self):
        """With its GAHP."""
        self.process.kill()
        self._note_exit("is killed with")

    def leave(self, in_order=True, gahp_sleeps=0):
        """The GAHP finds its pipe closed, at once or when it wakes up."""
        if self.has_left:
            return
        self._note_exit("exits, and leaves" if in_order else "is killed, and leaves")
        self.process.is_frozen = self.process.is_frozen or gahp_sleeps > 0
        self.loop.later(gahp_sleeps, self.process.thaw)
        self.process.start(self._stop_gahp(in_order))

    async def _stop_gahp(self, was_asked_to):
        self.gateway.note_departure()
        await asyncio.sleep(2 if self._pending else 0)
        self.process.is_stopping = True
        await self.gateway.stop(was_asked_to)
        self.world.note(None, "{} exits", self.process.name)
        self.process.kill()

    def _note_exit(self, how):
        if not self.has_left:
            self.world.note(None, "the gridmanager of {} {} {}", self.schedd.title, how, self.process.name)
            self.has_left, self.schedd.gridmanager = True, None
            self.schedd.start_gridmanager_soon()

    def notice(self, job):
        managed = self._managed.get(job)
        if managed is None and (job.status != HELD or job.gahp_id):
            managed = self._managed[job] = Managed(job, job.gahp_id)
        if managed:
            managed.must_stop |= job.status in (HELD, REMOVED)
            self.loop.later(0.5, self._evaluate, managed)

    def _evaluate(self, managed, is_poll_due=False):
        job = managed.job
        if self.has_left or not self._is_up or managed.is_busy or self._managed.get(job) is not managed:
            return
        if job.status == COMPLETED or (managed.must_stop and not managed.gahp_id):
            self._save(managed, self._let_go)
        elif managed.must_stop:
            self._ask(managed, self._cancel(managed.job, managed.gahp_id), self._on_cancel)
        elif not managed.gahp_id:
            self._ask(managed, self._submit(job, job.wish), self._on_submit)
        elif is_poll_due and self.world.chance.random() < 0.02:
            self._ask(managed, self._refresh_proxy(managed.gahp_id), self._on_refresh)
        elif is_poll_due:
            self._ask(managed, self.gateway.status(managed.gahp_id), self._on_status)
        elif managed.poll is None:
            managed.poll = self.loop.later(self.world.plan.probe_interval, self._poll, managed)

    def _poll(self, managed):
        managed.poll = None
        self._evaluate(managed, is_poll_due=True)

    async def _submit(self, job, wish):
        began = self.loop.now
        self.world.disk.deleted_sandboxes.discard(job.iwd)  # A hosted CE sends it again before each submission.
        try:
            gahp_id = await self.gateway.submit(f"{job.directory} {wish}")
        except GatewayError as error:
            self.world.checks.on_refusal(job, str(error), began, self)
            raise
        self.world.checks.on_id(job, wish, gahp_id, self.gateway.driver[gahp_id].tag, self)
        if not self.has_left:
            await self.gateway.note_delivery([gahp_id])
        return gahp_id

    async def _cancel(self, job, gahp_id):
        self.world.checks.on_cancel_request(job, gahp_id)
        await self.gateway.cancel(gahp_id)

    async def _refresh_proxy(self, gahp_id):
        path, began = f"proxy-{self.world.chance.random()}", self.loop.now
        await self.gateway.refresh_proxy(gahp_id, path)
        self.world.checks.on_proxy_refreshed(self.gateway.driver[gahp_id], path, began)

    def _on_submit(self, managed, gahp_id, error):
        if error:
            self._ping()
            self._save(managed, self._hold, error)
        else:
            managed.gahp_id = gahp_id
            self._save(managed, self._save_id)

    def _on_cancel(self, managed, _, error):
        self.world.checks.on_cancel_answer(managed.job, error)
        self._save(managed, self._hold if error else self._let_go, *([error] if error else []))

    def _on_refresh(self, managed, _, error):
        if error:
            self._save(managed, self._hold, error)
        else:
            self._evaluate(managed)

    def _on_status(self, managed, ad, error):
        self.world.checks.on_status(managed.job, managed.gahp_id, ad, error)
        status = ad["JobStatus"] if ad else 0
        if status == COMPLETED:
            self._save(managed, self._complete)
        elif status == REMOVED:
            managed.gahp_id = ""
            self._save(managed, self._hold, "Job removed from batch queue manually")
        elif status == HELD:
            self._save(managed, self._hold, ad["HoldReason"])
        else:
            self._evaluate(managed)

    def _save(self, managed, write, *arguments):
        """What it has not saved is lost if it dies."""

        def save():
            if not self.has_left:
                managed.is_busy = False
                if managed.job.directory in self.schedd.queue:
                    write(managed, *arguments)
                else:
                    self._forget(managed)
                self._evaluate(managed)

        managed.is_busy = True
        self.loop.later(self.world.plan.saving_delay, save)

    def _save_id(self, managed):
        managed.job.gahp_id = managed.gahp_id
        self.world.note(managed.job, "has its id {} saved", managed.gahp_id)

    def _hold(self, managed, why):
        managed.job.gahp_id, managed.must_stop = managed.gahp_id, True
        self.schedd.hold(managed.job, why)

    def _complete(self, managed):
        if not managed.must_stop:
            self.schedd.set_status(managed.job, COMPLETED, "is completed")

    def _let_go(self, managed):
        job = managed.job
        job.gahp_id = ""
        self._forget(managed)
        if job.status in (COMPLETED, REMOVED):
            self.schedd.retire(job)
            if self.world.plan.is_hosted:
                self.world.disk.deleted_sandboxes.add(job.iwd)
        elif job.status in (IDLE, RUNNING):
            self.notice(job)

    def _forget(self, managed):
        del self._managed[managed.job]
        if not self._managed:
            self.loop.later(1, lambda: self._managed or self.leave())

    def _ping(self):
        if not (self._is_pinging or self.has_left):
            self._is_pinging = True
            self._ask(None, self.gateway.ping("slurm"), self._on_ping)

    def _on_ping(self, _managed, _, error):
        """After a failed one, no new request is made until one succeeds."""
        self._is_pinging, was_up, self._is_up = False, self._is_up, not error
        if error:
            self.world.note(None, "a ping fails: {}", error)
            self.world.checks.note_excuse(PING_INTERVAL)
            self.loop.later(PING_INTERVAL, self._ping)
        elif not self._managed:
            self.leave()
        elif not was_up:
            for managed in list(self._managed.values()):
                self._evaluate(managed)

    def _ask(self, managed, request, on_answer):
        if managed:
            managed.is_busy = True
        self._line.append((managed, request, on_answer))
        self.world.requests.append(request)
        self._send()

    def _send(self):
        while self._line and self._pending < MAX_PENDING and not self.has_left:
            self._pending += 1
            self.process.start(self._carry_out(*self._line.popleft()))

    async def _carry_out(self, managed, request, on_answer):
        began, result, error = self.loop.now, None, None
        try:
            result = await request
        except GatewayError as failure:
            error = str(failure)
        except Exception as fault:
            self.world.checks.on_fault(managed and managed.job, fault)
        if not self.has_left:
            self.world.checks.on_answer(managed and managed.job, self.loop.now - began, RESULT_SECONDS)
            self.loop.later(0, self._answered, managed, on_answer, result, error)

    def _answered(self, managed, on_answer, result, error):
        self._pending -= 1
        if not self.has_left:
            if managed:
                managed.is_busy = False
            on_answer(managed, result, error)
            self._send()
