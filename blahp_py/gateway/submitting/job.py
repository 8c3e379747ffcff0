"""A submitted ad, read and checked, and the ledger's records of an attempt at it."""

import time
from dataclasses import dataclass

from blahp_py.config.pools import Pool
from blahp_py.config.settings import Settings
from blahp_py.job.attempt import Attempt, State
from blahp_py.job.tag import Tag
from blahp_py.ledger.records import Submission
from blahp_py.slurm.cluster_name import local_cluster_name
from blahp_py.text import excerpt
from blahp_py.translate.ad import SubmitAd
from blahp_py.translate.destination import Destination, pool_of
from blahp_py.translate.placement import Placement, job_key
from blahp_py.translate.request import JobRequest, read_request
from blahp_py.translate.site_script import SiteLines, run_site_script
from blahp_py.translate.staging import workdir_for
from blahp_py.translate.translator import Translation, Translator

POOL_SEARCH_SECONDS = 15


@dataclass(frozen=True, slots=True)
class Job:
    ad: SubmitAd
    request: JobRequest
    translator: Translator
    site_lines: SiteLines
    key: str
    workdir: str
    deadline: float
    """On the monotonic clock. Until then, a passing fault is sat out."""

    @classmethod
    def read(cls, translator: Translator, ad_text: str, deadline: float) -> "Job":
        """Blocks."""
        translator.config.check()
        ad = SubmitAd(ad_text)
        request = read_request(ad)
        site_lines = run_site_script(translator.config, ad, request)
        workdir = workdir_for(request.files, translator.config.settings)
        return cls(ad, request, translator, site_lines, job_key(request), workdir, deadline)

    @property
    def settings(self) -> Settings:
        return self.translator.config.settings

    @property
    def pool(self) -> Pool | None:
        return pool_of(self.request, self.settings)

    def search_deadline(self) -> float:
        """Until when to look for a job whose answer was lost. A pool has other clusters to turn to."""
        return min(self.deadline, time.monotonic() + POOL_SEARCH_SECONDS) if self.pool else self.deadline

    def translate(self, tag: Tag, destination: Destination) -> Translation:
        return self.translator.translate(self.request, self.site_lines, Placement(tag, self.workdir), destination)

    def attempt(self, tag: Tag, translation: Translation) -> Attempt:
        cluster = translation.options.get("clusters", "").lower()
        return Attempt(str(tag), time.time(), self.key, self.workdir, cluster=cluster, state=State.SUBMITTING)

    def submission(self, tag: Tag, translation: Translation) -> Submission:
        identity, resources, options = self.request.identity, self.request.resources, translation.options
        slurm_conf = self.translator.config.environment.get("SLURM_CONF")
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
