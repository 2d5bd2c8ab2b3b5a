"""Read a Prometheus-compatible server at query time. Nothing of it is stored here."""

import json
import logging
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from string import Template
from typing import Any

import urllib3

from guacs.protocol.errors import LimitExceeded, ServiceUnavailable
from guacs.protocol.hosts import is_same_host, node_of
from guacs.protocol.samples import STACKED_LINKS
from guacs.protocol.series import HostActivity, Point, Series
from guacs.runtime.token_files import read_token
from guacs.store.monitoring.samples import joined
from guacs.store.monitoring.series import Window, activity
from guacs.store.monitoring.settings import PrometheusSettings

logger = logging.getLogger(__name__)

_MAX_STEPS = 2000
_NODES_PER_QUERY = 32
_STEPS_PER_QUERY_OF_ALL_HOSTS = 200
_SECONDS_TO_ANSWER = 10
_UNREADABLE = "the site's Prometheus server could not be read; the service's log has the cause"
_PORT = re.compile(r":\d+$")


def _gauge(name: str) -> str:
    # A plain selector would repeat a lost node's last value for five minutes.
    return f"avg_over_time(node_{name}_bytes{{$hosts}}[$window])"


def _cpu(modes: str) -> str:
    return f'sum by ($label) (rate(node_cpu_seconds_total{{$hosts,mode=~"{modes}"}}[$window]))'


def _traffic(name: str, not_of: str, unless: str = "") -> str:
    return f"sum by ($label) (rate(node_{name}_bytes_total{{$hosts,device!~{json.dumps(not_of)}}}[$window]){unless})"


# A bond may have any name.
_BONDS = (
    " unless on ($label, device)"
    ' label_replace(count_over_time(node_bonding_slaves{$hosts}[$window]), "device", "$1", "master", "(.*)")'
)
_MEMORY_USED = f"({_gauge('memory_MemTotal')} - {_gauge('memory_MemAvailable')})"
_NODE_EXPORTER = {
    "cpu": f"clamp_min(100 - 100 * {_cpu('idle|iowait')} / {_cpu('.+')}, 0)",
    "iowait": f"100 * {_cpu('iowait')} / {_cpu('.+')}",
    "cores": 'count by ($label) (count_over_time(node_cpu_seconds_total{$hosts,mode="idle"}[$window]))',
    "memory": f"100 * {_MEMORY_USED} / {_gauge('memory_MemTotal')}",
    "memory_used": _MEMORY_USED,
    "swap": f"100 - 100 * {_gauge('memory_SwapFree')} / {_gauge('memory_SwapTotal')}",
    "disk_read": _traffic("disk_read", "(dm-|md|loop|zram).*"),
    "disk_write": _traffic("disk_written", "(dm-|md|loop|zram).*"),
    "network_in": _traffic("network_receive", STACKED_LINKS, _BONDS),
    "network_out": _traffic("network_transmit", STACKED_LINKS, _BONDS),
}
_SKEW = "node_time_seconds{$hosts} - timestamp(node_time_seconds{$hosts})"


class _TooLarge(ServiceUnavailable):
    """The query passed the server's limit on samples."""


@dataclass
class Inquiry:
    """One request's questions. `deadline` is on the monotonic clock, and `warning` says if an answer was not whole."""

    deadline: float
    warning: str | None = None


