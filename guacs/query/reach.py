"""Which parts of the property document an expression can touch. Leaving out the rest cannot change its answer."""

from dataclasses import dataclass, field
from enum import Flag, auto

from guacs.protocol.record import FIELD
from guacs.protocol.wire.namespaces import GUACS
from guacs.query.syntax import (
    ANY_ELEMENT,
    ANY_NODE,
    ANYWHERE,
    DOWNWARD,
    HISTORY,
    ROOT,
    STRUCTURAL,
    TEXT_NODE,
    Call,
    Expression,
    Filter,
    Name,
    Operation,
    Path,
    Step,
)


class Place(Flag):
    NOWHERE = 0
    DOCUMENT = auto()
    ROOT = auto()
    RECORD = auto()
    FIELD = auto()
    TEXT = auto()
    PROPERTY = auto()  # one beside the history
    INSIDE = auto()  # of such a property


_TOP = Place.DOCUMENT | Place.ROOT
_HISTORY = Place.RECORD | Place.FIELD | Place.TEXT
_OTHERS = Place.PROPERTY | Place.INSIDE
_EVERYWHERE = _TOP | _HISTORY | _OTHERS
_CHILDREN = {
    Place.DOCUMENT: Place.ROOT,
    Place.ROOT: Place.RECORD | Place.PROPERTY,
    Place.RECORD: Place.FIELD,
    Place.FIELD: Place.TEXT,
    Place.PROPERTY: Place.INSIDE,
    Place.INSIDE: Place.INSIDE,
}


@dataclass
class Reach:
    """None means all. `entries` are the steps that come to records from outside them, or None for any other way in."""

    fields: set[str] | None = field(default_factory=set)
    properties: set[str] | None = field(default_factory=set)
    entries: list[Step | None] = field(default_factory=list)
    result: Place = Place.NOWHERE

    @classmethod
    def of(cls, expression: Expression) -> "Reach":
        reach = cls()
        reach.result = reach._places(expression, Place.ROOT)
        # Records in the result are sent from the store, and not from the document.
        reach._read(reach.result & ~Place.RECORD)
        return reach

    def _places(self, expression: Expression, context: Place) -> Place:
        places = Place.NOWHERE
        match expression:
            case Path(steps, absolute, start):
                places = self._places(start, context) if start else Place.DOCUMENT if absolute else context
                for step in steps:
                    places = self._filtered(self._after(step, places), step.predicates)
            case Filter(nodes, predicates):
                places = self._filtered(self._places(nodes, context), predicates)
            case Call(operation, operands) | Operation(operation, operands):
                for operand in operands:
                    places |= self._places(operand, context)
                if operation not in STRUCTURAL:
                    self._read(places)
                if operation != "|":
                    return Place.NOWHERE
        return places

    def _filtered(self, places: Place, predicates: tuple[Expression, ...]) -> Place:
        for predicate in predicates:
            self._places(predicate, places)
        return places

    def _read(self, places: Place) -> None:
        """A node's text is that of everything in it."""
        if places & _TOP:
            self.properties = None
            self.entries.append(None)
        if places & (_TOP | Place.RECORD):
            self.fields = None

    def _after(self, step: Step, start: Place) -> Place:
        if step.axis == "namespace":
            self._read(_TOP)
            return _EVERYWHERE
        if step.axis == "attribute":
            return Place.INSIDE if start & _OTHERS else Place.NOWHERE
        found = _along(step.axis, start) & _passing(step)
        if step.axis in ("self", "parent", "ancestor", "ancestor-or-self"):
            return found
        if found & (Place.FIELD | Place.TEXT):
            if step.field and self.fields is not None:
                self.fields.add(step.field)
            elif step.axis != "child" or found & Place.FIELD:
                self.fields = None
        crossing = _crossing(step.axis, start) & found
        if crossing & _HISTORY:
            self.entries.append(step if found & _HISTORY == Place.RECORD else None)
        if crossing & _OTHERS:
            if step.name and not crossing & Place.INSIDE and self.properties is not None:
                self.properties.add(step.name.clark)
            else:
                self.properties = None
        return found


def _crossing(axis: str, start: Place) -> Place:
    """Where the axis can lead in a record or property other than the one that it starts in."""
    if axis in ("following", "preceding"):
        return _EVERYWHERE
    is_sideways = axis.endswith("sibling")
    return _along(axis, start & ((Place.RECORD | Place.PROPERTY) if is_sideways else _TOP))


def _along(axis: str, start: Place) -> Place:
    if axis.endswith("-or-self"):
        return start | _along(axis.removesuffix("-or-self"), start)
    if axis.endswith("sibling"):
        return _along("child", _along("parent", start & ~Place.ROOT))
    if axis in ("following", "preceding"):
        return _HISTORY | _OTHERS if start else start
    if axis == "self":
        return start
    found = Place.NOWHERE
    for parent, children in _CHILDREN.items():
        if axis in DOWNWARD and parent & start:
            found |= children
        elif axis not in DOWNWARD and children & start:
            found |= parent
    repeats = axis in ("descendant", ANYWHERE, "ancestor") and found & ~start
    return _along(axis, start | found) if repeats else found


def _passing(step: Step) -> Place:
    """Where the step's node test can be met."""
    if step.test == ANY_NODE:
        return _EVERYWHERE
    if not isinstance(step.test, Name):
        return Place.TEXT | Place.INSIDE if step.test == TEXT_NODE else Place.NOWHERE
    if step.test in (ANY_ELEMENT, Name(GUACS, None)):
        return _EVERYWHERE & ~Place.DOCUMENT & ~Place.TEXT
    if step.test.namespace == GUACS and step.test.local in FIELD:
        return Place.FIELD | Place.INSIDE
    return {HISTORY: Place.RECORD, ROOT: Place.ROOT}.get(step.test, _OTHERS)
