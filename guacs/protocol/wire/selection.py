"""A selection as XML."""

from guacs.protocol.errors import InvalidValue, LimitExceeded, quoted, suggestion
from guacs.protocol.record import FIELD
from guacs.protocol.selection import EVERYTHING, FIELD_OF_FILTER, MAX_CHOICES, Filter, Selection, choices, parse_bound
from guacs.protocol.wire.markup import Element, child_text, leaf, local_name, tag

_FILTERS = {**FIELD_OF_FILTER, "host": "Host"}
_LATER_FILTERS = {"cluster": "Cluster", "unit": "Unit"}
_CHILDREN = [*_FILTERS.values(), "Since", "Until", "TimeZone", "Where", *_LATER_FILTERS.values(), "Repeats"]


def selection_xml(selection: Selection) -> str:
    earlier, later = (
        [(name, value) for attribute, name in names.items() for value in choices(getattr(selection, attribute))]
        for names in (_FILTERS, _LATER_FILTERS)
    )
    since, until = (bound and bound.isoformat() for bound in (selection.since, selection.until))
    others = [("Since", since), ("Until", until), ("TimeZone", selection.timezone), ("Where", selection.where)]
    # A site that would heed only the first of a repeated filter refuses this element, and so gives no wrong answer.
    repeats = "<g:Repeats/>" if len(dict(earlier)) < len(earlier) else ""
    return tag(
        "g:Selection", "".join(leaf(f"g:{name}", value) for name, value in (*earlier, *others, *later)) + repeats
    )


def read_selection(element: Element | None) -> Selection:
    if element is None:
        return EVERYTHING
    if len(element) > MAX_CHOICES:
        raise LimitExceeded(f"the selection has {len(element):,} values, and the limit is {MAX_CHOICES}")
    for child in element:
        # A filter that was ignored would pass for a narrower answer than it is.
        if (name := local_name(child)) not in _CHILDREN:
            raise InvalidValue(f"{quoted(name)} is not a filter of Selection; {suggestion(name, _CHILDREN)}")
    since, until = child_text(element, "Since"), child_text(element, "Until")
    return Selection(
        **{attribute: _filter(element, name) for attribute, name in (_FILTERS | _LATER_FILTERS).items()},
        since=parse_bound(since) if since else None,
        until=parse_bound(until) if until else None,
        timezone=child_text(element, "TimeZone"),
        where=child_text(element, "Where"),
    )


def _filter(selection: Element, name: str) -> Filter:
    parse = FIELD[name].parse if name in FIELD else str.strip
    values = tuple(filter(None, (parse(each.text or "") for each in selection.iterfind(f"{{*}}{name}"))))
    return values if values[1:] else values[0] if values else None
