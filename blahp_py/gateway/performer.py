"""Carries out the actions that `job.life` asks for, and tells the driver what came of each."""

import asyncio
import dataclasses
import logging

from blahp_py.gateway.clusters import Cancel, Clusters
from blahp_py.gateway.driver import Driver
from blahp_py.gateway.ports import Ports
from blahp_py.gateway.strays import Strays
from blahp_py.gateway.waiting_room import WaitingRoom
from blahp_py.job import events
from blahp_py.job.actions import Do
from blahp_py.job.attempt import Attempt, End
from blahp_py.job.events import Accounting
from blahp_py.job.evidence import Evidence
from blahp_py.job.exit_record import EXIT_NO_CLAIM
from blahp_py.job.life import Stage, stage_of
from blahp_py.job.slurm_job import SlurmJob
from blahp_py.ledger.ledger import LedgerUnavailable
from blahp_py.slurm.interface import NoAccounting, Refused, SlurmError

log = logging.getLogger(__name__)

CPU_TIME_PATIENCE = 2


class Performer:
    def __init__(
        self, ports: Ports, driver: Driver, clusters: Clusters, waiting_room: WaitingRoom, strays: Strays
    ) -> None:
        self._ports, self._folders = ports, ports.folders
        self._driver = driver
        self._clusters = clusters
        self._strays = strays
        self._actions = {
            Do.SUBMIT: waiting_room.submit,
            Do.ANNOUNCE: waiting_room.announce,
            Do.WITHDRAW: self._withdraw,
            Do.WATCH_FOR_STRAY: self._watch_for_stray,
            Do.MARK_CANCELLED: self._mark_cancelled,
            Do.SEND_CANCEL: self._send_cancel,
            Do.EXAMINE: self._examine,
            Do.REQUEUE: self._requeue,
            Do.RETURN_OUTPUT: self._return_output,
            Do.CLOSE: self._close,
        }

    async def perform(self, action: Do, attempt: Attempt) -> None:
        await self._actions[action](attempt)

    async def _withdraw(self, attempt: Attempt) -> None:
        while not await self._folders.withdraw(attempt):
            claimant = await self._folders.claimant(attempt)
            if claimant:
                self._driver.tell(attempt.tag, events.Claimed(claimant))
                return
            await asyncio.sleep(1)  # The claim is there, but NFS does not show it yet.
        self._driver.tell(attempt.tag, events.Withdrawn())

    async def _watch_for_stray(self, attempt: Attempt) -> None:
        self._strays.watch(self._clusters[attempt.slurm.cluster])
        self._driver.tell(attempt.tag, events.StrayWatched())

    async def _mark_cancelled(self, attempt: Attempt) -> None:
        """The gridmanager may end this GAHP before Slurm has the cancel. A job that has not started never shall."""
        is_withdrawn = await self._folders.withdraw(attempt)
        if not is_withdrawn:
            await self._folders.mark_spent(attempt)
        self._driver.tell(attempt.tag, events.CancelMarked(is_withdrawn))

    async def _send_cancel(self, attempt: Attempt) -> None:
        is_on_record = await self._ports.ledger.flush() or self._driver[attempt.tag].folder.has_cancel_mark
        if attempt.condor.cancel_cause is End.ORPHANED and not is_on_record:
            raise LedgerUnavailable("a later GAHP would take the cancel for an admin's")
        slurm = attempt.slurm
        cancel = Cancel(slurm.id or "", slurm.name or attempt.tag, slurm.confirmed_until)
        if await self._clusters[slurm.cluster].cancel(cancel):
            self._driver.tell(attempt.tag, events.CancelSent(cancel.slurm_id))

    async def _examine(self, attempt: Attempt) -> None:
        evidence = await self._evidence(attempt)
        accounted, accounting = await self._ask_accounting(attempt, evidence)
        evidence = await self._with_hidden_claim(attempt, attempt.slurm.ended_job or accounted, evidence)
        is_accounted_for = accounted is not None and accounted.has_ended
        if attempt.slurm.ended_job is None and not is_accounted_for and await self._is_in_queue(attempt):
            return
        # After the folder: a GAHP that removes it has written the outcome first.
        ledger_was_read = await self._driver.reload(attempt.tag)
        accounted = self._driver.recognise(self._driver[attempt.tag], accounted)
        site = self._ports.site
        requeues = site.settings.on_preemption == "requeue" and attempt.slurm.ended_job is not None
        found = events.Examined(
            attempt.slurm.gone_since,
            evidence,
            accounted,
            accounting,
            ledger_was_read,
            site.is_staged(attempt),
            requeues,
        )
        if self._driver[attempt.tag].tag == attempt.tag:
            self._driver.tell(attempt.tag, found)

    async def _evidence(self, attempt: Attempt) -> Evidence:
        if attempt.is_foreign:
            return Evidence()
        try:
            return await self._folders.evidence(attempt)
        except PermissionError:
            return Evidence(is_forbidden=True)

    async def _with_hidden_claim(self, attempt: Attempt, job: SlurmJob | None, evidence: Evidence) -> Evidence:
        """A payload can exit with the code that stands for a failed claim. Only the file server knows which it was."""
        if job is None or job.exit_code != EXIT_NO_CLAIM or evidence.claimed_by or not evidence.exists:
            return evidence
        if await self._folders.withdraw(attempt):
            return evidence
        return dataclasses.replace(evidence, claimed_by=job.id)

    async def _ask_accounting(self, attempt: Attempt, evidence: Evidence) -> tuple[SlurmJob | None, Accounting]:
        listed = attempt.slurm.ended_job
        if listed and not listed.node:
            return None, Accounting.ANSWERED
        only_for_cpu_time = listed and evidence.is_complete
        try:
            async with asyncio.timeout(CPU_TIME_PATIENCE if only_for_cpu_time else None):
                return await self._clusters[attempt.slurm.cluster].in_accounting(attempt), Accounting.ANSWERED
        except NoAccounting:
            return None, Accounting.OFF
        except (SlurmError, TimeoutError):
            return None, Accounting.DOWN

    async def _is_in_queue(self, attempt: Attempt) -> bool:
        """A listing can be empty by mistake, so a job that it lacks is asked for by its id."""
        job, began = await self._clusters[attempt.slurm.cluster].look_up(attempt)
        job = self._driver.recognise(self._driver[attempt.tag], job)
        if job is None:
            return False
        self._driver.tell(attempt.tag, events.Listed(job, began, self._ports.clock.now().steady + 1))
        return self._driver[attempt.tag].slurm.gone_since != attempt.slurm.gone_since

    async def _requeue(self, attempt: Attempt) -> None:
        """Another GAHP may have done it since our listing, and Slurm would then stop the new run."""
        async with self._ports.locks.hold(attempt.tag):
            job, _ = await self._clusters[attempt.slurm.cluster].look_up(attempt)
            if job is None:
                self._driver.tell(attempt.tag, events.RequeueRefused())
            elif not job.has_ended or job.restarts > attempt.slurm.restarts:
                self._driver.tell(attempt.tag, events.Requeued())
            elif self._driver[attempt.tag].condor.cancel_at:
                self._driver.tell(attempt.tag, events.RequeueRefused())
            else:
                await self._send_requeue(attempt)

    async def _send_requeue(self, attempt: Attempt) -> None:
        try:
            await self._ports.slurm.requeue(attempt.slurm.cluster, attempt.slurm.id or "", held=False)
        except Refused as error:
            log.warning("Slurm job %s was stopped and cannot be requeued: %s", attempt.slurm.id, error)
            self._driver.tell(attempt.tag, events.RequeueRefused())
            return
        except SlurmError:
            pass
        await self._restore_time_limit(attempt)
        self._driver.tell(attempt.tag, events.Requeued())

    async def _restore_time_limit(self, attempt: Attempt) -> None:
        """A requeued job keeps the limit that Slurm cut to fit its last gap."""
        evidence, slurm = attempt.folder.evidence, attempt.slurm
        if evidence and evidence.record.full_time:
            try:
                await self._ports.slurm.set_time_limit(slurm.cluster, slurm.id or "", evidence.record.full_time)
            except SlurmError as error:
                log.warning("Slurm job %s keeps the time limit of its last gap: %s", slurm.id, error)

    async def _return_output(self, attempt: Attempt) -> None:
        """One GAHP at a time: a second would cut short the files that the first has told HTCondor of."""
        async with self._ports.locks.hold(attempt.tag):
            await self._driver.reload(attempt.tag)
            attempt = self._driver[attempt.tag]
            evidence = attempt.folder.evidence
            if evidence and stage_of(attempt) is Stage.RETURNING_OUTPUT:
                faults = await self._folders.return_output(attempt, was_cut_short=evidence.record.ended is None)
                self._driver.tell(attempt.tag, events.OutputReturned(faults))
                await self._ports.ledger.flush()

    async def _close(self, attempt: Attempt) -> None:
        ledger = self._ports.ledger
        ledger.save(attempt, self._ports.clock.now().wall)
        if not await ledger.flush():
            if attempt.condor.named_at and not attempt.is_foreign:
                await self._folders.mark_spent(attempt)
            raise LedgerUnavailable("its folder stays until the ledger has its outcome")
        if not attempt.is_foreign:
            await self._folders.remove(attempt)
        self._driver.tell(attempt.tag, events.Closed())
