from decimal import Decimal

import pytest
from sqlalchemy import event

from guacs.protocol.errors import AccessDenied, InvalidValue
from guacs.protocol.view import WHOLE_VIEW, View
from guacs.protocol.wire.namespaces import GUACS
from guacs.query.evaluate import evaluate, named_fields, record_predicate
from guacs.store.history.runs import records
from guacs.store.plans.scope import Scope
from tests.guacs.query.oracle import PREFIXES, answered, ask
from tests.support.histories import VIEWS
from tests.support.records import at, ended
from tests.support.store import store

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def number(text):
    return [f'<g:Value type="number">{text}</g:Value>']


def test_sums_are_exact_and_numbers_have_no_exponent(database):
    store(database, *(ended(job, charge=Decimal("999999999999.999999"), disk=2**63 - 1) for job in range(11)))
    assert ask(database, "sum(//g:Charge)") == number("10999999999999.999989")
    assert ask(database, "sum(//g:Charge[substring(., 1, 1) = '9'])") == number("10999999999999.999989")
    assert ask(database, "sum(//g:Disk)") == number(11 * (2**63 - 1))
    assert ask(database, "1 div 10000000") == number("0.0000001")
    assert ask(database, "-1 div 0") == number("-Infinity")
    assert answered(database, "concat(100000 * 100000, ' ', 0 div 0)") == ["10000000000 NaN"]


@on_sqlite
def test_results_and_positions_span_pages(database):
    store(database, *(ended(f"{job:04}", end_time=at(60 + job // 7)) for job in range(2300)))
    found = ask(database, "g:JobHistory[position() > 100 and position() < last() - 9]")
    assert [int(record.job_id) for record in found] == list(range(100, 2290))


@on_sqlite
def test_a_scope_bounds_sql_and_lxml_alike(database):
    store(database, ended(1), ended(2, user_name="bob"), ended(3, user_name="bob"))
    scope = Scope(WHOLE_VIEW, {"UserName": "bob"})
    for xpath in ("g:JobHistory[1]", "g:JobHistory[position() mod 2 = 1]"):
        assert [record.job_id for record in evaluate(xpath, {}, database, scope, {})] == ["2"]
    assert list(evaluate("count(g:JobHistory[g:UserName='alice'])", {}, database, scope, {})) == number(0)


@on_sqlite
@pytest.mark.parametrize(
    ("test", "index"),
    [
        ("g:JobId='7'", "history_identity (job_id=?)"),
        ("g:UserName='bob' and g:seconds(g:EndTime) > 5", "history_user (user_name=? AND end_time>?)"),
        ("g:seconds('2026-03-01') + 86400 <= g:seconds(g:EndTime)", "history_order (end_time>?)"),
        ("starts-with(g:EndTime, '2026-03')", "history_order (end_time>? AND end_time<?)"),
    ],
)
def test_selective_predicates_use_an_index(database, test, index):
    sent = []
    event.listen(database.engine, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
    ask(database, f"g:JobHistory[{test}]")
    statement, parameters = sent[-1]
    with database.read() as connection:
        assert index in str(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters).all())


@on_sqlite
def test_what_a_view_forbids_is_refused_by_either_route(database):
    refused = {
        "nine fields": ["//g:Queue", "count(g:JobHistory[not(g:UserName)])", "//*[substring(self::g:Queue, 1)]"],
        "pseudonyms": [
            *("g:JobHistory[contains(g:UserName, 'a')]", "//g:UserName[starts-with(., 'a')]", "sum(//g:UserName)"),
            *("substring(string(//g:UserName/text()), 2)", "g:JobHistory[(g:ExecHost | g:Queue) < 1]", "g:JobCounts"),
        ],
    }
    for view, xpaths in refused.items():
        for xpath in xpaths:
            with pytest.raises(AccessDenied):
                ask(database, xpath, VIEWS[view])


@on_sqlite
def test_a_caller_without_the_history_reads_only_the_other_properties(database):
    store(database, ended())
    assert answered(database, "string(muws:ResourceId)", View()) == ["urn:site"]
    assert answered(database, "count(g:NodeCapacity[g:Memory > 1])", View()) == [2]
    assert answered(database, "count(/*/*)", View()) == [5]
    for xpath in ("count(//g:JobHistory)", "//g:JobId"):
        with pytest.raises(AccessDenied):
            ask(database, xpath, View())


@on_sqlite
def test_a_query_of_the_history_asks_for_no_other_property(database):
    others = {f"{{{GUACS}}}JobCounts": lambda: pytest.fail("asked for")}
    for xpath in ("//g:JobHistory/g:JobId", "//g:JobHistory[position() mod 2 = 0]"):
        assert list(evaluate(xpath, {"g": GUACS}, database, Scope(WHOLE_VIEW), others)) == []


@on_sqlite
def test_a_bad_expression_gets_its_cause(database):
    causes = {
        " ": "is empty",
        "g:JobHistory[": "ends where a value",
        "g:JobHistory[g:Queue == 'a']": "character 23",
        "g:JobHistory[g:Queue = 'a]": "never closed",
        "g:JobHistory[g:UserName = '\x01alice']": "cannot carry",
        "x:JobHistory": 'prefix "x"',
        "g:JobHistory[g:Queue = $queue]": "variable",
        "cont(g:JobHistory)": "did you mean count",
        "contains('a')": "takes 2",
        "sum(g:seconds(//g:CpuTime))": "SummarizeUsage",
        "muws:ResourceID": "did you mean ResourceId",
        "g:NodeCapacity/g:Core": "did you mean g:Cores",
        "g:seconds('yesterday')": "neither a time",
        "//g:EndTime[. < '2026-01-01T00:00:00Z']": "g:seconds",
        "g:JobHistory[g:EndTime - g:StartTime > 60]": "g:seconds",
        "g:JobHistory[g:seconds(g:EndTime) > '2026-01-01']": r"g:seconds\('2026-01-01'\)",
    }
    for xpath, cause in causes.items():
        with pytest.raises(InvalidValue, match=cause):
            ask(database, xpath)


def test_named_fields_are_those_that_the_answer_depends_on():
    assert named_fields("sum(g:JobHistory[g:Queue='a']/g:Charge)", {}) == {"Queue", "Charge"}
    assert named_fields("muws:ResourceId", PREFIXES) == set()
    for xpath in ("g:JobHistory[g:Queue='a']", "count(g:JobHistory[contains(., 'a')])", "//g:Queue/../*", "string(/)"):
        assert named_fields(xpath, {}) is None


def test_a_where_filter_is_a_predicate_on_one_record(database):
    store(database, ended(1), ended(2, processors=64), ended(3, processors=None))
    scope = Scope(WHOLE_VIEW, predicates=(record_predicate("not(g:Processors <= 4)", WHOLE_VIEW),))
    assert [record.job_id for record in records(database, scope)] == ["2", "3"]
    for xpath in ("position() < 3", "substring(g:Queue, 2) = 'hort'", "//g:Queue = 'long'"):
        with pytest.raises(InvalidValue, match=r"Where cannot use .* starts-with"):
            record_predicate(xpath, WHOLE_VIEW)
    with pytest.raises(AccessDenied):
        record_predicate("g:Queue = 'long'", VIEWS["nine fields"])
