"""Ask the sites of a federation side by side, and merge what they say.

A site that is down or refuses never raises here: it becomes a gap in the answer.
"""

import contextlib
import copy
import heapq
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import chain, islice, repeat
from pathlib import Path
from threading import Thread
from typing import NamedTuple, Self

from guacs.protocol.client import Client
from guacs.protocol.disclosure import Disclosure, Permission
from guacs.protocol.errors import AccessDenied, GuacsError, InvalidValue, LimitExceeded, ServiceUnavailable
from guacs.protocol.measures import DEFAULT_MEASURES
from guacs.protocol.record import Record
from guacs.protocol.selection import EVERYTHING, Selection
from guacs.protocol.usage import CountAt
from mgmt_app.federation.answers import Answer, Cause, Gap, Value
from mgmt_app.federation.file import read_federation_file, site_named
from mgmt_app.federation.grouping import Grouping
from mgmt_app.federation.merging import Merge
from mgmt_app.federation.relay import relayed
from mgmt_app.federation.settings import FederationSettings, SiteEntry
from mgmt_app.federation.totals import Totals

MAX_MERGED_JOBS = 20_000
UNNAMED = "The site"  # one that does not tell us its name
_DISCLOSURE_SECONDS = 5
_NAMING_SECONDS = 10


class Member:
    """One site, as we reach it."""

    def __init__(self, entry: SiteEntry, timeout: float) -> None:
        self.entry = entry
        self.name = entry.name
        self.client = Client(entry.url, entry.token, ca=entry.ca, cert=entry.cert, key=entry.key, timeout=timeout)
        self._disclosed: tuple[float, Disclosure] | None = None

    def disclosure(self) -> Disclosure:
        """At most a few seconds old. To learn whether the site is up, ask `client` instead."""
        if self._disclosed is None or time.monotonic() - self._disclosed[0] > _DISCLOSURE_SECONDS:
            self._disclosed = (time.monotonic(), self.client.disclosure())
        return self._disclosed[1]

    def for_bearer(self, bearer: Callable[[], str]) -> "Member":
        """The same site over the same sockets, with someone's token."""
        other = copy.copy(self)
        other.client, other._disclosed = copy.copy(self.client), None
        other.client.connection = self.client.connection.for_bearer(bearer)
        return other

    def history_permission(self) -> Permission:
        disclosure = self.disclosure()
        if permission := disclosure.permission():
            return permission
        raise AccessDenied(f"{disclosure.caller} may not read JobHistory")


class SiteRecord(NamedTuple):
    site: str
    record: Record


@dataclass(frozen=True)
class JobPage:
    jobs: list[SiteRecord]
    more: bool


