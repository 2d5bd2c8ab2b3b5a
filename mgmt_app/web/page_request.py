"""One request for a page: the filters in its address, and what the answers to it were missing."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from guacs.protocol.errors import GuacsError, InvalidValue, listed, quoted, suggestion
from guacs.protocol.record import Record
from guacs.protocol.selection import FIELD_OF_FILTER, Selection, parse_bound, zone_named
from guacs.protocol.values import format_time
from mgmt_app.federation.answers import Answer, Cause, Gap, Value
from mgmt_app.federation.sites import Federation, Member
from mgmt_app.web.user_context import UserContext

# These follow a person from page to page. The others choose single jobs, so only the lists of jobs have them.
_SHARED_FIELDS = ("user", "grid_id", "project", "queue", "source", "cluster", "unit")
SHARED_FILTERS = ("site", "since", "until", *_SHARED_FIELDS)
JOB_FILTERS = (*(name for name in FIELD_OF_FILTER if name not in _SHARED_FIELDS), "host", "where")
ROWS_PER_PAGE = 50
# On these pages the parameters say whose page it is. They are filters too only if `keep` lists them.
_SUBJECTS = {"/job": ("site", "source"), "/host": ("site",)}
_PLACE_IN_LIST = ("page", "after")
_MAX_QUESTIONS_AT_ONCE = 8


class NotFound(GuacsError):
    pass


class NoAnswer(GuacsError):
    """Every site was down or refused. The request's gaps say why."""


