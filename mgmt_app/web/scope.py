"""What a page of sums is about: the address's filters and the page's own subject. And the ways on from its figures."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from guacs.protocol.keys import HOST_KEY, KEYS, LENGTH_KEY, LENGTHS, SIZE_KEY, SIZES, UNIT_KEY
from guacs.protocol.record import FIELD
from guacs.protocol.selection import Selection
from mgmt_app.federation.answers import Answer
from mgmt_app.federation.totals import SITE_KEY, Total
from mgmt_app.reports import steps
from mgmt_app.reports.breakdown import FILTER_OF_KEY
from mgmt_app.reports.survey import Survey
from mgmt_app.reports.tiles import Period
from mgmt_app.web.page_request import NoAnswer, PageRequest
from mgmt_app.web.periods import midnight

Filters = dict[str, str]

_CLASSES = {SIZE_KEY: ("g:Processors", SIZES), LENGTH_KEY: ("g:seconds(g:WallTime)", LENGTHS)}


class Scope:
    """`subject` are the parameters that select the same jobs on other pages. An empty one lifts that filter."""

    def __init__(self, request: PageRequest, selection: Selection, subject: Filters, *, is_personal: bool = False):
        self.request, self.subject = request, subject
        federation = request.context.federation.only(subject["site"]) if "site" in subject else request.federation
        self.survey = Survey(federation, selection, self._lose, is_personal=is_personal)

    @classmethod
    def of(cls, request: PageRequest, *, is_personal: bool = False, **subject: str) -> "Scope":
        fields: dict[str, Any] = {name: value for name, value in subject.items() if name != "site"}
        return cls(request, replace(request.selection, **fields), subject, is_personal=is_personal)

    def _lose(self, answer: Answer[None]) -> None:
        self.request.noted(answer)
        if not self.survey.sites:
            raise NoAnswer("No site gave an answer.")

    @cached_property
    def data(self) -> Period:
        """The time that the sites' records span, whatever the filters."""
        request = self.request
        oldest = self.survey.answering.page_of_jobs(newest_first=False, limit=1).value.jobs
        now = self.local(request.now)
        first = min((self.local(job.start_time or job.end_time or request.now) for _, job in oldest), default=now)
        return Period(midnight(first.date()), min(now, midnight(request.last_day) + timedelta(days=1)))

    @property
    def bounds(self) -> tuple[datetime | None, datetime | None]:
        """The selection's, in the page's zone."""
        since, until = self.survey.selection.since, self.survey.selection.until
        return since and self.local(since), until and self.local(until)

    def local(self, moment: datetime) -> datetime:
        try:
            return moment.astimezone(self.request.zone).replace(tzinfo=None) if moment.tzinfo else moment
        except OverflowError:
            return moment.replace(tzinfo=None)

    def link(self, path: str, **more: object) -> str:
        return self.request.filtered(path, **{**{name: text or None for name, text in self.subject.items()}, **more})

    def during(self, step: str, label: str) -> Filters:
        """The part of the selection that lies in one step."""
        (since, until), selection = steps.bounds(step, label), self.survey.selection
        if selection.since and self.local(selection.since) > since:
            since = selection.since
        if selection.until and self.local(selection.until) < until:
            until = selection.until
        return {"since": steps.written(since), "until": steps.written(until)}

    def jobs(self, by: Sequence[str], total: Total | None) -> str | None:
        """The list of a group's jobs, where filters can select just those."""
        if not total or not total.jobs:
            return None
        filters, tests = Filters(), [*filter(None, [self.survey.selection.where])]
        for key, name in zip(by, total.keys, strict=True):
            if (found := self._filters(key, name, total)) is None:
                return None
            tests += [found.pop("where")] if "where" in found else []
            if key in steps.STEPS and "since" in filters:
                found = {"since": max(found["since"], filters["since"]), "until": min(found["until"], filters["until"])}
            filters |= found
        return self.link("/jobs", **filters, where=all_of(tests))

    def page_of(self, key: str, total: Total) -> str | None:
        """A project's, a unit's or a host's own page, or else the group's jobs."""
        [name] = total.keys
        if name and key in ("ProjectName", UNIT_KEY):
            return self.request.filtered("/unit" if key == UNIT_KEY else "/project", name=name, project=None, unit=None)
        if name and key == HOST_KEY:
            host = self._host(name)
            return self.request.subject_link("/host", site=host["site"], name=host["host"])
        return self.jobs([key], total)

    def _filters(self, key: str, name: str | None, total: Total) -> Filters | None:
        if name is None:
            return {"where": f"not(g:{key})"} if key in FIELD and len(self.survey.sites) == 1 else None
        if key == "UserName" and total.person:
            return {field: value for field, value in total.person._asdict().items() if value}
        if key == HOST_KEY:
            return self._host(name) if " " in name or len(self.survey.sites) == 1 else {"host": name}
        if key in steps.STEPS:
            return self.during(key, name)
        # The filter `job` also finds the ids that begin like this one.
        if key in (SITE_KEY, UNIT_KEY, *FILTER_OF_KEY) and key != "JobId":
            return {FILTER_OF_KEY.get(key, key): name}
        if key in _CLASSES:
            value, classes = _CLASSES[key]
            above = [f"{value} < {least}" for least in classes.values() if least > classes[name]]
            return {"where": " and ".join([f"{value} >= {classes[name]}", *above[:1]])}
        return None if KEYS[key].calendar else {"where": f"g:{key} = {xpath_text(name)}"}

    def _host(self, name: str) -> Filters:
        """Across sites, a host's name has its site after it."""
        host, _, site = name.partition(" ")
        return {"host": host, "site": site[1:-1]} if site else {"host": host, "site": self.survey.sites[0]}


def xpath_text(text: str) -> str:
    """XPath 1.0 has no escapes."""
    if "'" not in text:
        return f"'{text}'"
    return f'"{text}"' if '"' not in text else "concat('" + "', \"'\", '".join(text.split("'")) + "')"


def all_of(tests: Iterable[str]) -> str | None:
    tests = list(tests)
    return " and ".join(f"({each})" for each in tests) if tests[1:] else next(iter(tests), None)
