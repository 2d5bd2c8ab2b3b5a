"""All that the console remembers for one set of credentials. Nothing is shared between contexts."""

import math
import re
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from threading import Lock
from typing import Generic, NamedTuple
from zoneinfo import ZoneInfo

from guacs.protocol.errors import GuacsError, InvalidValue, quoted, suggestion
from guacs.protocol.events import Topic
from guacs.protocol.record import Record
from guacs.protocol.view import Action
from mgmt_app.alerts.alert import Alert
from mgmt_app.alerts.monitor import Monitor
from mgmt_app.alerts.recent import RecentRuns
from mgmt_app.federation.answers import Answer, Value
from mgmt_app.federation.sites import Federation, Member
from mgmt_app.forecast.forecasts import Forecasts, Progress
from mgmt_app.web.charts import colours_of
from mgmt_app.web.feeds import Feeds

_OLDEST_SECONDS = 30
_RUNS_PER_SECOND_KEPT = 100
_RESTS_PER_CHECK = 5


class UnderWay(NamedTuple):
    record: Record
    updated: datetime | None
    progress: Progress | None

    def rank(self) -> tuple[bool, float]:
        start = self.record.start_time
        return not (self.progress and self.progress.overdue), start.timestamp() if start else math.inf


class _Standing(Generic[Value]):
    """The costlier an answer was, the longer it stands, so that open pages cannot keep the sites busy."""

    def __init__(self, ask: Callable[[], Value]) -> None:
        self._ask, self._lock = ask, Lock()
        self._kept: tuple[float, str | None, Value] | None = None

    def current(self, stamp: str | None = None) -> Value:
        """It is asked for again at once if the stamp of the site's disclosure is another."""
        with self._lock:
            began = time.monotonic()
            if self._kept is None or began > self._kept[0] or stamp != self._kept[1]:
                self._kept = None  # so that two are never held at once
                answer = self._ask()
                rest = min(_RESTS_PER_CHECK * (time.monotonic() - began), _OLDEST_SECONDS)
                self._kept = time.monotonic() + rest, stamp, answer
            return self._kept[2]


class UserContext:
    """`person` is who logged in, or None where the credentials are the console's own."""

    def __init__(self, federation: Federation, person: str | None = None, all_sites: Sequence[str] = ()) -> None:
        self.federation, self.person = federation, person
        self.colours = colours_of(dict.fromkeys([*all_sites, *federation.members]))
        self._alerts = _Standing(Monitor(federation).check)
        self.feeds = Feeds(federation)
        self.zone: ZoneInfo | None = None
        self.user: str | None = None  # the credentials' own login at the home site, where jobs can be found by it
        self._forecasters = {name: _SiteForecasts(federation, member) for name, member in federation.members.items()}
        self._running = {name: _Standing(partial(self._under_way, each)) for name, each in federation.members.items()}

    def alerts(self) -> Answer[list[Alert]]:
        return self._alerts.current()

    def forecaster(self, member: Member) -> Forecasts:
        return self._forecasters[member.name].current()

    def running(self, member: Member) -> list[UnderWay] | None:
        """The overdue first, and then the longest running. None where the site withholds them."""
        disclosure = member.disclosure()
        if not disclosure.permission(Action.SUBSCRIBE, Topic.STARTED):
            return None
        return self._running[member.name].current(disclosure.stamp)

    def _under_way(self, member: Member) -> list[UnderWay]:
        jobs = member.client.running_jobs()
        progress: Sequence[Progress | None] = [None] * len(jobs)
        if jobs and member.disclosure().permission():
            progress = self.forecaster(member).progress([job.record for job in jobs])
        found = (UnderWay(job.record, job.updated, each) for job, each in zip(jobs, progress, strict=True))
        return sorted(found, key=UnderWay.rank)

    def close(self) -> None:
        self.feeds.close()
        self.federation.close()


class OwnContexts:
    """One for each federation file, by the name that it has in addresses."""

    def __init__(self, federations: Sequence[Federation]) -> None:
        self.views: dict[str, UserContext] = {}
        # A site keeps its colour from one view to the next.
        sites = [site for federation in federations for site in federation.members]
        for number, federation in enumerate(federations, 1):
            name = re.sub(r"\W+", "-", federation.name.lower().replace("'", "")).strip("-")
            self.views[name if name and name not in self.views else f"{name}-{number}"] = UserContext(
                federation, all_sites=sites
            )

    def named(self, view: str | None) -> UserContext:
        if view and view not in self.views:
            raise InvalidValue(f"{quoted(view)} is not a view of this console; {suggestion(view, self.views)}")
        return self.views[view or next(iter(self.views))]

    def close(self) -> None:
        for context in self.views.values():
            context.close()


class _SiteForecasts:
    def __init__(self, federation: Federation, member: Member) -> None:
        self._model = federation.settings.alerts.model if member is federation.home else None
        self._member, self._recent = member, RecentRuns(member.client)
        self._stamp: str | None = None
        self._outlook: Forecasts | None = None
        self._good_until = 0.0
        self._lock = Lock()

    def current(self) -> Forecasts:
        with self._lock:
            stamp = self._member.disclosure().stamp
            if self._outlook is None or stamp != self._stamp or time.monotonic() > self._good_until:
                if self._recent.refresh(stamp) or self._outlook is None:
                    self._outlook = None  # so that a failure leaves none that is out of date
                    self._outlook = self._built()
                # A small history is cheap to ask about, so it is never stale.
                rest = min(_OLDEST_SECONDS, len(self._recent.runs) // _RUNS_PER_SECOND_KEPT)
                self._good_until, self._stamp = time.monotonic() + rest, stamp
            return self._outlook

    def _built(self) -> Forecasts:
        try:
            return Forecasts(self._recent.runs, self._model)
        except OSError as error:
            raise GuacsError(f"cannot read the forecast model {self._model}: {error.strerror}") from None
