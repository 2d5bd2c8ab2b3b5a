from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest

from guacs.protocol.view import WHOLE_VIEW
from guacs.store.columns.embedded import EmbeddedColumns
from guacs.store.columns.question import Question
from guacs.store.columns.summaries import summarize
from guacs.store.plans.scope import Scope
from tests.support.records import at

UTC = ZoneInfo("UTC")
EVERYTHING = Scope(WHOLE_VIEW)
LATER = at(60 * 24 * 365)


@pytest.fixture
def columns(database, tmp_path):
    copy = EmbeddedColumns(database, tmp_path)
    yield copy
    copy.close()


@pytest.fixture
def ask(database, columns):
    """The groups by their keys."""

    def groups(by, measures, scope=EVERYTHING, *, zone=UTC, count_at="run", now=LATER, copy=columns):
        question = Question(scope, by, measures, zone, int(now.timestamp()), count_at, replace(scope), scope.view)
        return {group.keys: group for group in summarize(database, copy, question, zone)[0]}

    return groups
