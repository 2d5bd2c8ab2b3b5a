"""All that the console remembers for one set of credentials. Nothing is shared between desks."""

import re
import time
from collections.abc import Sequence
from threading import Lock
from zoneinfo import ZoneInfo

from guacs.protocol.errors import GuacsError, InvalidValue, quoted, suggestion
from mgmt_app.alerts.alert import Alert
from mgmt_app.alerts.monitor import Monitor
from mgmt_app.alerts.recent import RecentRuns
from mgmt_app.answers import Answer
from mgmt_app.federation import Federation, Member
from mgmt_app.forecast.outlook import Outlook
from mgmt_app.web.charts import colours_of
from mgmt_app.web.feeds import Feeds

_OLDEST_SECONDS = 30
_RUNS_A_SECOND_KEPT = 100
_RESTS_A_CHECK = 5


class Desk:
    """`person` is who logged in, or None where the credentials are the console's own."""

    def __init__(self, federation: Federation, person: str | None = None, all_sites: Sequence[str] = ()) -> None:
        self.federation, self.person = federation, person
        self.colours = colours_of(dict.fromkeys([*all_sites, *federation.members]))
        self._monitor = Monitor(federation)
        self._checked: tuple[float, Answer[list[Alert]]] | None = None
        self._checking = Lock()
        self.feeds = Feeds(federation)
        self.zone: ZoneInfo | None = None
        self._outlooks = {name: _SiteOutlook(federation, member) for name, member in federation.members.items()}

    def alerts(self) -> Answer[list[Alert]]:
        """The costlier a check was, the longer it stands, so that open pages cannot keep the sites busy."""
        with self._checking:
            began = time.monotonic()
            if self._checked is None or began > self._checked[0]:
                answer = self._monitor.check()
                rest = min(_RESTS_A_CHECK * (time.monotonic() - began), _OLDEST_SECONDS)
                self._checked = time.monotonic() + rest, answer
            return self._checked[1]

    def outlook(self, member: Member) -> Outlook:
        return self._outlooks[member.name].current()

    def close(self) -> None:
        self.feeds.close()
        self.federation.close()


class OwnDesks:
    """One for each federation file, by the name that it has in addresses."""

    def __init__(self, federations: Sequence[Federation]) -> None:
        self.views: dict[str, Desk] = {}
        # A site keeps its colour from one view to the next.
        sites = [site for federation in federations for site in federation.members]
        for number, federation in enumerate(federations, 1):
            name = re.sub(r"\W+", "-", federation.name.lower().replace("'", "")).strip("-")
            self.views[name if name and name not in self.views else f"{name}-{number}"] = Desk(
                federation, all_sites=sites
            )

    def named(self, view: str | None) -> Desk:
        if view and view not in self.views:
            raise InvalidValue(f"{quoted(view)} is not a view of this console; {suggestion(view, self.views)}")
        return self.views[view or next(iter(self.views))]

    def close(self) -> None:
        for desk in self.views.values():
            desk.close()


class _SiteOutlook:
    def __init__(self, federation: Federation, member: Member) -> None:
        self._model = federation.settings.alerts.model if member is federation.home else None
        self._recent = RecentRuns(member.client)
        self._outlook: Outlook | None = None
        self._good_until = 0.0
        self._lock = Lock()

    def current(self) -> Outlook:
        with self._lock:
            if self._outlook is None or (time.monotonic() > self._good_until and self._recent.refresh()):
                self._outlook = self._built()
            return self._outlook

    def _built(self) -> Outlook:
        self._recent.refresh()
        try:
            outlook = Outlook(self._recent.runs, self._model)
        except OSError as error:
            raise GuacsError(f"cannot read the forecast model {self._model}: {error.strerror}") from None
        # A small history is cheap to learn again, so it is never stale.
        self._good_until = time.monotonic() + min(_OLDEST_SECONDS, len(self._recent.runs) // _RUNS_A_SECOND_KEPT)
        return outlook
