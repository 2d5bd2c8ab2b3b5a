import re

import pytest

from guacs.protocol.errors import InvalidValue
from guacs.protocol.wire.records import event_xml
from guacs.query import fallback
from guacs.query.message_filter import MessageFilter
from tests.guacs.query.oracle import ask, notification
from tests.support.needs import CHECKOUT
from tests.support.records import ended
from tests.support.store import store

PAGE = (CHECKOUT / "docs" / "queries.md").read_text()


def examples(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(.+?)` \| (.+) \|$", section, re.MULTILINE)
    assert rows
    return rows


def test_the_example_queries_find_something_by_the_route_that_the_page_says(database, monkeypatch):
    store(database, ended(1, status="failed"), ended(2))
    runs, run = [], fallback.run
    monkeypatch.setattr(fallback, "run", lambda *arguments: runs.append(arguments) or run(*arguments))
    for xpath, _ in examples("What runs as SQL"):
        assert ask(database, xpath) and not runs, xpath
    for count, (xpath, _) in enumerate(examples("Any other XPath"), 1):
        assert ask(database, xpath) and len(runs) == count, xpath
    for xpath, message in examples("What is refused"):
        with pytest.raises(InvalidValue, match=re.escape(message)):
            ask(database, xpath)


def test_the_example_filters_pass_a_failed_job():
    for xpath, _ in examples("Filters on notifications"):
        assert MessageFilter(xpath, {}).matches(notification(event_xml(ended(status="failed")))), xpath
