"""Samples and their receipt as XML."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD, Field
from guacs.protocol.samples import (
    DEFAULT_INTERVAL,
    HOST,
    MAX_INTERVAL,
    Sample,
    SampleReceipt,
    check_metric,
    parse_value,
)
from guacs.protocol.values import COUNT, TIME, format_time
from guacs.protocol.wire.markup import Element, escape, leaf, local_name, tag
from guacs.protocol.wire.unknown import Skipped

_TIME = Field("time", "time", 1, TIME)
_INTERVAL = Field("interval", "interval", 4, COUNT)


def readings_xml(samples: Iterable[Sample]) -> Iterator[str]:
    """Neighbours that differ only in metric and value share one element."""
    for (host, time, interval, job, source), alike in groupby(samples, lambda each: each[:2] + each[4:]):
        values = "".join([f'<g:Sample metric="{escape(each.metric)}">{each.value}</g:Sample>' for each in alike])
        yield tag("g:Reading", values, host=host, time=format_time(time), interval=interval, job=job, source=source)


def read_readings(request: Element, receipt: SampleReceipt, skipped: Skipped | None = None) -> Iterator[Sample]:
    """The good samples. The bad ones are counted in the receipt."""
    for reading in _children(request, "Reading", skipped):
        try:
            host, time, interval, job, source = _heading(reading)
        except InvalidValue as error:
            receipt.reject(str(error), len(reading) or 1)
            continue
        for element in _children(reading, "Sample", skipped):
            try:
                metric = check_metric(element.get("metric", ""))
                yield Sample(host, time, metric, parse_value(metric, element.text), interval, job, source)
            except InvalidValue as error:
                receipt.reject(f"{quoted(host)}: {error}")


def _heading(reading: Element) -> tuple[str, datetime, int, str | None, str | None]:
    host, time = HOST.parse(reading.get("host")), _TIME.parse(reading.get("time"))
    if host is None or time is None or len(host.split()) > 1:
        raise InvalidValue("a Reading needs one host and a time")
    interval = _INTERVAL.parse(reading.get("interval", str(DEFAULT_INTERVAL)))
    if not 0 < (interval or 0) <= MAX_INTERVAL:
        raise InvalidValue(f"{quoted(host)}: interval must be from 1 to {MAX_INTERVAL} seconds")
    job = FIELD["JobId"].parse(reading.get("job"))
    return host, time, interval, job, job and FIELD["Source"].parse(reading.get("source"))


def sample_receipt_xml(receipt: SampleReceipt) -> str:
    problems = "".join(leaf("g:Problem", problem) for problem in receipt.problems)
    counts = {"added": receipt.added, "duplicates": receipt.duplicates, "rejected": receipt.rejected}
    return tag("g:AddSamplesResponse", problems, **counts, skew=receipt.skew)


def read_sample_receipt(response: Element) -> SampleReceipt:
    added, duplicates, rejected = (int(response.get(name, 0)) for name in ("added", "duplicates", "rejected"))
    problems, skew = [problem.text or "" for problem in response.iterfind("{*}Problem")], response.get("skew")
    return SampleReceipt(added, duplicates, rejected, problems, None if skew is None else int(skew))


def _children(parent: Element, name: str, skipped: Skipped | None) -> list[Element]:
    wanted = parent.findall(f"{{*}}{name}")
    if skipped is not None and len(wanted) < len(parent):
        for other in sorted(set(map(local_name, parent)) - {name}):
            skipped.note(other)
    return wanted
