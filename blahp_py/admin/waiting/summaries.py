"""What other commands show of `why`'s answer."""

from blahp_py.admin.common.htcondor import HTCondor
from blahp_py.admin.waiting.chain import Chain
from blahp_py.admin.waiting.reasons import Wait
from blahp_py.config.loading import load_config
from blahp_py.config.places import Places
from blahp_py.portal.waiting import Waiting


def waiting_jobs() -> list[Waiting]:
    chain = _chain()
    verdicts = map(chain.verdict, chain.jobs)
    return [Waiting(each.request.vo, str(each.wait.reason), each.has_room) for each in verdicts if each.wait]


def waits_of(job_ids: set[str]) -> dict[str, Wait]:
    chain = _chain()
    verdicts = (chain.verdict(job) for job in chain.jobs if job.id in job_ids)
    return {each.job_id: each.wait for each in verdicts if each.wait}


def _chain() -> Chain:
    return Chain(HTCondor(None), load_config(Places.of_this_user()))
