"""Sums from the columnar copy, held against plain arithmetic on what the view shows."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import insert

from guacs.protocol.errors import AccessDenied, LimitExceeded
from guacs.protocol.events import Event
from guacs.protocol.keys import KEYS
from guacs.protocol.measures import MEASURES
from guacs.protocol.record import FIELD
from guacs.protocol.usage import Sum
from guacs.protocol.view import WHOLE_VIEW, Comparison, Grant, RowTest, View
from guacs.store import tables
from guacs.store.columns.question import Question
from guacs.store.columns.ranking import largest_runs, newest_runs
from guacs.store.columns.summaries import summarize
from guacs.store.history import runs
from guacs.store.plans.scope import Scope
from tests.support import reports
from tests.support.histories import VIEWS, random_record
from tests.support.records import NOON, at, ended, event
from tests.support.store import store

LISBON = ZoneInfo("Europe/Lisbon")  # its clocks change within the records' span
UNITS = {"virology": "Science/Biology", "physics": "Science/Physics"}


@pytest.fixture
def filled(database, columns):
    """200 runs, a third of them corrected after the copy had taken them."""
    seeded = random.Random(1)
    records = [random_record(seeded, number) for number in range(200)]
    store(database, *map(Event.ended, records))
    columns.follow()
    corrections = [
        random_record(seeded, r.job_id, r.end_time)._replace(
            source=r.source, start_time=r.start_time, cluster=r.cluster
        )
        for r in records[::3]
    ]
    # With another user as well as other hosts, it would be another job.
    assert store(database, *(Event.ended(r._replace(user_name=None)) for r in corrections)).corrected == 67
    with database.write() as connection:
        connection.execute(insert(tables.projects), [{"name": name, "unit": unit} for name, unit in UNITS.items()])
    return database


def local(month, day, hour=0):
    return datetime(2026, month, day, hour, tzinfo=LISBON)


def value(record, name):
    return getattr(record, FIELD[name].attribute)


def install(database, cluster, since=None, **figures):
    with database.write() as connection:
        row = {"cluster": cluster, "since": since.isoformat() if since else ""}
        connection.execute(insert(tables.installations), row | figures)


@pytest.mark.slow
@pytest.mark.parametrize("name", VIEWS)
def test_sums_equal_arithmetic_on_the_view(filled, ask, name):
    seeded, view = random.Random(name), VIEWS[name]
    shown = [cut for record in runs.records(filled, Scope(WHOLE_VIEW)) if (cut := view.cut(record))]
    fields = [name for name in ("UserName", "Queue", "Source", "Status", "GridId") if name in view.fields]
    derived = [key for key in ("size", "length", "cluster", "unit") if KEYS[key].is_shown_by(view.fields)]
    for _ in range(6):
        by = seeded.sample([*fields, *derived, *reports.TIME_KEYS], seeded.randrange(4))
        zone = seeded.choice([LISBON, ZoneInfo("Asia/Kathmandu"), ZoneInfo("Australia/Lord_Howe")])
        since = seeded.choice([None, local(2, 1), local(2, 10), local(2, 10, 7)])
        until = seeded.choice([None, local(4, 1), local(3, 30)])
        count_at = seeded.choice(["run", "run", "end"])
        wanted = {name: value(seeded.choice(shown), name) or "x" for name in seeded.sample(fields, seeded.randrange(2))}
        chosen = [each for each in shown if all(value(each, name) == text for name, text in wanted.items())]
        scope = Scope(view, wanted, since=since, until=until)
        within = [
            each
            for each in chosen
            if (since or each.end_time) <= each.end_time and not (until and each.end_time >= until)
        ]
        assert list(runs.records(filled, scope)) == within

        groups = ask(by, reports.MEASURES, scope, zone=zone, count_at=count_at)
        expected = reports.report(chosen, by, zone, since, until, at_end=count_at == "end", units=UNITS)
        assert not reports.differences(groups.values(), expected), (by, scope, zone, count_at)


def test_the_parts_of_a_run_add_up_to_it_exactly(database, ask):
    charge = Decimal("1000000.000001")
    store(database, ended(start_time=NOON, end_time=NOON + timedelta(days=97, seconds=7), charge=charge))
    for key in ("hour", "day", "week", "weekday", "month", "host"):
        groups = ask([key], ["Charge"]).values()
        assert len(groups) > 1
        assert sum(group.sums["Charge"].value for group in groups) == charge


def test_a_group_can_have_usage_and_no_job(database, ask):
    store(database, ended(start_time=at(0), end_time=at(24 * 60), wall_time=86_400.0, processors=2))
    groups = ask(["day"], ["CoreHours", "Users", "WaitP50"])
    assert {day: (each.jobs, *(total.value for total in each.sums.values())) for (day,), each in groups.items()} == {
        "2026-03-10": (0, 24, 1, None),
        "2026-03-11": (1, 24, 1, 1200),
    }


def test_each_host_has_the_whole_job_and_a_share_of_its_cores(filled, ask):
    on_n2 = [r for r in runs.records(filled, Scope(WHOLE_VIEW)) if "n2" in (r.exec_host or "").split()]
    assert list(runs.records(filled, Scope(WHOLE_VIEW, host="n2"))) == on_n2
    groups = ask(["host"], ["CoreHours"])
    assert list(groups) == [(None,), ("n1",), ("n10",), ("n2",), ("n3",)]
    shares = [(r.wall_time or 0) * (r.processors or 0) / len(r.exec_host.split()) / 3600 for r in on_n2]
    assert groups["n2",].jobs == len(on_n2)
    assert float(groups["n2",].sums["CoreHours"].value) == pytest.approx(sum(shares), abs=1e-4)


def test_a_job_that_never_ran_used_nothing_but_one_of_unknown_size_is_left_out(database, ask):
    store(database, ended(1), event("JobAborted", 2, end_time=at(5), submit_time=at(0)))
    measures = ["CoreHours", "CpuHours", "GpuHours", "WaitHours", "Charge"]
    assert {total.lacking for total in ask([], measures)[()].sums.values()} == {0}
    store(database, ended(3, processors=None))
    assert ask([], ["CoreHours"])[()].sums["CoreHours"] == Sum(4, 1)


def test_utilisation_follows_what_was_installed_at_the_time(database, ask):
    day = 24 * 60
    store(database, ended(start_time=at(day / 2), end_time=at(2.5 * day), wall_time=2 * 86_400.0, processors=4))
    assert ask(["day"], ["Utilisation"])["2026-03-11",].sums["Utilisation"].value is None
    install(database, "alpha", cores=8, pue="1.5", carbon="200", hepscore="10")
    install(database, "alpha", date(2026, 3, 12), cores=16, hepscore="20")
    groups = ask(["day"], ["Utilisation", "HepscoreHours", "CarbonKg"], Scope(WHOLE_VIEW, until=at(2.5 * day)))
    assert [{name: float(total.value) for name, total in each.sums.items()} for each in groups.values()] == [
        {"Utilisation": 0.5, "HepscoreHours": 960, "CarbonKg": 0.075},
        {"Utilisation": 0.25, "HepscoreHours": 1920, "CarbonKg": 0.075},
    ]
    week = Scope(WHOLE_VIEW, since=at(day / 2), until=at(7.5 * day))
    assert ask([], ["Utilisation"], week, now=at(4.5 * day))[()].sums["Utilisation"].value == round(
        Decimal(8) / (8 + 3 * 16), 6
    )


@pytest.mark.parametrize(("key", "hours"), [("day", 24), ("week", 7 * 24), ("month", 31 * 24), ("hour", 2)])
def test_the_total_is_over_the_same_hours_as_its_periods(database, columns, key, hours):
    store(database, ended(start_time=at(30), end_time=at(90)))
    install(database, "alpha", cores=8)
    question = Question(Scope(WHOLE_VIEW), [key], ["InstalledCoreHours"], ZoneInfo("UTC"), int(at(99_999).timestamp()))
    groups, total = summarize(database, columns, question, question.zone, total=True)
    assert sum(each.sums["InstalledCoreHours"].value for each in groups) == 8 * hours
    assert total.sums["InstalledCoreHours"].value == 8 * hours


def test_the_largest_values_that_a_record_takes_break_no_sum(database, ask):
    most, money = 2**31 - 1, Decimal("999999999999.999999")
    amounts = {"billing": money, "charge": money, "energy": 2**63 - 1, "requested_time": 1e12 - 1, "cpu_time": 1e12 - 1}
    longest = {"wall_time": 1e12 - 1, "processors": 1, "gpus": 1}
    widest = {"wall_time": 3000.0, "processors": most, "gpus": most}
    runs = [ended(1, **amounts, **longest), ended(2, **amounts, **widest), ended(3, **amounts, **widest)]
    assert store(database, *runs, event("JobStarted", 4, start_time=at(0), processors=most, **amounts)).added == 3
    install(database, "alpha", cores=most, gpus=most, pue="9", carbon="9999", hepscore="9999")
    for by in ([], ["month", "host"]):
        assert sum(each.sums["Charge"].value for each in ask(by, list(MEASURES)).values()) == 3 * money


@pytest.mark.parametrize("year", [2, 9998])
def test_a_run_at_the_edge_of_the_calendar_has_its_periods(database, ask, year):
    end = datetime(year, 1 if year == 2 else 12, 30, 12, tzinfo=UTC)
    times = {"start_time": end - timedelta(hours=1), "end_time": end, "submit_time": None, "eligible_time": None}
    assert store(database, ended(**times)).added == 1
    for key in ("year", "week", "hour"):
        assert sum(each.sums["CoreHours"].value for each in ask([key], ["CoreHours"], zone=LISBON).values()) == 4


def test_an_open_run_whose_start_is_hidden_has_unknown_hours(database, ask):
    own = Grant(frozenset(FIELD), rows=((RowTest("UserName", Comparison.EQUALS, "alice"),),))
    view = View((own, Grant(frozenset(FIELD) - {"StartTime"})))
    start = {"start_time": at(-60), "processors": 2}
    store(database, *(event("JobStarted", user, user_name=user, **start) for user in ("alice", "bob")))
    assert ask([], ["RunningCoreHours"], Scope(view), now=NOON)[()].sums["RunningCoreHours"] == Sum(2, 1)


def test_open_runs_count_until_now_unless_they_are_stale(database, ask):
    def started(job, minutes, **fields):
        return event("JobStarted", job, start_time=at(minutes), processors=2, **fields)

    store(
        database,
        started(1, -120, requested_time=10_800.0),
        started(2, -600, requested_time=3600.0),
        started(3, -3000),
        started(4, -3000, source="silent"),
    )
    sums = ask(["JobId"], ["RunningCoreHours", "StaleJobs"], now=NOON)
    assert {job: [total.value for total in each.sums.values()] for (job,), each in sums.items()} == {
        "1": [4, 0],
        "2": [0, 1],
        "3": [100, 0],
        "4": [0, 1],
    }
    days = ask(["day"], ["RunningCoreHours"], now=NOON)
    assert [each.sums["RunningCoreHours"].value for each in days.values()] == [28, 48, 28]


def test_a_period_too_long_for_its_key_is_refused(ask):
    with pytest.raises(LimitExceeded, match="hours, and the limit is"):
        ask(["hour"], ["CoreHours"], Scope(WHOLE_VIEW, since=datetime(1900, 1, 1, tzinfo=UTC), until=NOON))


def test_a_withheld_field_can_be_neither_a_key_nor_a_filter(ask):
    for key, field in (("UserName", "UserName"), ("size", "Processors"), ("unit", "ProjectName")):
        with pytest.raises(AccessDenied, match=field):
            ask([key], ["Charge"], Scope(VIEWS["nine fields"]))
    with pytest.raises(AccessDenied, match="ExecHost"):
        Scope(VIEWS["nine fields"], host="n1")


def test_a_host_is_one_under_all_of_its_names_and_namesakes_stay_apart(database, ask):
    lists = ["node7", "Node7.example.org node70", "node7.example.org", "n1.a.org n1.b.org", "10.0.0.1 10.0.0.2", None]
    store(database, *(ended(n, exec_host=hosts, wall_time=60.0 * n) for n, hosts in enumerate(lists)))
    by_host = ask(["host"], ["WallP50", "Hosts"])
    assert {name: each.jobs for (name,), each in by_host.items()} == {
        "node7.example.org": 3,
        **dict.fromkeys(["node70", "n1.a.org", "n1.b.org", "10.0.0.1", "10.0.0.2", None], 1),
    }
    assert by_host["node7.example.org",].sums == {"WallP50": Sum(60), "Hosts": Sum(1)}
    [whole] = ask(["day"], ["Hosts", "CoreHours"]).values()
    assert (whole.jobs, whole.sums["Hosts"], whole.sums["CoreHours"].value) == (6, Sum(6, lacking=1), 1)
    for name, jobs in {
        "node7": "012",
        "NODE7.example.org": "012",
        "node7.b.org": "0",
        "n1.a.org": "3",
        "10": "",
    }.items():
        scope = Scope(WHOLE_VIEW, host=name)
        assert "".join(run.job_id for run in runs.records(database, scope)) == jobs, name
        assert "".join(run.job_id for run in runs.records(database, Scope(WHOLE_VIEW)) if scope.holds(run)) == jobs
        assert [each.jobs for each in ask(["host"], ["Jobs"], scope).values()] == [len(jobs)] * bool(jobs)


@pytest.mark.parametrize("name", VIEWS)
def test_runs_are_ranked_by_what_the_view_shows_of_them(filled, columns, name):
    scope = Scope(VIEWS[name])
    newest_first = list(runs.records(filled, scope, newest_first=True))
    ranked = sorted(newest_first, key=lambda run: (run.cpu_time is None, -(run.cpu_time or 0)))
    assert columns.ask(lambda copy: largest_runs(copy, scope, MEASURES["CpuHours"].rule, 3, 20)) == ranked[3:23]


@pytest.mark.parametrize("name", VIEWS)
def test_the_newest_runs_are_the_same_whether_the_rows_or_the_copy_find_them(filled, columns, monkeypatch, name):
    monkeypatch.setattr("guacs.store.columns.ranking.ROWS_TRIED", 10)
    asked, ask = [], columns.ask
    monkeypatch.setattr(columns, "ask", lambda question: asked.append(1) or ask(question))
    scope = Scope(VIEWS[name], {"Status": "completed"}, until=local(3, 30))
    every = list(runs.records(filled, scope, newest_first=True))
    assert list(newest_runs(filled, columns, scope, 2, 20)) == every[2:22] != [] and asked
