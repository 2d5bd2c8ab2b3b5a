"""How usage draws on grants, at a fixed moment, on a real database and its columnar copy."""

from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random

import pytest
from sqlalchemy import func, select

from guacs.bank import credits, granting
from guacs.bank.balances import Views, current_balances
from guacs.bank.pricing import pricing
from guacs.protocol.balances import CORE_HOURS, GPU_HOURS, MONEY
from guacs.protocol.view import WHOLE_VIEW
from guacs.site import Site as SiteFolder
from guacs.store.columns.embedded import EmbeddedColumns
from guacs.store.history import amendments
from guacs.store.history.ingest import store_events
from guacs.store.tables import history
from tests.support.records import event
from tests.support.site import Site

NOW = datetime(2026, 6, 1, tzinfo=UTC)
DAY = 24


def hour(number):
    return NOW + timedelta(hours=number)


def run(job, began, ended, cores=1, project="p", **fields):
    known = {"start_time": hour(began), "end_time": hour(ended), "wall_time": (ended - began) * 3600} | fields
    return event("JobCompleted", job, processors=cores, project_name=project, status="completed", **known)


def start(job, began, hours, cores=1, **fields):
    times = {"start_time": hour(began), "requested_time": hours and hours * 3600}
    return event("JobStarted", job, processors=cores, project_name="p", **times, **fields)


class Bank:
    def __init__(self, site, columns):
        self.site, self._columns, self._prices = site, columns, pricing(site)

    def store(self, *events):
        with self.site.database.write() as connection:
            store_events(connection, self.site.database, events, None, price=self._prices)

    def grant(self, amount, since, until, measure=CORE_HOURS, project="p"):
        return granting.give(self.site, project, measure, Decimal(amount), (hour(since), hour(until)), None)

    def balances(self):
        views = Views(WHOLE_VIEW, WHOLE_VIEW, WHOLE_VIEW)
        return current_balances(self.site, self._columns, self._prices, views, (), int(NOW.timestamp()))

    def figures(self):
        return [(each.used, each.reserved, each.left) for each in self.balances()]


@pytest.fixture
def bank(tmp_path, request):
    url = request.getfixturevalue("database_url") if "database_url" in request.fixturenames else None
    Site(tmp_path, database=url).configure("[[tariffs.rates]]\nsince = 2026-01-01\ncore_hour = 0.5\ngpu_hour = 3")
    settings = tmp_path / "guacs.toml"
    settings.write_text(settings.read_text().replace("# currency", "currency"))
    with SiteFolder(tmp_path) as site, closing(EmbeddedColumns(site.database, tmp_path)) as columns:
        yield Bank(site, columns)


def test_the_grant_that_ends_first_is_drawn_on_first_and_the_last_is_overdrawn(bank):
    bank.store(run(1, -30, -10, 2))
    bank.grant(100, -20, 900)
    short = bank.grant(15, -20, 10)
    assert bank.figures() == [(15, 0, 0), (5, 0, 95)]
    bank.store(run(2, -5, -4, 120))
    assert bank.figures() == [(15, 0, 0), (125, 0, -25)]
    granting.withdraw(bank.site, short.entry, "a mistake")
    assert bank.figures() == [(140, 0, -40)]


def test_open_runs_are_used_so_far_and_reserve_the_rest_in_every_measure(bank):
    stale, overrunning = start(3, -100, 2, 50), start(4, -2, 1)
    bank.store(start(1, -2, 5, 4, gpus=1), start(2, -2, 5, 4, gpus=1), stale, overrunning, start(5, -1, None))
    for measure in (MONEY, GPU_HOURS, CORE_HOURS):
        bank.grant(100, -200, 200, measure)
    assert bank.figures() == [(19, 24, 57), (4, 6, 90), (Decimal("21.5"), 30, Decimal("48.5"))]
    bank.store(run(1, -2, 0, 4, gpus=1))
    assert bank.figures() == [(19, 12, 69), (4, 3, 93), (Decimal("21.5"), 15, Decimal("63.5"))]


