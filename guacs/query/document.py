"""The property document as one caller sees it: its names, and the properties beside the history."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from guacs.protocol.errors import AccessDenied, InvalidValue, quoted, suggestion
from guacs.protocol.events import JOB_HISTORY, Topic
from guacs.protocol.record import FIELD
from guacs.protocol.view import View
from guacs.protocol.wire import markup
from guacs.protocol.wire.namespaces import GUACS, G
from guacs.query.checks import CAPACITY, CAPACITY_NAMES, misspelt
from guacs.query.syntax import HISTORY, ROOT, Name

OPENING = f'<g:{ROOT.local} xmlns:g="{GUACS}">'
CLOSING = f"</g:{ROOT.local}>"


class Document:
    """It serves one query, and asks for another property only if the query can reach it, and then once."""

    def __init__(self, view: View, others: Mapping[str, Callable[[], str]]) -> None:
        self._view = view
        self._others = others
        self._texts: dict[str, str] = {}

    def is_other_property(self, name: Name) -> bool:
        return name.clark in self._others

    def require(self, name: Name) -> None:
        is_ours = name.namespace == GUACS
        if self.is_other_property(name):
            self._text(name.clark)
        elif name == CAPACITY or (name == HISTORY and not self._view):
            raise AccessDenied(f"you may not read {name.local}; g:Disclosure lists what you may")
        elif is_ours and name.local in FIELD:
            self._view.require(name.local)
        elif is_ours and name.local in tuple(Topic):
            raise InvalidValue(
                f"{name.local} is an event, which cannot be read or queried; subscribe to it, or query g:JobHistory"
            )
        elif not (name in (ROOT, HISTORY) or (is_ours and name.local in CAPACITY_NAMES) or self.others_hold(name)):
            self._refuse_unknown(name)

    def _refuse_unknown(self, name: Name) -> None:
        start = f"{{{name.namespace}}}" if name.namespace else G
        properties = [clark.removeprefix(start) for clark in self._others if clark.startswith(start)]
        if start == G:
            raise misspelt(name, [JOB_HISTORY, *FIELD, *properties, str(ROOT.local)], "a field or a property")
        if properties:
            raise InvalidValue(
                f"{quoted(str(name.local))} is not a property; {suggestion(str(name.local), properties)}"
            )

    def others_xml(self, names: Iterable[str] | None = None) -> str:
        """Those of the named properties, or of all, that the caller may read."""
        wanted = self._others.keys() if names is None else set(names)
        return "".join(self._text_if_allowed(clark) for clark in self._others if clark in wanted)

    def others_hold(self, name: Name) -> bool:
        return next(self._others_tree.iterdescendants(name.clark), None) is not None

    @cached_property
    def _others_tree(self) -> markup.Element:
        return markup.parse(f"{OPENING}{self.others_xml()}{CLOSING}".encode())

    def _text(self, clark: str) -> str:
        if clark not in self._texts:
            self._texts[clark] = self._others[clark]()
        return self._texts[clark]

    def _text_if_allowed(self, clark: str) -> str:
        try:
            return self._text(clark)
        except AccessDenied:
            return ""
