"""Hadoop YARN, through the ResourceManager's REST interface."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from guacs.protocol.errors import InvalidValue
from mgmt_app.capacity.scheduler import MIB, Node, SchedulerError, Size
from mgmt_app.capacity.yarn_state import ConfiguredSizes

_NODES = "/ws/v1/cluster/nodes"
_NEVER_KILL = -1  # YARN's default, 0, kills the containers that no longer fit
_TIMEOUT = urllib3.Timeout(connect=5, read=20)
_CONFIRMATION_SECONDS = 10
_CONFIRMATION_PAUSE = 0.02
_MAX_EXPLANATION = 200


@dataclass(frozen=True)
class YarnNode(Node):
    other_resources: tuple[str, ...]


class Yarn:
    """`urls` are the ResourceManagers of one cluster. A standby redirects to the active one."""

    def __init__(self, urls: Sequence[str], user: str | None, sizes: ConfiguredSizes) -> None:
        self._urls = [_checked(url) for url in urls]
        self._identity = {"user.name": user} if user else {}
        self._sizes = sizes
        self._http = urllib3.PoolManager(timeout=_TIMEOUT, retries=urllib3.Retry(connect=0, read=0, redirect=2))

    def nodes(self) -> list[YarnNode]:
        # An unhealthy node keeps its size for when it recovers, so a restore must reach it too.
        listing = self._request("GET", _NODES, states="RUNNING,UNHEALTHY")
        try:
            return [self._node(entry) for entry in (listing["nodes"] or {}).get("node", [])]
        except (KeyError, TypeError):
            raise SchedulerError(f"{self._urls[0]} does not list its nodes' totalResource, as YARN 3.4 does") from None

    def nearest(self, node: YarnNode, wanted: Size) -> Size:
        return Size(wanted.cores, wanted.memory // MIB * MIB)

    def grant(self, node: YarnNode, size: Size) -> None:
        if node.other_resources:
            lost = ", ".join(node.other_resources)
            raise SchedulerError(
                f"left as it is, since resizing it through YARN's REST interface would drop its {lost}"
            )
        path = f"{_NODES}/{quote(node.name, safe=':')}"
        self._sizes.expect(node, size)
        resource = {"memory": size.memory // MIB, "vCores": size.cores}
        self._request("POST", f"{path}/resource", {"resource": resource, "overCommitTimeout": _NEVER_KILL})
        # The update is only queued.
        deadline = time.monotonic() + _CONFIRMATION_SECONDS
        while _size(self._request("GET", path)["node"]["totalResource"]) != size:
            if time.monotonic() > deadline:
                raise SchedulerError(f"YARN accepted the size {size}, but does not show it")
            time.sleep(_CONFIRMATION_PAUSE)
        self._sizes.confirm(node, size)

    def _node(self, entry: dict[str, Any]) -> YarnNode:
        total = entry["totalResource"]
        size = _size(total)
        kinds = total.get("resourceInformations", {}).get("resourceInformation", [])
        others = tuple(kind["name"] for kind in kinds if kind["value"] and kind["name"] not in ("memory-mb", "vcores"))
        return YarnNode(entry["id"], (entry["nodeHostName"],), self._sizes.configured(entry["id"], size), size, others)

    def _request(self, method: str, path: str, body: object = None, **query: str) -> Any:
        causes = []
        for url in list(self._urls):
            address = f"{url}{path}?{urlencode(query | self._identity)}"
            try:
                reply = self._http.request(method, address, json=body, headers={"Accept": "application/json"})
            except urllib3.exceptions.HTTPError as error:
                causes.append(f"{url} ({_cause(error)})")
                continue
            self._urls.sort(key=lambda each: each != url)
            return _document(url, reply)
        raise SchedulerError(f"cannot reach the ResourceManager at {' or '.join(causes)}")


def _size(resource: dict[str, int]) -> Size:
    return Size(resource["vCores"], resource["memory"] * MIB)


def _checked(url: str) -> str:
    try:
        address = urllib3.util.parse_url(url if "://" in url else f"http://{url}")
    except urllib3.exceptions.LocationParseError:
        address = urllib3.util.Url()
    if address.scheme not in ("http", "https") or not address.host:
        raise InvalidValue(f"{url} is not a ResourceManager's web address, such as http://rm.example.org:8088")
    # The address of the ResourceManager's own page, or of its interface, is as good.
    prefix = (address.path or "").rstrip("/").removesuffix("/cluster").removesuffix("/ws/v1")
    return f"{address.scheme}://{address.netloc}{prefix}"


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return getattr(error, "strerror", None) or str(error)


def _document(url: str, reply: urllib3.BaseHTTPResponse) -> dict[str, Any]:
    try:
        document = reply.json()
    except ValueError:
        document = None
    if reply.status == 200 and isinstance(document, dict):
        return document
    if reply.status == 200:
        raise SchedulerError(f"{url} does not answer as a ResourceManager; give its web address, usually on port 8088")
    said = document.get("RemoteException", {}).get("message") if isinstance(document, dict) else None
    explanation = " ".join(str(said or reply.reason).split())[:_MAX_EXPLANATION]
    advice = "; check --yarn-user (Kerberos is not supported)" if reply.status in (401, 403) else ""
    raise SchedulerError(f"the ResourceManager at {url} refuses (HTTP {reply.status}: {explanation}){advice}")
