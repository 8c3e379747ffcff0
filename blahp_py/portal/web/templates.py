"""The templates in pages/, and the functions that they can call."""

from pathlib import Path

import jinja2

from blahp_py.archive import filters, trace
from blahp_py.archive.records import Attempt
from blahp_py.archive.schema import LOCAL_CLUSTER
from blahp_py.archive.vo_sums import total_of
from blahp_py.portal.backend.jobs import births, mark
from blahp_py.portal.web import wording
from blahp_py.portal.web.figures import figure_of
from blahp_py.portal.web.plot import SPANS


def _job_parameters(any_id: str, owner: trace.Job | Attempt, born: float) -> dict[str, str]:
    """They name one job for good, whoever has the id later."""
    return {"id": any_id, "on": owner.gateway, "user": owner.username, "born": mark(born)}


def _node_of(attempt: Attempt) -> str:
    """As a block names it. The id of a job on the gateway's own cluster names none."""
    is_remote = attempt.cluster != LOCAL_CLUSTER and "@" in attempt.gahp_id
    return f"{attempt.node}@{attempt.cluster}" if is_remote else attempt.node


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("pages")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS = (wording.moment, wording.duration, wording.number, wording.verdict, wording.group, wording.tone)
TEMPLATES.filters.update({each.__name__: each for each in (*_FILTERS, trace.legible)})
TEMPLATES.globals.update(
    spans=SPANS,
    unknown=wording.UNKNOWN,
    no_vo=filters.NO_VO,
    states=filters.STATES,
    outcomes=filters.OUTCOMES,
    figure_of=figure_of,
    total_of=total_of,
    node_of=_node_of,
    mark=mark,
    attempt_named=trace.attempt_named,
    attempt_parameters=lambda attempt: _job_parameters(attempt.tag, attempt, attempt.created_at),
    job_parameters=lambda any_id, job: _job_parameters(any_id, job, births(job)[0]),
    born=lambda job: min(births(job)),
)