class Prometheus:
    """Its errors never name a host, since a caller who reads them may not see ExecHost."""

    def __init__(self, settings: PrometheusSettings) -> None:
        self._settings = settings
        self._queries = _NODE_EXPORTER | {query.metric: query.promql for query in settings.queries}
        address = urllib3.util.parse_url(settings.url)
        headers = urllib3.make_headers(basic_auth=address.auth)
        if settings.token_file:
            headers["authorization"] = f"Bearer {read_token(settings.token_file)}"
        self._url = f"{address._replace(auth=None).url.rstrip('/')}/api/v1/query_range"
        self._pool = urllib3.PoolManager(
            headers=headers, retries=False, timeout=_SECONDS_TO_ANSWER, maxsize=8, ca_certs=settings.ca
        )

    def series(
        self, hosts: Sequence[str], window: Window, inquiry: Inquiry
    ) -> tuple[dict[str, list[Series]], dict[str, int]]:
        """For each host that it knows, the whole node's series and the skew of its clock."""
        by_node = defaultdict(list)
        for host in hosts:
            by_node[node_of(host.lower())].append(host)

        def ask(promql: str) -> Iterator[tuple[str, list[Point]]]:
            nodes = list(by_node)
            for first in range(0, len(nodes), _NODES_PER_QUERY):
                answer = self._of_nodes(promql, nodes[first : first + _NODES_PER_QUERY], window, inquiry)
                yield from {
                    host: points
                    for name, points in answer.items()
                    for host in by_node.get(node_of(name), ())
                    if is_same_host(host, name)
                }.items()

        found: dict[str, list[Series]] = {}
        for metric in filter(window.wants, self._queries):
            for host, points in ask(self._queries[metric]):
                found.setdefault(host, []).append(window.series(metric, True, points))
        skews = ask(_SKEW) if found else ()
        return found, {host: round(median(each.mean for each in points)) for host, points in skews}

    def hosts(self, start: int, end: int, inquiry: Inquiry) -> list[HostActivity]:
        spans: defaultdict[str, list[list[int]]] = defaultdict(list)
        for answer in self._answers(self._queries["cores"], ".+", start, end, inquiry, _STEPS_PER_QUERY_OF_ALL_HOSTS):
            for host, points in answer.items():
                spans[host] += map(list, joined((each.last - each.covered, each.last) for each in points))
        return [activity(host, spans[host], start, end) for host in spans]

    def _of_nodes(self, promql: str, nodes: list[str], window: Window, inquiry: Inquiry) -> dict[str, list[Point]]:
        matcher = rf"(?i)({'|'.join(map(re.escape, nodes))})(\..*)?(:\d+)?"
        found: dict[str, list[Point]] = {}
        try:
            for answer in self._answers(promql, matcher, window.start, window.end, inquiry, _MAX_STEPS):
                for name, points in answer.items():
                    found.setdefault(name, []).extend(points)
        except _TooLarge:
            if not (half := len(nodes) // 2):
                raise
            first, second = (self._of_nodes(promql, some, window, inquiry) for some in (nodes[:half], nodes[half:]))
            return first | second
        return found

    def _answers(
        self, promql: str, matcher: str, start: int, end: int, inquiry: Inquiry, steps_per_query: int
    ) -> Iterator[dict[str, list[Point]]]:
        """One for each stretch of the period, in order. A stretch is as long as the server will take."""
        label, scrape = self._settings.host_label, self._settings.scrape_seconds
        step = max(scrape, math.ceil((end - start) / _MAX_STEPS))
        # A rate needs two scrapes. The first step waits for a whole window, so nothing before the start is read.
        width = max(step, 3 * scrape)
        query = Template(promql).safe_substitute(
            hosts=f"{label}=~{json.dumps(matcher, ensure_ascii=False)}", window=f"{width}s", label=label
        )
        left = range(start + width, end + 1, step)
        while asked := left[:steps_per_query]:
            try:
                result = self._request({"query": query, "start": asked[0], "end": asked[-1], "step": step}, inquiry)
            except _TooLarge:
                if not (steps_per_query := len(asked) // 2):
                    logger.warning("%s has no room for one step of %s; raise --query.max-samples", self._url, query)
                    raise
                continue
            left, found = left[len(asked) :], {}
            for series in result:
                values = ((int(moment), float(text)) for moment, text in series.get("values", ()))
                points = [
                    Point(moment, moment, width if moment == start + width else step, 1, value, 0.0, value, value)
                    for moment, value in values
                    if math.isfinite(value)
                ]
                if points:
                    found[_PORT.sub("", series["metric"].get(label, "")).lower()] = points
            yield found

    def _request(self, fields: dict[str, Any], inquiry: Inquiry) -> list[Any]:
        if time.monotonic() > inquiry.deadline:
            raise LimitExceeded("reading Prometheus passed query_seconds; ask for less time or fewer metrics")
        try:
            response = self._pool.request_encode_body("POST", self._url, fields, encode_multipart=False)
            if response.status == 200:
                return self._result(response.json(), inquiry)
            cause = f"HTTP status {response.status}: {response.data[:300].decode(errors='replace')}"
            if response.status == 422 and "samples" in cause:
                raise _TooLarge(_UNREADABLE)
        except (urllib3.exceptions.HTTPError, ValueError, LookupError, TypeError) as error:
            cause = str(error)
        logger.warning("cannot read %s: %s", self._url, cause)
        raise ServiceUnavailable(_UNREADABLE)

    def _result(self, reply: dict[str, Any], inquiry: Inquiry) -> list[Any]:
        result = list(reply["data"]["result"])
        # Some releases put advice on a query's style among the warnings. VictoriaMetrics has a flag instead.
        warnings = [each for each in reply.get("warnings") or () if not str(each).startswith("PromQL info")]
        if (warnings or reply.get("isPartial")) and not inquiry.warning:
            logger.warning("%s answered only in part: %.300s", self._url, warnings)
            inquiry.warning = "the site's Prometheus server answered only in part; the service's log has the cause"
        return result