def test_runs_of_unknown_amount_are_counted_as_lacking(bank):
    bank.store(run(1, -9, -8, None), run(2, -9, -8), start(3, -1, 5, None), run(4, -99, -98, None))
    bank.grant(10, -20, 20, MONEY)
    assert [(each.used, each.lacking, each.unit) for each in bank.balances()] == [(Decimal("0.5"), 2, "EUR")]


def test_runs_out_follows_recent_use_through_the_grants_in_turn(bank):
    bank.store(run(1, -60 * DAY, -59 * DAY, 10), run(2, -14 * DAY, 0), run(3, -99 * DAY, -98 * DAY, project="idle"))
    bank.grant((10 + 14 + 5) * DAY + 12, -70 * DAY, 30 * DAY)
    bank.grant(10 * DAY, -DAY, 60 * DAY)
    bank.grant(1000 * DAY, -DAY, 90 * DAY)
    bank.grant(1, -DAY, 90 * DAY, project="idle")
    assert [each.runs_out for each in bank.balances()] == [None, date(2026, 6, 6), date(2026, 6, 16), None]


def by_the_hour(grants, runs, starts):
    """What each current grant has used and reserved, worked out an hour at a time."""
    order, used, reserved = sorted(grants, key=lambda grant: (grant.until, grant.entry)), Counter(), Counter()
    past = [*runs, *((project, began, 0, cores) for project, began, _, cores in starts)]
    for drawn, spans in ((used, past), (reserved, [(project, 0, *rest) for project, _, *rest in starts])):
        for moment in range(-100, 100):
            for project, cores in ((project, cores) for project, began, end, cores in spans if began <= moment < end):
                second = hour(moment).timestamp()
                covering = [each for each in order if each.project == project and each.since <= second < each.until]
                for _ in range(cores if covering else 0):
                    room = (each for each in covering if used[each] + reserved[each] < each.amount)
                    drawn[next(room, covering[-1])] += 1
    current = [each for each in order if each.since <= NOW.timestamp() < each.until]
    return [
        (used[each], reserved[each], each.amount - used[each] - reserved[each])
        for each in sorted(current, key=lambda grant: grant.project)
    ]


@pytest.mark.slow
def test_random_grants_agree_with_an_hourly_count_before_and_after_retention(database_url, bank):
    dice, projects = Random(16), [f"p{number}" for number in range(12)]
    spans = [(dice.choice(projects), sorted(dice.choices(range(-99, 0), k=2)), dice.randint(1, 4)) for _ in range(150)]
    runs = [(project, began, end, cores) for project, (began, end), cores in spans]
    starts = [(dice.choice(projects), -dice.randint(1, 9), dice.randint(1, 60), dice.randint(1, 9)) for _ in range(20)]
    ends = [
        run(job, began, end, cores, project, **({"start_time": None} if job % 3 else {}))
        for job, (project, began, end, cores) in enumerate(runs)
    ]
    bank.store(*ends)
    for job, (project, began, end, cores) in enumerate(starts):
        times = {"start_time": hour(began), "requested_time": (end - began) * 3600}
        bank.store(event("JobStarted", f"open {job}", processors=cores, project_name=project, **times))
    grants = [
        bank.grant(dice.randint(1, 400), *sorted(dice.sample(range(-99, 60), 2)), project=project)
        for project in projects * 5
    ]
    for job in (job for job, (_, began, end, _) in enumerate(runs[:10]) if began < end):
        credits.refund(bank.site, str(job), "a bad node")
    expected = by_the_hour(grants, runs[10:], starts)
    assert {left < 0 for *_, left in expected} == {True, False}
    assert bank.figures() == expected

    for before in (-60, -40, -40, -10):
        assert amendments.expire(bank.site.database, hour(before))
        assert bank.figures() == expected
        bank.store(*ends[10:])  # an old log, published again
        assert bank.figures() == expected
    amendments.expire(bank.site.database, NOW)
    with bank.site.database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(history)) == 0
    assert bank.figures() == expected
