"""The site's configuration, and the translation of ads by it, off the event loop."""

import asyncio
from collections.abc import Collection
from typing import NamedTuple

from blahp_py.adapters import journal
from blahp_py.adapters.site_files import SiteFiles
from blahp_py.concurrency.batching import Batcher
from blahp_py.concurrency.threads import Threads
from blahp_py.config.loading import Config
from blahp_py.config.places import Places
from blahp_py.config.settings import Settings
from blahp_py.errors import GatewayError
from blahp_py.gateway.ports import Job, Script
from blahp_py.host.account import user_name
from blahp_py.job.attempt import Attempt
from blahp_py.job.tag import Tag
from blahp_py.ledger.records import Decision, Submission
from blahp_py.slurm.cluster_name import local_cluster_name, usual_name
from blahp_py.text import excerpt
from blahp_py.translate.ad import SubmitAd
from blahp_py.translate.destination import Destination, pool_of
from blahp_py.translate.placement import Placement, job_key
from blahp_py.translate.request import JobRequest, read_request
from blahp_py.translate.site_script import SiteLines, run_site_script
from blahp_py.translate.staging import staging_folder, workdir_for
from blahp_py.translate.translator import Translation, Translator

BURST_SECONDS = 0.005
"""Submissions that come in a burst share one check for changed files, and go on together."""
FORK_TRIES = 120


class ParsedAd(NamedTuple):
    ad: SubmitAd
    request: JobRequest
    translator: Translator
    site_lines: SiteLines


class HostSite:
    def __init__(self, places: Places) -> None:
        self._files = SiteFiles(places)
        self._threads = Threads("site", 16, short_calls=True)
        self._orders_thread = Threads("orders", 1)
        self._journal_thread = Threads("journal", 1, short_calls=True)
        self._refreshes: Batcher[None, Translator] = Batcher(
            lambda _: self._threads.run(self._files.refresh), gather=BURST_SECONDS
        )
        self.user = user_name()

    @property
    def config(self) -> Config:
        return self._files.config

    @property
    def settings(self) -> Settings:
        return self._files.config.settings

    @property
    def is_broken(self) -> bool:
        return bool(self._files.config.faults)

    @property
    def orders(self) -> list[Decision]:
        return self._files.orders

    @property
    def standby(self) -> Decision | None:
        return self._files.standby

    @property
    def targets_on_standby(self) -> Collection[str]:
        return self._files.targets_on_standby

    def usual_name(self, cluster: str) -> str:
        return usual_name(cluster, self.config.environment.get("SLURM_CONF"))

    def is_staged(self, attempt: Attempt) -> bool:
        return bool(self.settings.staging_dir) and attempt.workdir == staging_folder(self.settings)

    async def refresh(self) -> None:
        await self._refreshes.add(None)

    async def refresh_orders(self) -> None:
        await self._orders_thread.run(self._files.refresh_orders)

    async def read(self, ad_text: str) -> Job:
        for _ in range(FORK_TRIES):
            try:
                return await self._threads.run(_read, await self._refreshes.add(None), ad_text)
            except BlockingIOError:  # as under `ulimit -u`
                await asyncio.sleep(1)
        raise GatewayError(
            f"The site script cannot be started, because {self.user} may start no more processes on the gateway. "
            "Ask the site's admin to raise the limit, then release the job."
        )

    async def script(self, job: Job, tag: Tag, destination: Destination) -> Script:
        return await self._threads.run(_script, job, tag, destination)

    async def announce(self, job: Job, attempt: Attempt, submission: Submission) -> None:
        parsed: ParsedAd = job.parsed
        await self._journal_thread.run(
            journal.announce, parsed.translator.config.settings, parsed.ad, attempt, submission
        )


def _read(translator: Translator, ad_text: str) -> Job:
    translator.config.check()
    settings, ad = translator.config.settings, SubmitAd(ad_text)
    request = read_request(ad)
    return Job(
        ad_text=ad_text,
        key=job_key(request),
        workdir=workdir_for(request.files, settings),
        condor_id=request.identity.condor_id,
        vo=request.identity.vo,
        is_routed=bool(request.identity.ce_job_id),
        pool=pool_of(request, settings),
        parsed=ParsedAd(ad, request, translator, run_site_script(translator.config, ad, request)),
    )


def _script(job: Job, tag: Tag, destination: Destination) -> Script:
    parsed: ParsedAd = job.parsed
    placement = Placement(tag, job.workdir)
    translation = parsed.translator.translate(parsed.request, parsed.site_lines, placement, destination)
    options = translation.options
    return Script(translation.script, options, _submission(parsed, tag, translation, options), translation)


def _submission(parsed: ParsedAd, tag: Tag, translation: Translation, options: dict[str, str]) -> Submission:
    identity, resources = parsed.request.identity, parsed.request.resources
    slurm_conf = parsed.translator.config.environment.get("SLURM_CONF")
    return Submission(
        tag=str(tag),
        job_directory=excerpt(identity.job_directory, 1000),
        condor_id=identity.condor_id,
        ce_job_id=identity.ce_job_id,
        owner=identity.owner,
        vo=identity.vo,
        accounting_group=identity.accounting_group,
        subject=identity.subject,
        partition=options.get("partition", ""),
        account=options.get("account", ""),
        requested_cores=resources.cores,
        requested_memory_mb=resources.memory_mb,
        requested_seconds=resources.runtime_seconds,
        requested_gpus=resources.gpus,
        run_folder=translation.run_folder,
        script=translation.audit_script,
        cluster_name=options.get("clusters") or local_cluster_name(slurm_conf),
    )
