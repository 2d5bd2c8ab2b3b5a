"""Pages end early where their text is long, and every record still comes once."""

import pytest

from guacs.protocol.view import WHOLE_VIEW
from guacs.store import paging
from guacs.store.history import changelog, runs
from guacs.store.plans.scope import Scope
from tests.support.records import at, ended
from tests.support.store import store

JOBS = [str(number) for number in range(100)]


@pytest.fixture(autouse=True)
def long_names(database, monkeypatch):
    for module in (paging, runs, changelog):
        monkeypatch.setattr(module, "MAX_CHARACTERS", 10_000)
    store(database, *(ended(job, end_time=at(60 + int(job)), job_name="x" * 1000) for job in JOBS))


def check(pages, most):
    assert [each.job_id for page in pages for each in page] == JOBS
    assert max(map(len, pages)) <= most


def test_a_long_read(database):
    assert [each.job_id for each in runs.records(database, Scope(WHOLE_VIEW), offset=5, limit=90)] == JOBS[5:95]


def test_pages_of_jobs(database):
    pages, place = [], None
    while place or not pages:
        page, place = runs.records_after(database, Scope(WHOLE_VIEW), place, 1000)
        pages.append(page)
    check(pages, 11)


def test_pages_of_changes(database):
    pages, cursor, more = [], changelog.Cursor(0, 0), True
    while more:
        page, cursor, more = changelog.history_changes(database, WHOLE_VIEW, cursor, 1000)
        pages.append([each.new for each in page])
    check(pages, 11)


def test_pages_of_notifications(database):
    pages, after = [], 0
    while (page := changelog.to_notify(database, after)).entries:
        pages.append([each.whole_new for each in page.entries])
        after = page.last
    check(pages, 40)
