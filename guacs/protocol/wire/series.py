"""Series of points as XML."""

from datetime import datetime

from guacs.protocol.series import HostActivity, Point, Series
from guacs.protocol.values import format_time, parse_time
from guacs.protocol.wire.markup import Element, is_true, tag
from guacs.protocol.wire.namespaces import G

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
