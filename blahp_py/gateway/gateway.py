"""The gateway as the protocol sees it: one method a request."""

import asyncio
import contextlib
import time

from blahp_py.concurrency.workers import spawn, wait_up_to
from blahp_py.config.places import Places
from blahp_py.errors import GatewayError
from blahp_py.gateway.ending.cancellation import Canceller
from blahp_py.gateway.ending.settlement import Settler
from blahp_py.gateway.files import folder, sandbox
from blahp_py.gateway.guard_host import GatewayAsGuardHost
from blahp_py.gateway.janitor import Janitor
from blahp_py.gateway.metering import MeteredSlurm
from blahp_py.gateway.registry import Registry
from blahp_py.gateway.services import Services
from blahp_py.gateway.site import Site
from blahp_py.gateway.submitting.recovery import Recovery
from blahp_py.gateway.submitting.submission import Submitter
from blahp_py.gateway.watching.matching import listed_job
from blahp_py.gateway.watching.poller import MIN_GAP, Poller, Pollers
from blahp_py.gateway.watching.tracking import Tracker, live_state
from blahp_py.guard.node_guard import NodeGuard
from blahp_py.job import status
from blahp_py.job.attempt import Attempt, End, Outcome, State
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.job.status import JobStatus, StatusAd
from blahp_py.ledger.location import ledger_folder
from blahp_py.ledger.locks import Locks
from blahp_py.slurm.interface import Slurm, SlurmError
from blahp_py.slurm.transports import open_slurm
from blahp_py.text import excerpt

START_PATIENCE = 25
FIRST_ROUND_PATIENCE = 15
DELIVERY_PATIENCE = 0.5
PROXY_PATIENCE = 30
STOP_SECONDS = 4


