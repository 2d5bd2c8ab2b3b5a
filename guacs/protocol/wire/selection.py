"""A selection as XML."""

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.record import FIELD
from guacs.protocol.selection import EVERYTHING, FIELD_OF_FILTER, Selection, parse_bound
from guacs.protocol.wire.markup import Element, child_text, leaf, local_name, tag

_CHILDREN = [*FIELD_OF_FILTER.values(), "Host", "Since", "Until", "TimeZone", "Where"]


def selection_xml(selection: Selection) -> str:
    parts = [leaf(f"g:{name}", value) for name, value in selection.equalities.items()]
    parts += [
        leaf("g:Host", selection.host),
        leaf("g:Since", selection.since and selection.since.isoformat()),
        leaf("g:Until", selection.until and selection.until.isoformat()),
        leaf("g:TimeZone", selection.timezone),
        leaf("g:Where", selection.where),
    ]
    return tag("g:Selection", "".join(parts))


def read_selection(element: Element | None) -> Selection:
    if element is None:
        return EVERYTHING
    for child in element:
        # A filter that was ignored would pass for a narrower answer than it is.
        if (name := local_name(child)) not in _CHILDREN:
            raise InvalidValue(f"{quoted(name)} is not a filter of Selection; {suggestion(name, _CHILDREN)}")
    since, until = child_text(element, "Since"), child_text(element, "Until")
    return Selection(
        **{key: FIELD[name].parse(element.findtext(f"{{*}}{name}")) for key, name in FIELD_OF_FILTER.items()},
        host=child_text(element, "Host"),
        since=parse_bound(since) if since else None,
        until=parse_bound(until) if until else None,
        timezone=child_text(element, "TimeZone"),
        where=child_text(element, "Where"),
    )
