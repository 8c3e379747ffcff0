"""A short soak, in which each fault strikes once."""

import pytest

from benchmarks.soak.counting import offences
from benchmarks.soak.run import soak
from benchmarks.soak.summary import summary
from tests.support import site


@pytest.mark.site(timeout=600)
def test_no_job_is_lost_duplicated_orphaned_or_misreported():
    jobs = soak(site.GAHP, seed=1, jobs=150, repeats=1)
    found = offences(jobs)
    assert not found, summary(jobs, found)
    # Holding every job would be truthful, too.
    assert sum(job.report.exit_code == 0 for job in jobs) > len(jobs) / 3, summary(jobs, found)
