"""Follows one ad to its batch script, with the GAHP's own translator."""

import time
from dataclasses import dataclass, field

from blahp_py.admin.common.htcondor import HTCondor
from blahp_py.admin.translate.ads import Ad, has
from blahp_py.admin.translate.gridmanager import build_submit_ad
from blahp_py.admin.translate.routing import queued, routed
from blahp_py.guard.avoidance import Layout, Wishes, avoidance
from blahp_py.guard.blocks import Blocks, scopes_of
from blahp_py.job.tag import Tag
from blahp_py.slurm.cluster_name import usual_name
from blahp_py.translate.ad import SubmitAd
from blahp_py.translate.destination import Destination
from blahp_py.translate.placement import Placement, job_key
from blahp_py.translate.request import JobRequest, read_request
from blahp_py.translate.site_script import SiteLines, run_site_script
from blahp_py.translate.staging import workdir_for
from blahp_py.translate.translator import Translation, Translator

# In place of what is random in a real tag, so that one input always gives one output.
NONCE = "0" * 6
KEY = "0" * 16


@dataclass(frozen=True)
class Preview:
    grid_job: Ad | None
    ad: SubmitAd
    request: JobRequest
    site_lines: SiteLines
    placement: Placement
    translation: Translation
    destination: Destination

    @property
    def command_line(self) -> dict[str, str]:
        """sbatch's own options, which beat any directive."""
        return {"job-name": str(self.placement.tag), "chdir": self.placement.workdir}


@dataclass(frozen=True)
class Chain:
    translator: Translator
    owner: str
    """Of a job that names none."""
    router: HTCondor | None = None
    blocks: Blocks = field(default_factory=Blocks)

    def is_job(self, ad: Ad) -> bool:
        """As against a submit ad, which holds neither attribute."""
        return bool(self.router) or has(ad, "JobUniverse") or has(ad, "ClusterId")

    def follow(self, given: Ad) -> Preview:
        if not self.is_job(given):
            return self._preview(given, None)
        job = self.grid_job(given)
        return self._preview(build_submit_ad(job, "localhost"), job)

    def grid_job(self, given: Ad) -> Ad:
        job = queued(given, self.owner)
        return routed(job, self.router) if self.router else job

    def _preview(self, submit_ad: Ad, grid_job: Ad | None) -> Preview:
        config, ad = self.translator.config, SubmitAd(repr(submit_ad))
        request = read_request(ad)
        site_lines = run_site_script(config, ad, request)
        tag = Tag(request.identity.condor_id, job_key(request) if request.identity.job_directory else KEY, NONCE)
        placement = Placement(tag, workdir_for(request.files, config.settings))
        translation = self.translator.translate(request, site_lines, placement)
        if (destination := self._destination(request, translation.options)).excluded_nodes:
            translation = self.translator.translate(request, site_lines, placement, destination)
        return Preview(grid_job, ad, request, site_lines, placement, translation, destination)

    def _destination(self, request: JobRequest, options: dict[str, str]) -> Destination:
        """Slurm is not asked, so every blocked node is taken to exist."""
        scopes = scopes_of(request.identity.owner or self.owner, request.identity.vo, options.get("account", ""))
        cluster = usual_name(options.get("clusters", ""), self.translator.config.environment.get("SLURM_CONF"))
        binding = self.blocks.binding(cluster, scopes, time.time())
        return avoidance(binding, Layout({}), Wishes.in_options(options)).destination("")
