"""A site's latest runs, kept up to date by asking only for what is new."""

from datetime import datetime

from guacs.protocol.client import Client
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection
from guacs.protocol.usage import Usage

MAX_RUNS = 10_000
# A wider run tells next to nothing about any one of its hosts, and their names would fill the memory.
MAX_HOSTS = 256
# With the count of jobs, these also move when a run is corrected.
_SIGNS_OF_CHANGE = ("Completed", "Failed", "WallHours", "CoreHours", "CpuHours", "Charge")


class RecentRuns:
    """`runs` is in order of EndTime, and is replaced, never changed."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._counted: Usage | None = None
        self._stamp: str | None = None
        self.runs: list[Record] = []

    def refresh(self, stamp: str | None = None) -> bool:
        """Whether anything changed. The site's total says so cheaply, and shows up runs that came out of order.

        `stamp` is that of the site's disclosure, since forgetting a person changes no total.
        """
        if stamp != self._stamp:
            self.runs, self._counted, self._stamp = [], None, stamp
        [total] = self._client.summarize(measures=_SIGNS_OF_CHANGE, count_at="end").groups
        if total == self._counted:
            return False
        added = total.jobs - self._counted.jobs if self._counted else 0
        runs = self._extended() if self.runs and 0 < added < MAX_RUNS else []
        if not runs or len(runs) != len(self.runs) + added:
            runs = self._latest(None)
        self.runs, self._counted = runs[-MAX_RUNS:], total
        return True

    def _extended(self) -> list[Record]:
        newest = self.runs[-1].end_time
        return [run for run in self.runs if run.end_time != newest] + self._latest(newest)

    def _latest(self, since: datetime | None) -> list[Record]:
        return list(map(slimmed, self._client.records(Selection(since=since), newest_first=True, limit=MAX_RUNS)))[::-1]


def slimmed(run: Record) -> Record:
    """A very wide run keeps only the number of its hosts."""
    count = (run.exec_host or "").count(" ") + 1
    return run._replace(exec_host=None, num_nodes=run.num_nodes or count) if count > MAX_HOSTS else run
