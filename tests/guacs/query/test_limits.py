import threading

import psutil
import pytest

from guacs.protocol.errors import LimitExceeded, ServiceUnavailable
from guacs.query import fallback
from tests.guacs.query.oracle import ask
from tests.support.records import ended
from tests.support.store import store

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
NOT_SQL = "[substring(g:Queue, 1, 1) = 's']"


@pytest.fixture(autouse=True)
def _history(database):
    store(database, *(ended(job, user_name="bob" if job else "alice", command="x" * 10_000) for job in range(20)))


def test_an_expression_too_long_or_deep_is_refused(database):
    limits = {
        " or ".join(["g:JobId='1'"] * 2000): "16,384 characters",
        "(" * 5000 + "1" + ")" * 5000: "limit of 32",
        "*[" * 33 + "1" + "]" * 33: "limit of 32",
        "+".join("1" * 5000): "limit of 100",
        "-" * 5000 + "1": "limit of 100",
    }
    for xpath, limit in limits.items():
        with pytest.raises(LimitExceeded, match=limit):
            ask(database, xpath)
    assert len(ask(database, "g:JobHistory" + "[1]" * 800)) == 1
    assert ask(database, "*[" * 32 + "1" + "]" * 32) == []
    assert ask(database, f"g:JobHistory[{'+'.join(['g:Gpus'] * 95)} = 1]") == []


def test_many_totals_share_one_deadline(database):
    database.read_seconds = 0.001
    with pytest.raises(LimitExceeded, match=r"0\.001 s"):
        ask(database, f"concat({', '.join(['count(g:JobHistory)'] * 100)})")


def test_a_runaway_expression_is_killed(database, monkeypatch):
    monkeypatch.setattr(fallback, "MAX_SECONDS", 1)
    with pytest.raises(LimitExceeded, match=r"1 s .* narrow it"):
        ask(database, "//*[count(" * 8 + "//*" + ") > 0]" * 8)
    assert not [child for child in psutil.Process().children() if "guacs.query.worker" in child.cmdline()]


def test_an_expression_that_needs_too_much_memory_is_stopped(database, monkeypatch):
    monkeypatch.setattr(fallback, "MAX_MEMORY", 128 << 20)
    tenfold = f"concat({', '.join(['string(/)'] * 10)})"
    with pytest.raises(LimitExceeded, match="128 MB of memory"):
        ask(database, f"string-length(concat({', '.join([tenfold] * 100)}))")


def test_too_many_records_for_lxml_are_refused_until_the_query_is_narrowed(database, monkeypatch):
    monkeypatch.setattr(fallback, "MAX_RECORDS", 5)
    with pytest.raises(LimitExceeded, match=r"5 records .*g:UserName"):
        ask(database, f"g:JobHistory{NOT_SQL}")
    assert len(ask(database, f"g:JobHistory{NOT_SQL}[g:UserName='alice']")) == 1
    assert len(ask(database, f"g:JobHistory[position() > last() - 5]{NOT_SQL}")) == 5


def test_fields_that_the_expression_does_not_read_take_no_room(database, monkeypatch):
    monkeypatch.setattr(fallback, "MAX_BYTES", 50_000)
    assert [len(record.command) for record in ask(database, f"g:JobHistory{NOT_SQL}")] == [10_000] * 20
    with pytest.raises(LimitExceeded, match="MB of records"):
        ask(database, "g:JobHistory[contains(., 'y')]")


def test_only_queries_for_lxml_wait_for_a_turn(database, monkeypatch):
    turns = threading.BoundedSemaphore(1)
    monkeypatch.setattr(fallback, "_turns", turns)
    ask(database, f"g:JobHistory{NOT_SQL}")
    assert turns.acquire(blocking=False)
    monkeypatch.setattr(fallback, "MAX_SECONDS", 0)
    with pytest.raises(ServiceUnavailable, match="try again"):
        ask(database, f"g:JobHistory{NOT_SQL}")
    assert len(ask(database, "g:JobHistory")) == 20
