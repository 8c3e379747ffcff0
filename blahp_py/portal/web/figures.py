"""Each figure of the overview, with the filters that list the jobs behind it."""

from typing import NamedTuple

from blahp_py.archive.filters import OUTCOMES
from blahp_py.archive.reports import Fate
from blahp_py.archive.vo_sums import RUNNING, VoSums
from blahp_py.portal.web.wording import moment

_FAILURES = ",".join(name for name in OUTCOMES if name not in ("succeeded", "exited", "preempted", "requeued"))


class Figure(NamedTuple):
    value: float
    filters: dict[str, object]
    page: str = "jobs"


def figure_of(name: str, sums: VoSums, since: int) -> Figure:
    counts, hours = sums.counts, sums.core_hours
    start = moment(since, "%Y-%m-%d %H:%M")

    def ended(outcomes: str = "") -> dict[str, object]:
        return {"outcome": outcomes, "completed_since": start}

    preempted = ended("preempted,requeued" if counts["preemptions"] > counts["preempted"] else "preempted")
    return {
        "cores": Figure(counts["cores"], {"state": "running"}),
        "running": Figure(counts["running"], {"state": "running"}),
        "idle": Figure(counts["idle"], {"state": "idle,unknown"}),
        "held": Figure(counts["held"], {"state": "held"}),
        "in_schedd": Figure(counts["in_schedd"], {}, "waiting"),
        "ended": Figure(counts["ended"], ended()),
        "succeeded": Figure(counts["succeeded"], ended("succeeded")),
        "preemptions": Figure(counts["preemptions"], preempted),
        "core_hours": Figure(sums.all_core_hours, {"ran_since": start}),
        "finished": Figure(hours[Fate.FINISHED], ended("succeeded")),
        "kept": Figure(hours[Fate.KEPT], ended("requeued")),
        "lost": Figure(hours[Fate.LOST], preempted),
        "failed": Figure(hours[Fate.FAILED], ended(_FAILURES)),
        "running_hours": Figure(hours[RUNNING], {"state": "running"}),
    }[name]
