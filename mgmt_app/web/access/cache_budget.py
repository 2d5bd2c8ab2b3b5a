"""Each login's context keeps some of the site's runs. This bounds how many they keep together."""

from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar

from guacs.protocol.disclosure import Disclosure
from mgmt_app.alerts.recent import MAX_RUNS
from mgmt_app.federation.sites import Member

Login = TypeVar("Login", bound=Hashable)

BUDGET = 100_000  # of about 1.3 kB each
_LEAST = 100  # someone who has no runs yet may get some


def runs_kept_for(home: Member, disclosure: Disclosure) -> int:
    """The most that this person's context would keep today."""
    if not disclosure.permission():
        return _LEAST
    [seen] = home.client.summarize(measures=["Jobs", "RunningJobs"], count_at="end").groups
    running = seen.sums.get("RunningJobs")
    return _LEAST + min(seen.jobs, MAX_RUNS) + int((running and running.value) or 0)


class CacheBudget(Generic[Login]):
    def __init__(self) -> None:
        self._runs: dict[Login, int] = {}  # the longest unused first
        self._lock = Lock()

    def use(self, login: Login, runs: int) -> list[Login]:
        """The others that must now give up what they keep."""
        with self._lock:
            self._runs.pop(login, None)
            excess, spent = sum(self._runs.values()) + runs - BUDGET, []
            while excess > 0 and self._runs:
                spent.append(oldest := next(iter(self._runs)))
                excess -= self._runs.pop(oldest)
            self._runs[login] = runs
            return spent

    def release(self, login: Login) -> None:
        with self._lock:
            self._runs.pop(login, None)
