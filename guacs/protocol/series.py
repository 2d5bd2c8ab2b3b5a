"""Samples as the service returns them: points that each sum up one or more samples without losing their statistics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from guacs.protocol.markup import Element, is_true, tag
from guacs.protocol.namespaces import G
from guacs.protocol.values import format_time, parse_time


class Point(NamedTuple):
    """The samples from `first` to `last`, in seconds since 1970. `covered` is how many seconds they stand for."""

    first: int
    last: int
    covered: int
    samples: int
    mean: float
    deviation: float  # of the population
    minimum: float
    maximum: float


def combined(points: Sequence[Point]) -> Point:
    """One point with the statistics of all the samples behind these."""
    if len(points) == 1:
        return points[0]
    first, last, covered, counts, _, _, minima, maxima = zip(*points, strict=True)
    samples = sum(counts)
    mean = math.fsum(each.mean * each.samples for each in points) / samples
    squares = math.fsum(each.samples * (each.deviation**2 + (each.mean - mean) ** 2) for each in points)
    deviation = math.sqrt(squares / samples)
    return Point(min(first), max(last), sum(covered), samples, mean, deviation, min(minima), max(maxima))


@dataclass(frozen=True)
class Series:
    """One metric of one node. Unless it is the `whole_node`'s, it is one job's own use. A gap has no points."""

    metric: str
    whole_node: bool
    points: list[Point]


@dataclass(frozen=True)
class HostActivity:
    """When a host was reporting. `skew` is how many seconds its clock was last ahead of the service's."""

    host: str
    spans: list[tuple[datetime, datetime]]
    skew: int | None = None


_COLUMNS = [name.title() for name in Point._fields]
_TYPES = list(Point.__annotations__.values())


def series_xml(series: Series) -> str:
    columns = zip(_COLUMNS, zip(*series.points, strict=True), strict=True)
    content = "".join(tag(f"g:{name}", " ".join(map(str, values))) for name, values in columns)
    return tag("g:Series", content, metric=series.metric, wholeNode=series.whole_node)


def read_series(element: Element) -> Series:
    texts = (element.findtext(G + name, "") for name in _COLUMNS)
    columns = (map(kind, text.split()) for kind, text in zip(_TYPES, texts, strict=True))
    points = list(map(Point._make, zip(*columns, strict=True)))
    return Series(element.get("metric", ""), is_true(element.get("wholeNode")), points)


def span_xml(start: datetime, end: datetime) -> str:
    return tag("g:Span", start=format_time(start), end=format_time(end))


def read_span(element: Element) -> tuple[datetime, datetime]:
    return parse_time(element.get("start", "")), parse_time(element.get("end", ""))


def read_skew(element: Element) -> int | None:
    return int(element.attrib["skew"]) if "skew" in element.attrib else None


def host_activity_xml(activity: HostActivity) -> str:
    spans = "".join(span_xml(*span) for span in activity.spans)
    return tag("g:HostActivity", spans, host=activity.host, skew=activity.skew)


def read_host_activity(element: Element) -> HostActivity:
    spans = [read_span(span) for span in element.iterfind(f"{G}Span")]
    return HostActivity(element.get("host", ""), spans, read_skew(element))
