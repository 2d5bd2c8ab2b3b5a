"""Sums from roll-ups and from records, held against plain arithmetic on what the view shows."""

import random
from collections import defaultdict
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import delete

from guacs.protocol.errors import AccessDenied
from guacs.protocol.events import Event
from guacs.protocol.record import FIELD
from guacs.protocol.usage import SUMS
from guacs.protocol.view import WHOLE_VIEW
from guacs.store import tables
from guacs.store.columns import rollups
from guacs.store.columns.summaries import summarize
from guacs.store.history import runs
from guacs.store.plans.projection import Scope
from tests.support.histories import VIEWS, random_record
from tests.support.records import ended
from tests.support.store import store

ZONE = "Europe/Lisbon"  # its clocks change within the records' span
PATTERNS = {"year": "%Y", "month": "%Y-%m", "day": "%Y-%m-%d", "hour": "%Y-%m-%dT%H", "hour-of-day": "%H"}
AMOUNTS = {
    "Completed": lambda r: r.status == "completed",
    "Failed": lambda r: r.status == "failed",
    "Aborted": lambda r: r.status == "aborted",
    "CoreHours": lambda r: r.wall_time * r.processors / 3600,
    "CpuHours": lambda r: r.cpu_time / 3600,
    "GpuHours": lambda r: r.wall_time * r.gpus / 3600,
    "Charge": lambda r: r.charge,
    "WallHours": lambda r: r.wall_time / 3600,
    "WaitHours": lambda r: max(0, (r.start_time - r.submit_time).total_seconds()) / 3600,
    "MeasuredCpuHours": lambda r: r.cpu_time / 3600,
    "MeasuredCoreHours": lambda r: r.wall_time * r.processors / 3600,
}


@pytest.fixture
def filled(database):
    """300 runs, a third of them corrected, and half stored before the site changed its zone."""
    seeded = random.Random(1)
    records = [random_record(seeded, number) for number in range(300)]
    store(database, *map(Event.ended, records[:150]))
    rollups.follow_zone(database, ZONE)
    store(database, *map(Event.ended, records[150:]))
    # With another user as well as other hosts, it would be another job.
    kept = ({"source": r.source, "end_time": r.end_time, "user_name": r.user_name} for r in records)
    corrections = [random_record(seeded, number)._replace(start_time=None, **same) for number, same in enumerate(kept)]
    assert store(database, *map(Event.ended, corrections[::3])).corrected == 100
    return database


def local(month, day, hour=0):
    return datetime(2026, month, day, hour, tzinfo=ZoneInfo(ZONE))


def value(record, name):
    return getattr(record, FIELD[name].attribute)


def expected(records, view, by, zone):
    groups = defaultdict(list) if by else defaultdict(list, {(): []})
    for record in records:
        time = record.end_time.astimezone(ZoneInfo(zone))
        groups[tuple(time.strftime(PATTERNS[k]) if k in PATTERNS else value(record, k) for k in by)].append(record)
    result = {}
    for keys, members in groups.items():
        sums = {}
        for name, needs in SUMS.items():
            if view.fields.issuperset(needs):
                known = [each for each in members if all(value(each, need) is not None for need in needs)]
                total = sum(map(AMOUNTS[name], known)) if known or not members else None
                close = pytest.approx(Decimal(total), abs=Decimal("1e-6")) if type(total) is float else total
                sums[name] = (close, len(members) - len(known))
        result[keys] = (len(members), sums)
    return result


def plain(groups):
    return {g.keys: (g.jobs, {name: (s.value, s.lacking) for name, s in g.sums.items()}) for g in groups}


def test_sums_equal_arithmetic_on_the_view_whichever_table_answers(filled):
    seeded = random.Random(2)
    everything = list(runs.records(filled, Scope(WHOLE_VIEW)))
    for view in VIEWS.values():
        shown = [cut for record in everything if (cut := view.cut(record))]
        fields = [name for name in ("UserName", "Queue", "Source", "Status", "GridId") if name in view.fields]
        for _ in range(25):
            by = seeded.sample([*fields, *PATTERNS], seeded.randrange(3))
            zone = seeded.choice([ZONE, ZONE, "Asia/Kathmandu"])
            since = seeded.choice([None, local(2, 1), local(2, 10), local(2, 10, 7)])
            until = seeded.choice([None, local(4, 1), local(3, 30)])
            wanted = {
                name: value(seeded.choice(shown), name) or "x" for name in seeded.sample(fields, seeded.randrange(2))
            }
            records = [
                each
                for each in shown
                if (not since or each.end_time >= since)
                and (not until or each.end_time < until)
                and all(value(each, name) == text for name, text in wanted.items())
            ]
            scope = Scope(view, wanted, since=since, until=until)
            assert list(runs.records(filled, scope)) == records
            for use_rollups in (True, False):
                groups = summarize(filled, scope, by, zone, use_rollups=use_rollups)
                assert plain(groups) == expected(records, view, by, zone), (by, scope, use_rollups)


@pytest.mark.parametrize("by", [[], ["UserName", "month"], ["day", "Queue"], ["hour-of-day"], ["host", "day"]])
def test_common_questions_never_read_the_records(filled, by):
    before = summarize(filled, Scope(WHOLE_VIEW), by, ZONE)
    with filled.write() as connection:
        connection.execute(delete(tables.history))
    assert summarize(filled, Scope(WHOLE_VIEW), by, ZONE) == before
    assert sum(group.jobs for group in before) >= 300


@pytest.mark.parametrize("use_rollups", [True, False])
def test_each_host_has_the_whole_job_and_a_share_of_its_cores(filled, use_rollups):
    on_n2 = [r for r in runs.records(filled, Scope(WHOLE_VIEW)) if "n2" in (r.exec_host or "").split()]
    assert list(runs.records(filled, Scope(WHOLE_VIEW, host="n2"))) == on_n2
    groups = summarize(filled, Scope(WHOLE_VIEW), ["host"], ZONE, use_rollups=use_rollups)
    assert [group.keys for group in groups] == [(None,), ("n1",), ("n10",), ("n2",), ("n3",)]
    shares = [(r.wall_time or 0) * (r.processors or 0) / len(r.exec_host.split()) / 3600 for r in on_n2]
    assert groups[3].jobs == len(on_n2)
    assert float(groups[3].sums["CoreHours"].value) == pytest.approx(sum(shares), abs=1e-4)


def test_a_withheld_field_can_be_neither_a_key_nor_a_filter(database):
    with pytest.raises(AccessDenied, match="UserName"):
        summarize(database, Scope(VIEWS["nine fields"]), ["UserName"], ZONE)
    with pytest.raises(AccessDenied, match="ExecHost"):
        Scope(VIEWS["nine fields"], host="n1")


@pytest.mark.parametrize(("zone", "hour"), [("WET", "00"), ("CET", "01"), ("MET", "01"), ("EET", "02")])
def test_a_zone_whose_name_is_also_an_abbreviation_has_summer_time(database, zone, hour):
    store(database, ended(end_time=datetime(2026, 6, 30, 23, 30, tzinfo=UTC)))
    [group] = summarize(database, Scope(WHOLE_VIEW), ["hour"], zone, use_rollups=False)
    assert group.keys == (f"2026-07-01T{hour}",)
