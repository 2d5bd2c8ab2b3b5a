"""All that the console remembers for one set of credentials. Nothing is shared between contexts."""

import re
import time
from collections.abc import Sequence
from threading import Lock
from zoneinfo import ZoneInfo

from guacs.protocol.errors import GuacsError, InvalidValue, quoted, suggestion
from mgmt_app.alerts.alert import Alert
from mgmt_app.alerts.monitor import Monitor
from mgmt_app.alerts.recent import RecentRuns
from mgmt_app.federation.answers import Answer
from mgmt_app.federation.sites import Federation, Member
from mgmt_app.forecast.forecasts import Forecasts
from mgmt_app.web.charts import colours_of
from mgmt_app.web.feeds import Feeds

_OLDEST_SECONDS = 30
_RUNS_PER_SECOND_KEPT = 100
_RESTS_PER_CHECK = 5


class UserContext:
    """`person` is who logged in, or None where the credentials are the console's own."""

    def __init__(self, federation: Federation, person: str | None = None, all_sites: Sequence[str] = ()) -> None:
        self.federation, self.person = federation, person
        self.colours = colours_of(dict.fromkeys([*all_sites, *federation.members]))
        self._monitor = Monitor(federation)
        self._checked: tuple[float, Answer[list[Alert]]] | None = None
        self._checking = Lock()
        self.feeds = Feeds(federation)
        self.zone: ZoneInfo | None = None
        self._forecasters = {name: _SiteForecasts(federation, member) for name, member in federation.members.items()}

    def alerts(self) -> Answer[list[Alert]]:
        """The costlier a check was, the longer it stands, so that open pages cannot keep the sites busy."""
        with self._checking:
            began = time.monotonic()
            if self._checked is None or began > self._checked[0]:
                answer = self._monitor.check()
                rest = min(_RESTS_PER_CHECK * (time.monotonic() - began), _OLDEST_SECONDS)
                self._checked = time.monotonic() + rest, answer
            return self._checked[1]

    def forecaster(self, member: Member) -> Forecasts:
        return self._forecasters[member.name].current()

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
        self._recent = RecentRuns(member.client)
        self._outlook: Forecasts | None = None
        self._good_until = 0.0
        self._lock = Lock()

    def current(self) -> Forecasts:
        with self._lock:
            if self._outlook is None or (time.monotonic() > self._good_until and self._recent.refresh()):
                self._outlook = self._built()
            return self._outlook

    def _built(self) -> Forecasts:
        self._recent.refresh()
        try:
            forecaster = Forecasts(self._recent.runs, self._model)
        except OSError as error:
            raise GuacsError(f"cannot read the forecast model {self._model}: {error.strerror}") from None
        # A small history is cheap to learn again, so it is never stale.
        self._good_until = time.monotonic() + min(_OLDEST_SECONDS, len(self._recent.runs) // _RUNS_PER_SECOND_KEPT)
        return forecaster
