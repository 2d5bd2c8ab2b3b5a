"""Samples from the XML that gmond and gmetad serve.

<HOST NAME="node01" ...><METRIC NAME="cpu_idle" VAL="18.9" TYPE="float" UNITS="%" TN="19" TMAX="90" ...>
"""

import math
import socket
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from io import BufferedIOBase
from typing import NamedTuple

from lxml import etree

from guacs.protocol.errors import GuacsError
from guacs.protocol.samples import MAX_INTERVAL, Sample
from guacs.protocol.wire.markup import Element
from publishers.agent.meters.ticks import Tick

_SECONDS_TO_ANSWER = 30
_SAME_READING = timedelta(seconds=3)  # ages are whole seconds, so one reading's time wavers
_KB = 1024
_RENAMED = {"cpu_wio": "iowait", "bytes_in": "network_in", "bytes_out": "network_out"}


class _Value(NamedTuple):
    number: float
    age: int
    lasts: int


class GangliaMeter:
    """`extra` names Ganglia metrics to pass on as they are."""

    def __init__(self, address: tuple[str, int], extra: Sequence[str] = ()) -> None:
        self._address = address
        self._names = _RENAMED | {name: name for name in extra}
        self._latest: dict[tuple[str, str], datetime] = {}

    def read(self, tick: Tick) -> list[Sample]:
        where = "{}:{}".format(*self._address)
        try:
            with socket.create_connection(self._address, _SECONDS_TO_ANSWER) as link, link.makefile("rb") as stream:
                samples = list(self.samples_in(stream, tick.time))
        except OSError as error:
            raise GuacsError(f"cannot read Ganglia at {where}: {error.strerror or error}") from None
        except etree.XMLSyntaxError as error:
            raise GuacsError(f"{where} does not send Ganglia's XML ({error.msg}); check its trusted hosts") from None
        if not samples:
            raise GuacsError(f"Ganglia at {where} lists no host; a summary has none, so ask a gmond or a full gmetad")
        return [sample for sample in samples if self._is_new(sample)]

    def samples_in(self, stream: BufferedIOBase, now: datetime) -> Iterator[Sample]:
        """Each value is timed by its age, so the clocks of Ganglia's hosts do not matter."""
        for _, host in etree.iterparse(stream, tag="HOST", resolve_entities=False, no_network=True):
            for metric, (number, age, lasts) in self._translated(dict(_values(host))).items():
                yield Sample(host.get("NAME", ""), now - timedelta(seconds=age), metric, number, lasts)
            host.clear()

    def _translated(self, theirs: dict[str, _Value]) -> dict[str, _Value]:
        def number(name: str) -> float:
            return theirs[name].number if name in theirs else 0

        ours = {name: theirs[original] for original, name in self._names.items() if original in theirs}
        if idle := theirs.get("cpu_idle"):
            ours["cpu"] = idle._replace(number=round(max(0, 100 - idle.number - number("cpu_wio")), 1))
            if cores := number("cpu_num"):
                ours["cores"] = idle._replace(number=cores)
        if (free := theirs.get("mem_free")) and (total := number("mem_total")):
            used = max(0, total - free.number - number("mem_buffers") - number("mem_cached"))
            ours["memory"] = free._replace(number=round(100 * used / total, 1))
            ours["memory_used"] = free._replace(number=used * _KB)
        if (free := theirs.get("swap_free")) and (total := number("swap_total")):
            ours["swap"] = free._replace(number=round(100 - 100 * free.number / total, 1))
        return ours

    def _is_new(self, sample: Sample) -> bool:
        latest = self._latest.get((sample.host, sample.metric))
        if is_new := latest is None or abs(sample.time - latest) >= _SAME_READING:
            self._latest[sample.host, sample.metric] = sample.time
        return is_new


def _values(host: Element) -> Iterator[tuple[str, _Value]]:
    for metric in host.iterfind("METRIC"):
        try:
            number, age, lasts = float(metric.get("VAL", "")), int(metric.get("TN", "")), int(metric.get("TMAX", ""))
        except ValueError:
            continue  # text, such as the system's name
        if math.isfinite(number):
            # An age from a clock that stepped back is negative, and is written as a huge unsigned number.
            age = age if 0 <= age < 2**31 else 0
            yield metric.get("NAME", ""), _Value(number, age, min(max(1, lasts), MAX_INTERVAL))
