import json
from random import Random

import pytest
from lxml import etree

from guacs.protocol.events import Event
from guacs.protocol.view import WHOLE_VIEW
from guacs.query import fallback
from guacs.query.program import Program
from tests.guacs.query.oracle import answered, document, expected
from tests.guacs.query.random_queries import Queries
from tests.support.histories import VIEWS, random_record
from tests.support.store import store


@pytest.fixture
def history(database):
    random = Random(3)
    records = [random_record(random, job) for job in range(50)]
    # Ties in time, and texts that are nearly numbers
    for job, name in enumerate([" 4 ", "-0", "4.", ".5", "-", ".", "1.2.3", "4-", "+4", "--4", "\u0664"], 50):
        records.append(
            random_record(random, job)._replace(job_name=name, end_time=records[0].end_time, start_time=None)
        )
    store(database, *map(Event.ended, records))
    return records


@pytest.fixture
def only_sql(monkeypatch):
    monkeypatch.setattr(fallback, "run", lambda program, *_: pytest.fail(f"not compiled: {program.text}"))


@pytest.fixture
def no_process(monkeypatch):
    """A process for each of hundreds of queries would be slow. test_limits.py and test_answers.py use real ones."""

    def work(request, results):
        request.seek(0)
        program = Program(**json.loads(request.readline())["program"])
        results.writelines(f"{json.dumps(each)}\n".encode() for each in program.results(etree.XML(request.read())))

    monkeypatch.setattr(fallback, "_work", work)


def compare(database, history, make, count):
    for name, view in VIEWS.items():
        root, queries = document(history, view), Queries(Random(name), view, history)
        telling = 0
        for _ in range(count):
            xpath = make(queries)
            right = expected(root, xpath)
            assert answered(database, xpath, view) == right, f"{name}: {xpath}"
            telling += right not in ([], [0], [""])
        assert telling > count / 3


@pytest.mark.slow
def test_the_listed_forms_run_as_sql_and_agree_with_lxml(database, history, only_sql):
    compare(database, history, Queries.compilable, 100)


@pytest.mark.slow
def test_narrowing_the_document_never_changes_an_answer(database, history, no_process):
    compare(database, history, Queries.other, 40)


def test_corners_of_the_grammar_and_of_arithmetic_agree_with_lxml(database, history, no_process):
    root = document(history, WHOLE_VIEW)
    tests = [
        *("g:Gpus = 2 = true()", "1 < 2 < g:Gpus", "g:Gpus*2=4", "--g:Gpus", "g:Gpus - -1 > 2", "g:Memory > 1e9"),
        *("1 div -g:Gpus < 0", "1 div g:JobName < 0", "g:Gpus div 0 - g:Gpus div 0 != 0", "g:Charge mod 2 < 0"),
        *("g:Memory * 1e300 * 1e300 > 1", "g:Charge * 1e-320 > 0", "g:JobName = 4", "g:JobName < 1", "0 div 0"),
        *("g:Queue | g:Gpus", "g:Queue[. = 'long']", "*[local-name() = 'Queue'] = 'long'", "'a'", "''", "last() > 9"),
        "g:Processors > sum(//g:Processors) div count(//g:Processors)",
    ]
    paths = [
        *("/*", ".", "/*/*", "*[last()]", "//@*", "//text()", "/*/namespace::g", "//comment()", "id('1')", "count(/)"),
        *("sum(//g:Memory)", "//g:Cores", "/*/*/g:Queue", "//g:Queue[1]", "(//g:Queue)[2]", "/*/g:Queue", "muws:*"),
        *("wstop:TopicSet/g:JobFailed", "g:NodeCapacity[g:Cores > 1]/g:Host", "/*/*[local-name()='JobHistory'][2]"),
        *("//g:JobHistory/*[self::g:Queue or self::g:JobId]", "//g:Queue | //g:JobId", "//g:Gpus = //g:ExitCode"),
    ]
    for xpath in (*(f"g:JobHistory[{test}]/g:JobId" for test in tests), *paths):
        assert answered(database, xpath) == expected(root, xpath), xpath


def test_expressions_near_the_limits_of_sql_agree_with_lxml(database, history, no_process):
    view = VIEWS["mixed"]
    root = document(history, view)
    wrappings = ["not(g:Gpus or {})", "g:Gpus div ({})", "({}) div g:Gpus", "1 + g:JobName * ({})", "({}) = g:Gpus"]
    for wrapping in (*wrappings, "({}) mod 7", "starts-with(g:Queue, concat('l', {}))", "g:Gpus - ({})"):
        test = "g:JobName"
        for _ in range(14):
            xpath = f"count(g:JobHistory[boolean({(test := wrapping.format(test))})])"
            assert answered(database, xpath, view) == expected(root, xpath), xpath
    for term, count in (("g:JobId='{}'", 900), ("g:Gpus={}", 790), ("g:Gpus={}", 1100)):
        xpath = f"count(g:JobHistory[{' or '.join(map(term.format, range(1, count)))}])"
        assert answered(database, xpath, view) == expected(root, xpath)
