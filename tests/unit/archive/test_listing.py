"""What the portal lists and sums, held against the same worked out from each attempt."""

import random
import time

import pytest

from blahp_py.archive import paging
from blahp_py.archive.filters import JobFilter, Words, read_filter
from blahp_py.archive.paging import Place, page_of_attempts
from blahp_py.archive.time_series import time_series
from blahp_py.archive.vo_sums import sums_by_vo, total_of
from blahp_py.errors import BadRequest
from blahp_py.job.attempt import End
from tests.support.archive import DAY, T0

HOUR = 3600
ENDS = [End.EXITED, End.EXITED, End.PREEMPTED, End.TIME_LIMIT]


@pytest.fixture
def attempts(gateway):
    """Over three days, newest first. Several came at one moment."""
    chance, ledgers = random.Random(1), [gateway.ledger(), gateway.ledger("pilot2")]
    for number in range(0, 240, 2):
        ledger, at = chance.choice(ledgers), T0 - chance.randrange(72) * HOUR
        attempt = ledger.submit(number, at, vo=chance.choice(["cms", "CMS", "atlas", ""]), cores=chance.choice([1, 8]))
        if chance.random() < 0.9:
            ledger.start(attempt, chance.uniform(1, 900), chance.choice(["n1", "n2", "n3"]))
            if chance.random() < 0.9:
                ledger.end(attempt, chance.uniform(1, 9 * HOUR), chance.choice(ENDS), code=chance.choice([0, 0, 1]))
    gateway.sync()
    return every_page(gateway.archive, JobFilter(), 1000)


def every_page(archive, wanted, size):
    rows, place = [], ""
    while True:
        page = page_of_attempts(archive, wanted, Place.read(place), size)
        assert len(page.rows) <= size
        rows += page.rows
        if not page.next:
            return rows
        place = str(page.next)


FILTERS = [
    (Words(), lambda each: True),
    (Words(vo=["Cms"]), lambda each: each.vo.lower() == "cms"),
    (Words(vo=["(none),atlas"]), lambda each: each.vo in ("", "atlas")),
    (Words(state=["running"], user=["pilot2"]), lambda each: (each.state, each.username) == ("running", "pilot2")),
    (Words(state=["Idle"]), lambda each: each.state == "pending"),
    (Words(outcome=["failed", "preempted"]), lambda each: each.outcome == "preempted" or each.exit_code == 1),
    (Words(outcome=["succeeded"], node=["N[1-2]@beta"]), lambda each: each.exit_code == 0 and each.node != "n3"),
    (Words(since=str(T0 - DAY), until=str(T0 - HOUR)), lambda each: T0 - DAY <= each.created_at < T0 - HOUR),
    (Words(completed_since=str(T0 - DAY)), lambda each: (each.ended_at or 0) >= T0 - DAY),
    (Words(ran_since=str(T0)), lambda each: each.state == "running" or (each.ended_at or 0) >= T0),
]


@pytest.mark.parametrize("search_seconds", [60, 0], ids=["in time", "cut short"])
def test_pages_give_each_match_once_and_in_order(archive, attempts, monkeypatch, search_seconds):
    monkeypatch.setattr(paging, "SEARCH_SECONDS", search_seconds)
    monkeypatch.setattr(paging, "FIRST_STRETCH", 3)
    assert len(attempts) == 120
    assert [each.created_at for each in attempts] == sorted((each.created_at for each in attempts), reverse=True)
    for words, is_wanted in FILTERS:
        assert every_page(archive, read_filter(words), 7) == [*filter(is_wanted, attempts)] != [], words


@pytest.mark.parametrize("text", ["x", "1_", "nan_1", "inf_1", "1_" + "9" * 30, "1_1 OR 1"])
def test_a_made_up_place_is_refused(text):
    with pytest.raises(BadRequest, match="no place in a list"):
        Place.read(text)


def test_a_run_that_reaches_over_the_retention_counts_from_there(gateway, archive):
    now = time.time()
    gateway.ledger().run(1, at=now - 8 * DAY, wait=0, seconds=2 * DAY, cores=8)
    gateway.sync()
    since = int(now - 30 * DAY) // HOUR * HOUR
    for days, hours in (180, 48), (7, 24), (6.5, 12), (5, 0):
        gateway.sync(retention_days=days)
        summed = total_of(sums_by_vo(archive, since, now).values()).all_core_hours
        plotted = sum(point.cores for point in time_series(archive, since, 60))
        assert (summed, plotted) == pytest.approx((8 * hours, 8 * hours), abs=3), days


@pytest.mark.parametrize("hours", [3, 24, 100])
def test_a_span_has_only_the_part_of_each_run_that_falls_into_it(archive, attempts, hours):
    since, now = T0 - hours * HOUR, T0 + 10 * HOUR

    def core_hours(each):
        return each.cores * max((each.ended_at or now) - max(each.started_at, since), 0) / HOUR

    sums = sums_by_vo(archive, since, now)
    assert sums.keys() == {"cms", "atlas", ""}
    for vo, found in sums.items():
        ran = [each for each in attempts if each.vo.lower() == vo and each.started_at]
        ended = [each for each in ran if (each.ended_at or 0) >= since]
        assert found.all_core_hours == pytest.approx(sum(map(core_hours, ran)))
        assert found.core_hours["finished"] == pytest.approx(sum(core_hours(x) for x in ran if x.exit_code == 0))
        assert found.counts["ended"] == len(ended)
        assert found.counts["preemptions"] == sum(each.outcome == "preempted" for each in ended)
    assert total_of(sums.values()).counts["running"] == sum(each.state == "running" for each in attempts)
    assert sums_by_vo(archive, since, now, "ce2") == {}
