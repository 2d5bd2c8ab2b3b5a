"""A client's calls on samples and executions."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from guacs.protocol.client import Client
from guacs.protocol.correlation import DEFAULT_POINTS, Allocation, Filters
from guacs.protocol.executions import AllocationParameters, Execution
from guacs.protocol.samples import Sample, SampleReceipt
from guacs.protocol.series import HostActivity, Series
from guacs.protocol.values import format_time
from guacs.protocol.wire.correlation import filters_xml, metrics_xml, read_allocation
from guacs.protocol.wire.executions import entry_xml
from guacs.protocol.wire.markup import leaf, tag
from guacs.protocol.wire.samples import read_sample_receipt, readings_xml
from guacs.protocol.wire.series import read_host_activity, read_series, span_xml

MAX_SAMPLES = 100_000  # in one request


class Monitoring:
    """`Monitoring(client).correlate(Filters(last=5))`. Whatever was added can be sent again without harm."""

    def __init__(self, client: Client) -> None:
        self._connection = client.connection

    def add_samples(self, samples: Iterable[Sample], *, now: datetime | None = None) -> SampleReceipt:
        """Store the good ones, and count the others. `now`, by the clock that timed them, lets skew be measured."""
        request = tag("g:AddSamples", "".join(readings_xml(samples)), now=now and format_time(now))
        return read_sample_receipt(self._connection.call(request))

    def add_executions(self, entries: Iterable[Execution | AllocationParameters]) -> int:
        """Store all or none. Returns how many of them wait for a job that the service has not yet heard of."""
        response = self._connection.call(tag("g:AddExecutions", "".join(map(entry_xml, entries))))
        return int(response.get("waiting", 0))

    def remove(self, job_id: str, *, source: str | None = None, execution_id: str | None = None) -> int:
        """Remove an execution or, given none, an allocation that has not ended. Returns how many entries went."""
        names = leaf("g:JobId", job_id) + leaf("g:Source", source) + leaf("g:ExecutionId", execution_id)
        return int(self._connection.call(tag("g:RemoveEntry", names)).get("removed", 0))

    def correlate(self, filters: Filters) -> list[Allocation]:
        return list(map(read_allocation, self._connection.elements("Allocation", filters_xml(filters))))

    def host_series(
        self, host: str, since: datetime, until: datetime, metrics: Sequence[str] = (), points: int = DEFAULT_POINTS
    ) -> list[Series]:
        """A whole node's metrics, whatever ran there. It needs a view of NodeSamples with every row and ExecHost."""
        asked = leaf("g:Host", host) + span_xml(since, until) + metrics_xml(tuple(metrics)) + leaf("g:Points", points)
        return list(map(read_series, self._connection.elements("Series", tag("g:GetHostSamples", asked))))

    def hosts(self, since: datetime, until: datetime) -> list[HostActivity]:
        """The hosts that reported in a period, by name. It needs the same view as `host_series`."""
        request = tag("g:GetReportingHosts", span_xml(since, until))
        return list(map(read_host_activity, self._connection.elements("HostActivity", request)))