class PageRequest:
    def __init__(self, context: UserContext, path: str, parameters: Iterable[tuple[str, str]]) -> None:
        self.context, self.path = context, path
        self._pairs = [(name, value.strip()) for name, value in parameters if value.strip()]
        self.given = dict(self._pairs)
        self.now = datetime.now(UTC)
        self._gaps: dict[object, Gap] = {}

    def check(self, own: Collection[str]) -> None:
        """A parameter that was ignored would pass for a narrower answer than it is."""
        known = ("view", *SHARED_FILTERS, *own)
        for name, times in Counter(name for name, _ in self._pairs).items():
            if name not in known:
                del self.given[name]  # so that no link repeats the mistake
                raise InvalidValue(f"{quoted(name)} is not a parameter of {self.path}; {suggestion(name, known)}")
            if times > 1:
                raise InvalidValue(f"the address has {name}= {times} times; give it once")

    def get(self, name: str) -> str | None:
        return self.given.get(name)

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.get(name) for name in names}

    def require(self, name: str) -> str:
        if name not in self.given:
            raise InvalidValue(f"the address has no {name}=")
        return self.given[name]

    def choice(self, name: str, choices: Iterable[str]) -> str:
        """The first is the default."""
        choices = list(choices)
        if (chosen := self.given.get(name, choices[0])) not in choices:
            raise InvalidValue(f"{name} cannot be {quoted(chosen)}; {suggestion(chosen, choices)}")
        return chosen

    @cached_property
    def page_number(self) -> int:
        text = self.given.get("page", "1")
        if not (text.isdecimal() and len(text) < 7 and int(text)):
            raise InvalidValue(f"page is {quoted(text)}, which is not a number from 1 to 999999")
        return int(text)

    @cached_property
    def federation(self) -> Federation:
        return self.context.federation.only(*filter(None, [self.get("site")]))

    @property
    def member(self) -> Member:
        """The site that the address names, or else the home site."""
        return self.federation.home

    @cached_property
    def selection(self) -> Selection:
        since, until = self.moment("since"), self.moment("until")
        if since and until and self._zoned(since) >= self._zoned(until):
            raise InvalidValue(
                f"the period is empty: Before (until={self.given['until']}) must be later than From "
                f"(since={self.given['since']}), as it is the first moment that is left out"
            )
        return Selection(since=since, until=until, **self.values(_SHARED_FIELDS))

    def moment(self, name: str) -> datetime | None:
        try:
            return parse_bound(text) if (text := self.get(name)) else None
        except InvalidValue as error:
            raise InvalidValue(f"in {name}=, {error}") from None

    def _zoned(self, bound: datetime) -> datetime:
        return bound if bound.tzinfo else bound.replace(tzinfo=self.zone)

    @cached_property
    def today(self) -> date:
        return self.now.astimezone(self.zone).date()

    @cached_property
    def last_day(self) -> date:
        """Of the data: today, unless the newest run of the chosen sites ended before yesterday."""
        ends = []
        with suppress(GuacsError):
            if len(self.lost_sites) < len(self.federation.members):
                ends = [job.end_time for _, job in self.answering.page_of_jobs(limit=1).value.jobs if job.end_time]
        newest = min([*ends, self.now]).astimezone(self.zone).date()
        return newest if (self.today - newest).days > 1 else self.today

    @cached_property
    def zone(self) -> ZoneInfo:
        """The home site's, in which times are shown. It is UTC until that site has answered once."""
        home = self.context.federation.home
        if self.context.zone is None and home.name not in self.lost_sites:
            with suppress(GuacsError):
                told = home.disclosure()
                if (seen := told.permission()) and "UserName" in set(seen.fields) - set(seen.pseudonyms):
                    self.context.user = told.user
                self.context.zone = zone_named(told.timezone)
        return self.context.zone or ZoneInfo("UTC")

    @property
    def own_login(self) -> str | None:
        _ = self.zone  # which learns it
        return self.context.user

    def noted(self, answer: Answer[Value], sums: Iterable[str] = ()) -> Value:
        """The answer's value. The page will say what it is missing, as far as these sums go."""
        self.note(*answer.gaps_in(sums))
        return answer.value

    def needed(self, answer: Answer[Value], sums: Iterable[str] = ()) -> Value:
        """As `noted`, for an answer without which there is no page."""
        value = self.noted(answer, sums)
        if set(answer.missing_sites) >= set(self.federation.members):
            raise NoAnswer("No site gave an answer.")
        return value

    def note(self, *gaps: Gap) -> None:
        for gap in gaps:
            self._gaps.setdefault(gap.site if gap.loses_site else (gap.site, gap.cause, gap.sums or gap.message), gap)

    def note_withheld(self, fields: Sequence[str]) -> None:
        """For a page that shows these fields of records."""
        for site, permission in self.noted(self.answering.ask(Member.history_permission)).items():
            if withheld := [name for name in fields if name not in permission.fields]:
                self.note(Gap(site, Cause.WITHHELD, f"{site} withholds {listed(withheld)}."))
            if masked := [name for name in fields if name in permission.pseudonyms]:
                self.note(Gap(site, Cause.PSEUDONYMS, f"{site} shows {listed(masked)} under pseudonyms of its own."))

    @property
    def gaps(self) -> list[Gap]:
        return list(self._gaps.values())

    @property
    def lost_sites(self) -> list[str]:
        return Answer(None, tuple(self.gaps)).missing_sites

    @property
    def answering(self) -> Federation:
        """For a second round of questions, which need not wait again for a site that is down."""
        return self.federation.only(*(name for name in self.federation.members if name not in self.lost_sites))

    def page_of(self, rows: Sequence[Value]) -> tuple[Sequence[Value], bool]:
        """This page of a list, and whether more follows."""
        end = self.page_number * ROWS_PER_PAGE
        return rows[end - ROWS_PER_PAGE : end], len(rows) > end

    def link(self, path: str, **parameters: object) -> str:
        """Another page, in the same view."""
        wanted = {"view": self.get("view"), **parameters}
        query = urlencode({name: value for name, value in wanted.items() if value is not None})
        return f"{path}?{query}" if query else path

    def filtered(self, path: str, **changes: object) -> str:
        """Another page, with the same filters."""
        return self.link(path, **self.filters | changes)

    @property
    def filters(self) -> dict[str, str]:
        """Those that follow a person from page to page."""
        subject = set(_SUBJECTS.get(self.path, ())) - set(self.given.get("keep", "").split())
        return {name: self.given[name] for name in SHARED_FILTERS if name in self.given and name not in subject}

    def in_view(self, view: str | None, context: UserContext, section: str) -> str:
        """This page as another view has it. That may not have this job or host, so then it is the section's list."""
        site = self.filters.get("site")
        changes = {"view": view, "site": site if site in context.federation.members else None}
        return self.filtered(section, **changes) if self.path in _SUBJECTS else self.again(**changes)

    def again(self, path: str | None = None, /, **changes: object) -> str:
        """This very request from its first page, but for those changes."""
        return self.link(path or self.path, **{**self.given, **dict.fromkeys(_PLACE_IN_LIST), **changes})

    def job_link(self, site: str, job: Record, **more: object) -> str:
        end = job.end_time and format_time(job.end_time)
        return self.subject_link("/job", site=site, source=job.source, id=job.job_id, end=end, **more)

    def subject_link(self, path: str, **subject: object) -> str:
        """The page of a job or a host, which hands the filters on."""
        keep = " ".join(name for name in _SUBJECTS[path] if name in self.filters)
        return self.link(
            path, **subject, **{n: v for n, v in self.filters.items() if n not in subject}, keep=keep or None
        )


def side_by_side(*questions: Callable[[], Value]) -> list[Value]:
    with ThreadPoolExecutor(_MAX_QUESTIONS_AT_ONCE) as threads:
        return list(threads.map(lambda question: question(), questions))
