import random
import statistics
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from guacs.protocol.errors import GuacsError
from guacs.protocol.record import FIELD
from guacs.protocol.samples import Sample, SampleReceipt
from guacs.protocol.series import combined
from guacs.protocol.view import WHOLE_VIEW
from guacs.store.history.forgetting import forget
from guacs.store.monitoring.blocks import Block
from guacs.store.monitoring.executions import Jobs, Writer, remove_runs, store_executions
from guacs.store.monitoring.samples import expire_samples, store_samples, thin_samples
from guacs.store.monitoring.series import Window, read_series, reporting_hosts
from guacs.store.monitoring.tables import executions, sample_blocks
from tests.support.cluster import at, execution, job, steady
from tests.support.store import store


def second(seconds):
    return int(at(seconds).timestamp())


def add(database, samples):
    with database.write() as connection:
        store_samples(connection, samples, receipt := SampleReceipt())
    return receipt


def points(database, start, end, host="n1", count=1, job_id=None):
    with database.read() as connection:
        series, _ = read_series(connection, host, Window(second(start), second(end), count, frozenset(FIELD)), job_id)
    return [point for each in series for point in each.points]


def add_executions(database, *entries):
    with database.write() as connection:
        return store_executions(connection, database, entries, Writer("publisher", None, WHOLE_VIEW))


def contents(database, event):
    with database.read() as connection:
        return Jobs(connection, [event.record.job_id]).contents(event.record)[1]


def assert_sums_up(point, values):
    assert (point.samples, point.minimum, point.maximum) == (len(values), min(values), max(values))
    assert point.mean == pytest.approx(statistics.fmean(values), rel=1e-12)
    assert point.deviation == pytest.approx(statistics.pstdev(values), rel=1e-6)


def test_statistics_equal_those_of_the_raw_samples_in_whatever_order_they_came(database):
    chance = random.Random(7)
    raw = {each: 1e11 + chance.gauss(0, 1000) for each in chance.sample(range(7200), 2000)}
    samples = [Sample("n1", at(each), "memory_used", value, 3) for each, value in raw.items()]
    for first in range(0, 2000, 400):
        add(database, samples[first : first + 500])
    for _ in range(20):
        start, end = chance.randrange(3000), chance.randrange(3500, 7200)
        inside = [each for each in raw if start < each <= end]
        whole = combined(points(database, start, end, count=chance.choice([1, 7, 300])))
        assert_sums_up(whole, [raw[each] for each in inside])
        assert whole.covered == len({each - back for each in inside for back in range(3) if each - back > start})


def test_thinning_keeps_statistics_and_expiry_removes_only_the_old(database):
    chance = random.Random(8)
    samples = [Sample("n1", at(each), "cpu", round(chance.uniform(0, 100), 1), 3) for each in range(2, 3600, 3)]
    add(database, samples)
    while thin_samples(database, second(3000)):
        pass
    assert len(points(database, -1, 2999, count=10_000)) == 10
    assert len(points(database, 2999, 3600, count=10_000)) == 200
    assert_sums_up(combined(points(database, -1, 3600)), [each.value for each in samples])
    assert [(each.first, each.last) for each in points(database, 100, 700)] == [(second(302), second(599))]
    while expire_samples(database, second(1200)):
        pass
    assert_sums_up(combined(points(database, -1, 3600)), [each.value for each in samples[400:]])


def test_a_late_sample_joins_a_thinned_block_once(database):
    add(database, steady("n1", "cpu", 10, 0, 100))
    thin_samples(database, second(9000))
    late = steady("n1", "cpu", 40, 0, 200)
    assert (add(database, late), add(database, late)) == (SampleReceipt(10, 10), SampleReceipt(0, 20))
    assert_sums_up(*points(database, 0, 600), [10] * 10 + [40] * 10)


def test_a_short_name_and_a_full_one_are_the_same_host_unless_that_is_ambiguous(database):
    names = {"A.example.org": 1, "b": 2, "c.one.org": 3, "c.two.org": 4, "10.0.0.1": 5, "10.0.0.2": 6}
    add(database, [Sample(name, at(10), "cpu", value) for name, value in names.items()])
    expected = {"a": [1], "a.other.org": [], "B.example.org": [2], "c": [], "c.two.org": [4], "10.0.0.2": [6]}
    assert {name: [each.mean for each in points(database, 0, 60, name)] for name in expected} == expected


def test_hosts_are_listed_with_the_stretches_in_which_they_reported(database):
    add(database, steady("n1", "cpu", 1, 0, 1000) + steady("n2", "cpu", 1, 8000, 9000))
    add(database, steady("n1", "cpu", 1, 2000, 3000))
    with database.read() as connection:
        [only] = reporting_hosts(connection, second(500), second(4000))
    assert (only.host, only.spans) == ("n1", [(at(500), at(1000)), (at(2000), at(3000))])


def test_blocks_of_the_first_release_open_and_newer_ones_are_refused():
    stored = bytes.fromhex("01785eab564a2e2855b232aae56266606360064208507180d0260e005f3203e2")
    [point] = Block(600, stored).points("cpu", [600, 1200])
    assert point == (603, 606, 6, 2, 15, pytest.approx(5), 10, 20)
    with pytest.raises(GuacsError, match="newer GUACS"):
        Block(600, b"\x09" + stored[1:])


def test_each_run_of_a_requeued_job_has_its_own_executions_even_if_they_came_first(database):
    steps = execution("1", "0", 0, 100, application="first"), execution("1", "0", 100, 300, application="second")
    assert add_executions(database, *steps, execution("1", "0", -9000, application="of a reused id")) == 3
    runs = job("1", 0, 100, status="aborted"), job("1", 100, 300)
    store(database, *runs)
    assert [contents(database, run) for run in runs] == [[steps[0]], [steps[1]]]


def test_an_execution_sent_again_keeps_what_it_had(database):
    store(database, run := job("1", 0, 100))
    add_executions(database, begun := execution("1", "0", 5, application="solver", parameters={"a": "1"}))
    add_executions(database, execution("1", "0", 5, 50, exit_code=0, parameters={"b": "2"}))
    assert contents(database, run) == [replace(begun, end_time=at(50), exit_code=0, parameters={"a": "1", "b": "2"})]


def test_removing_a_run_takes_its_executions_and_its_own_samples_only(database):
    store(database, gone := job("1", 0, 100), kept := job("2", 0, 100))
    add_executions(database, execution("1", "0", 5), execution("2", "0", 5))
    for job_id in ("1", "2", None):
        add(database, steady("n1", "cpu", 1, 0, 100, job_id=job_id))
    with database.write() as connection:
        remove_runs(connection, [gone.record])
        assert sorted(connection.scalars(select(sample_blocks.c.job_id))) == ["", "2"]
    assert (len(contents(database, gone)), len(contents(database, kept))) == (0, 1)


def test_a_forgotten_persons_executions_stay_stripped_when_published_again(database):
    store(database, job("1", 0, 100))
    named = execution("1", "0", 5, 50, application="alice.py", arguments="/home/alice", parameters={"by": "alice"})
    add_executions(database, named)
    renamed = job("1", 0, 100, user=forget(database, "alice"))
    add_executions(database, named)
    with database.read() as connection:
        assert "alice" not in repr(connection.execute(select(executions)).all())
        assert connection.scalar(select(func.count()).select_from(executions)) == 1
    assert contents(database, renamed) == [execution("1", "0", 5, 50)]
