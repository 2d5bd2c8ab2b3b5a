"""Read a Prometheus-compatible server at query time. Nothing of it is stored here."""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from string import Template
from typing import Any

import urllib3

from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.series import HostActivity, Point, Series
from guacs.service.sample_settings import PrometheusSettings
from guacs.store.samples import node_of
from guacs.store.series import Window, activity

logger = logging.getLogger(__name__)

_MOST_STEPS = 2000
_SECONDS_TO_ANSWER = 10
_PORT = re.compile(r":\d+$")


def _gauge(name: str) -> str:
    # A plain selector would repeat a lost node's last value for five minutes.
    return f"avg_over_time(node_{name}_bytes{{$hosts}}[$window])"


def _cpu(modes: str) -> str:
    return f'sum by ($label) (rate(node_cpu_seconds_total{{$hosts,mode=~"{modes}"}}[$window]))'


def _traffic(name: str, not_of: str) -> str:
    return f'sum by ($label) (rate(node_{name}_bytes_total{{$hosts,device!~"{not_of}"}}[$window]))'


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
    "network_in": _traffic("network_receive", "lo"),
    "network_out": _traffic("network_transmit", "lo"),
}
_SKEW = "node_time_seconds{$hosts} - timestamp(node_time_seconds{$hosts})"


class Prometheus:
    """Its errors never name a host, since a caller who reads them may not see ExecHost."""

    def __init__(self, settings: PrometheusSettings) -> None:
        self._settings = settings
        self._queries = _NODE_EXPORTER | {query.metric: query.promql for query in settings.queries}
        address = urllib3.util.parse_url(settings.url)
        headers = urllib3.make_headers(basic_auth=address.auth)
        if settings.token_file:
            headers["authorization"] = f"Bearer {settings.token_file.read_text().strip()}"
        self._url = f"{address._replace(auth=None).url.rstrip('/')}/api/v1/query_range"
        self._pool = urllib3.PoolManager(
            headers=headers, retries=False, timeout=_SECONDS_TO_ANSWER, maxsize=8, ca_certs=settings.ca
        )

    def series(self, hosts: Sequence[str], window: Window) -> tuple[dict[str, list[Series]], dict[str, int]]:
        """For each host that it knows, the whole node's series and the skew of its clock."""
        by_node = defaultdict(list)
        for host in hosts:
            by_node[node_of(host.lower())].append(host)
        matcher = rf"(?i)({'|'.join(map(re.escape, by_node))})(\..*)?(:\d+)?"

        def ask(promql: str) -> dict[str, list[Point]]:
            answer = self._ask(promql, matcher, window.start, window.end)
            return {
                host: points
                for name, points in answer.items()
                for host in by_node.get(node_of(name), ())
                if host.lower() in (name, node_of(name)) or name == node_of(name)
            }

        found: dict[str, list[Series]] = {}
        for metric in filter(window.wants, self._queries):
            for host, points in ask(self._queries[metric]).items():
                found.setdefault(host, []).append(window.series(metric, True, points))
        skews = ask(_SKEW) if found else {}
        return found, {host: round(median(each.mean for each in skews[host])) for host in skews}

    def hosts(self, start: int, end: int) -> list[HostActivity]:
        answer = self._ask(self._queries["cores"], ".+", start, end)
        return [
            activity(host, ([each.last - each.covered, each.last] for each in points), start, end)
            for host, points in answer.items()
        ]

    def _ask(self, promql: str, matcher: str, start: int, end: int) -> dict[str, list[Point]]:
        label, scrape = self._settings.host_label, self._settings.scrape_seconds
        step = max(scrape, math.ceil((end - start) / _MOST_STEPS))
        # A rate needs two scrapes. The first step waits for a whole window, so nothing before the start is read.
        width = max(step, 3 * scrape)
        if start + width > end:
            return {}
        query = Template(promql).safe_substitute(
            hosts=f"{label}=~{json.dumps(matcher, ensure_ascii=False)}", window=f"{width}s", label=label
        )
        found = {}
        for series in self._request({"query": query, "start": start + width, "end": end, "step": step}):
            values = ((int(time), float(text)) for time, text in series.get("values", ()))
            points = [
                Point(time, time, width if time == start + width else step, 1, value, 0.0, value, value)
                for time, value in values
                if math.isfinite(value)
            ]
            if points:
                found[_PORT.sub("", series["metric"].get(label, "")).lower()] = points
        return found

    def _request(self, fields: dict[str, Any]) -> list[Any]:
        try:
            response = self._pool.request_encode_body("POST", self._url, fields, encode_multipart=False)
            if response.status == 200:
                return list(response.json()["data"]["result"])
            cause = f"HTTP status {response.status}: {response.data[:300].decode(errors='replace')}"
        except (urllib3.exceptions.HTTPError, ValueError, LookupError, TypeError) as error:
            cause = str(error)
        logger.warning("cannot read %s: %s", self._url, cause)
        raise ServiceUnavailable("the site's Prometheus server could not be read; the service's log has the cause")