class Gateway:
    def __init__(self, slurm: Slurm | None = None) -> None:
        self._began = time.time()
        self._site = site = Site(Places.of_this_user())
        self._registry = Registry(ledger_folder)
        self._slurm = MeteredSlurm(slurm or open_slurm(lambda: site.config), self._registry.ledger)
        self._pollers = Pollers(self._slurm, self._on_listing)
        self._services = services = Services(site, self._slurm, self._pollers, self._registry, Locks(ledger_folder))
        self._tracker, self._settler, self._canceller = Tracker(services), Settler(services), Canceller(services)
        recovery = Recovery(services)
        self._guard = NodeGuard(GatewayAsGuardHost(services))
        self._submitter = Submitter(services, recovery, self._settler, self._guard)
        self._janitor: Janitor = Janitor(services, self._tracker, self._settler, self._canceller, recovery)
        self._started = spawn(self._start())

    def note_departure(self) -> None:
        """The gridmanager has gone, so no new job may reach Slurm."""
        self._submitter.gridmanager_has_left = True

    async def stop(self, was_asked_to: bool) -> None:
        """A gridmanager that asks has saved what it was told. One that just closed the pipe may have been killed."""
        closing = [spawn(self._settler.close_told())] if was_asked_to else []
        await wait_up_to(STOP_SECONDS, spawn(self._janitor.finish()), *closing)
        await self._registry.ledger.flush(1)

    async def ping(self, batch_system: str) -> None:
        """Another batch system passes, so that its jobs go on to be refused with a reason and do not wait for ever."""
        await self._started
        # A gridmanager with only removed jobs exits right after its first ping, so orphans are seen to first.
        await wait_up_to(FIRST_ROUND_PATIENCE, self._first_round)
        try:
            if batch_system.lower() == "slurm":
                await self._reach_a_cluster()
        except SlurmError as error:
            self._janitor.orphans.restart_grace()
            raise GatewayError(f"Slurm does not answer: {error}") from None

    async def submit(self, ad_text: str) -> str:
        await self._started
        return (await self._submitter.submit(ad_text)).gahp_id or ""

    async def note_delivery(self, gahp_ids: list[str]) -> None:
        """Called before the gridmanager is given these ids. Brief, because an immediate reply waits for it."""
        for gahp_id in gahp_ids:
            if attempt := self._registry.in_memory(gahp_id):
                attempt.delivered_at = attempt.delivered_at or time.time()
                self._registry.ledger.save(attempt)
        await self._registry.ledger.flush(DELIVERY_PATIENCE)

    async def status(self, gahp_id: str) -> StatusAd:
        attempt = await self._named(gahp_id)
        if attempt.outcome or await self._tracker.refresh(attempt):
            await self._settler.settle(attempt)
            await self._settler.close_when_told(attempt)
        if attempt.outcome:
            return await self._final_ad(attempt, attempt.outcome)
        if attempt.state is State.RUNNING and attempt.reported_running_at is None and not attempt.is_foreign:
            attempt.reported_running_at = time.time()
            self._registry.ledger.save(attempt)
            await self._registry.ledger.flush()
        return status.live_ad(attempt)

    async def cancel(self, gahp_id: str) -> None:
        attempt = await self._named(gahp_id)
        await self._canceller.cancel(attempt, End.REMOVED)
        await self._settler.close(attempt)

    async def hold(self, gahp_id: str) -> None:
        """Slurm can hold only a pending job, so a running one goes back to the queue, as under blahpd."""
        attempt, job = await self._live_job(gahp_id)
        if live_state(job, attempt.state) is State.RUNNING:
            await self._slurm.requeue(attempt.cluster, job.id, held=True)
        else:
            await self._slurm.hold(attempt.cluster, job.id)
        attempt.changed_at = time.monotonic()

    async def resume(self, gahp_id: str) -> None:
        attempt, job = await self._live_job(gahp_id)
        await self._slurm.release(attempt.cluster, job.id)
        attempt.changed_at = time.monotonic()

    async def refresh_proxy(self, gahp_id: str, path: str) -> None:
        attempt = await self._named(gahp_id)
        if attempt.is_foreign:
            await self._tracker.refresh(attempt)
        # A job of blahpd's reads its proxy in place.
        if not (attempt.is_foreign or attempt.outcome):
            try:
                async with asyncio.timeout(PROXY_PATIENCE):
                    await self._services.files.run(sandbox.refresh_proxy, folder.placement_of(attempt), path)
            except TimeoutError:
                pass  # A failure would hold a healthy job. The copy is made when its file system answers.
            except (OSError, ValueError, TypeError) as error:
                cause = getattr(error, "strerror", None) or repr(error)
                raise GatewayError(
                    f"The proxy {excerpt(path, 300)} could not be passed on: {cause}. Renew it, then release the job."
                ) from None

    async def _start(self) -> None:
        await wait_up_to(START_PATIENCE, self._services.files.run(self._site.refresh))
        self._first_round = self._janitor.start()
        self._guard.start(self._first_round)

    def _on_listing(self, poller: Poller) -> None:
        self._janitor.on_listing(poller)
        self._guard.on_listing(poller.cluster, poller.listing.jobs)

    async def _reach_a_cluster(self) -> None:
        """A failed ping stops all submissions, so it passes while a pool still has somewhere to send them."""
        pooled = [target.cluster for pool in self._site.config.settings.pools for target in pool.targets]
        *others, last = dict.fromkeys(["", *pooled])
        for cluster in others:
            with contextlib.suppress(SlurmError):
                await self._pollers[cluster].listing_since(time.monotonic() - MIN_GAP)
                return
        await self._pollers[last].listing_since(time.monotonic() - MIN_GAP)

    async def _named(self, gahp_id: str) -> Attempt:
        await self._started
        return await self._registry.named(gahp_id)

    async def _live_job(self, gahp_id: str) -> tuple[Attempt, SlurmJob]:
        attempt = await self._named(gahp_id)
        listing = await self._pollers[attempt.cluster].listing_since(time.monotonic())
        job = listed_job(attempt, listing)
        if job is None or job.has_ended:
            raise GatewayError(f"Slurm job {attempt.slurm_id} has already ended.")
        return attempt, job

    async def _final_ad(self, attempt: Attempt, outcome: Outcome) -> StatusAd:
        ad = status.final_ad(attempt, outcome, holds_preempted=self._site.config.settings.on_preemption == "hold")
        # HTCondor's wall time is that of all of a job's runs, and what is reported replaces it.
        others = [] if attempt.is_foreign else await self._registry.with_job_key(attempt.job_key)
        earlier = [each.outcome for each in others if each.created_at < attempt.created_at]
        seconds = float(sum(each.wall_seconds for each in (outcome, *earlier) if each))
        if ad["JobStatus"] == JobStatus.COMPLETED:
            ad["RemoteWallClockTime"] = status.wall_clock(attempt, seconds, self._began, time.time())
        elif ad["JobStatus"] == JobStatus.HELD and seconds:
            ad["RemoteWallClockTime"] = seconds
        return ad
