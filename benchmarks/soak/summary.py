"""The soak's result as text."""

import re
from collections import Counter

from benchmarks.soak.counting import Job, Offence, counts

EXAMPLES = 3


def summary(jobs: list[Job], found: list[Offence]) -> str:
    ends = Counter(each.state for job in jobs for each in job.slurm_jobs.values())
    holds = Counter(re.sub(r"\d+", "N", reason)[:90] for job in jobs for reason in job.hold_reasons)
    lines = [
        f"{len(jobs)} jobs, of which {sum(job.was_removed for job in jobs)} were removed",
        "Slurm's jobs: " + ", ".join(f"{count} {state}" for state, count in ends.most_common()),
        f"{holds.total()} holds",
        *(f"  {count:5} {reason}" for reason, count in holds.most_common()),
    ]
    for (kind, cause), count in Counter((each.kind, each.cause) for each in found).items():
        examples = [each.job for each in found if each.cause == cause][:EXAMPLES]
        lines += [f"{count} {kind}: {cause}", *(f"  {job}" for job in examples)]
    return "\n".join([*lines, ", ".join(f"{count} {kind}" for kind, count in counts(found).items())])