class Federation:
    """Safe to share between threads."""

    def __init__(self, settings: FederationSettings, members: Sequence[Member] | None = None) -> None:
        self.settings = settings
        self.name = settings.name
        self._own_members = [] if members else [Member(entry, settings.timeout) for entry in settings.sites]
        self.members = {member.name: member for member in members or self._own_members}

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls(read_federation_file(path))

    @classmethod
    def of_one_site(cls, entry: SiteEntry, timeout: float = 120) -> Self:
        """The site goes by the name that it gives itself, or by the entry's where it does not say."""
        with (
            contextlib.suppress(GuacsError),
            Client(entry.url, entry.token, ca=entry.ca, cert=entry.cert, key=entry.key, timeout=_NAMING_SECONDS) as own,
        ):
            entry = replace(entry, name=own.disclosure().site or entry.name)
        return cls(FederationSettings(name=entry.name, sites=(entry,), home=entry.name, timeout=timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for member in self._own_members:
            member.client.close()

    @property
    def home(self) -> Member:
        return self.members[self.settings.home]

    def only(self, *names: str) -> "Federation":
        """Some of the sites, over the same connections."""
        chosen = [self.members[site_named(name, list(self.members))] for name in names]
        if not chosen:
            return self
        home = self.home if self.home in chosen else chosen[0]
        return Federation(replace(self.settings, sites=tuple(each.entry for each in chosen), home=home.name), chosen)

    def as_person(self, token: str | Callable[[], str]) -> "Federation":
        """The home site alone, asked with someone's own token, or what gives it, and none of our credentials."""
        if isinstance(token, str) and not token.strip():
            raise InvalidValue("the token is empty")
        home = self._home_for_people.for_bearer(token.strip if isinstance(token, str) else token)
        return Federation(replace(self.settings, sites=(home.entry,), quotas=()), [home])

    def home_named(self, name: str) -> "Federation":
        """The home site alone, over the same connection."""
        home = copy.copy(self.home)
        home.name, home.entry = name, replace(home.entry, name=name)
        return Federation(replace(self.settings, name=name, sites=(home.entry,), home=name), [home])

    @cached_property
    def _home_for_people(self) -> Member:
        """They share its sockets, or some hundreds of logins would use up the process's files."""
        member = Member(replace(self.home.entry, token=None, cert=None, key=None, listen=None), self.settings.timeout)
        self._own_members.append(member)
        return member

    def ask(self, question: Callable[[Member], Value]) -> Answer[dict[str, Value]]:
        """Each site's reply by its name, in the file's order. The time-out is for the whole question."""
        futures = {name: _begin(question, member) for name, member in self.members.items()}
        wait(futures.values(), self.settings.timeout)
        replies, gaps = {}, []
        for name, future in futures.items():
            try:
                if not future.done():
                    raise ServiceUnavailable(f"no answer came in {self.settings.timeout:g} s")
                replies[name] = future.result()
            except GuacsError as error:
                gaps.append(Gap.of_error(name, error))
        return Answer(replies, tuple(gaps))

    def summarize(
        self,
        by: Sequence[str] = (),
        selection: Selection = EVERYTHING,
        measures: Sequence[str] = DEFAULT_MEASURES,
        *,
        count_at: CountAt = "run",
        total: bool = False,
    ) -> Answer[Totals]:
        """Usage grouped by a site's keys and by `site`. Jobs are always counted.

        Across several sites and without the `site` key, UserName groups by person and a host's name has its site.
        """
        grouping = Grouping(by, selection, measures, count_at, total=total, several_sites=len(self.members) > 1)
        asked = self.ask(lambda member: grouping.ask(member.name, member.client, member.history_permission()))
        answers = list(asked.value.values())
        merge = Merge(grouping, answers, site_missing=bool(asked.gaps))
        hidden = _row_rules((each.site, each.permission) for each in answers)
        return Answer(merge.totals, (*asked.gaps, *hidden, *grouping.gaps(answers), *merge.gaps()))

    def page_of_jobs(
        self, selection: Selection = EVERYTHING, *, newest_first: bool = True, offset: int = 0, limit: int = 50
    ) -> Answer[JobPage]:
        """Finished runs in order of EndTime. Across several sites, pages end at MAX_MERGED_JOBS."""
        if len(self.members) > 1 and offset + limit > MAX_MERGED_JOBS:
            raise LimitExceeded(f"pages across sites end at job {MAX_MERGED_JOBS:,}; choose one site or a period")
        # Any one site may hold all of the earlier pages.
        skipped = offset if len(self.members) == 1 else 0
        wanted = offset - skipped + limit + 1

        def records(member: Member) -> list[Record]:
            return list(member.client.records(selection, newest_first=newest_first, offset=skipped, limit=wanted))

        merged = self._merged(records, newest_first)
        jobs = list(islice(merged.value, offset - skipped, wanted))
        return Answer(JobPage(jobs[:limit], more=len(jobs) > limit), merged.gaps)

    def all_jobs(
        self, selection: Selection = EVERYTHING, *, newest_first: bool = False
    ) -> Answer[Iterator[SiteRecord]]:
        """Every selected run, as it arrives. Any thread may read on. A site that stops half-way raises."""

        def records(member: Member) -> Iterable[Record]:
            stream = relayed(member.client.records(selection, newest_first=newest_first))
            return chain(list(islice(stream, 1)), stream)

        return self._merged(records, newest_first)

    def _merged(
        self, records: Callable[[Member], Iterable[Record]], newest_first: bool
    ) -> Answer[Iterator[SiteRecord]]:
        asked = self.ask(lambda member: (member.history_permission(), records(member)))
        streams = [map(SiteRecord, repeat(site), stream) for site, (_, stream) in asked.value.items()]
        hidden = _row_rules((site, permission) for site, (permission, _) in asked.value.items())
        return Answer(iter(heapq.merge(*streams, key=_end_time, reverse=newest_first)), (*asked.gaps, *hidden))


def _begin(question: Callable[[Member], Value], member: Member) -> Future[Value]:
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(question(member))
        except Exception as error:
            future.set_exception(error)

    # An executor's threads would hold the process until a hung site answered.
    Thread(target=run, daemon=True).start()
    return future


def _row_rules(permissions: Iterable[tuple[str, Permission]]) -> list[Gap]:
    return [
        Gap(site, Cause.ROW_RULES, f"{site} applies row rules, so it may have jobs that are hidden from us.")
        for site, permission in permissions
        if permission.row_rules
    ]


def _end_time(job: SiteRecord) -> datetime:
    assert job.record.end_time, "every grant of the history includes EndTime"
    return job.record.end_time
