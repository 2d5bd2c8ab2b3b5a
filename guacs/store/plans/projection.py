"""A view as SQL. Every filter, key and sum is built from here, so none can touch the record beneath the view."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, and_, case, false, func, literal, null, or_, select, true

from guacs.protocol.record import FIELD
from guacs.protocol.view import Comparison, Grant, RowTest, View
from guacs.store.dialects import among

# Around its field's name, it marks a value that must leave as a pseudonym.
# XML cannot carry it, so no stored text or filter has it.
MASK = "\x01"


class Projection:
    """A table, whose columns are named as the record's, seen through a view."""

    def __init__(self, connection: Connection, table: Table, view: View) -> None:
        self.connection = connection
        self.table = table
        self.view = view
        self._behind_pseudonym: dict[str, dict[str, str]] = {}

    @property
    def rows(self) -> ColumnElement[bool]:
        """Whether the row is in the view."""
        return self._any_of(self.view.grants)

    def value(self, name: str) -> ColumnElement[Any]:
        """A field in the database's units, NULL where hidden. Only `equals` and `reveal` understand pseudonyms."""
        column = self.table.c[FIELD[name].attribute]
        if name not in self.view.fields:
            return null().cast(column.type)
        clear = [grant for grant in self.view.grants if name in grant.fields - grant.pseudonyms]
        if self._cover_every_row(clear):
            return column
        masked = [grant for grant in self.view.grants if name in grant.pseudonyms]
        branches: list[tuple[ColumnElement[bool], ColumnElement[Any]]] = (
            [(self._any_of(clear), column)] if clear else []
        )
        if masked:
            branches.append((self._any_of(masked), literal(f"{MASK}{name}{MASK}").concat(column)))
        return case(*branches)

    def where_shown(self, names: Iterable[str], value: ColumnElement[Any]) -> ColumnElement[Any]:
        """The value on the rows that show all of these fields, and NULL on the others."""
        showing = ([grant for grant in self.view.grants if name in grant.fields] for name in names)
        conditions = [self._any_of(grants) for grants in showing if not self._cover_every_row(grants)]
        return case((and_(*conditions), value)) if conditions else value

    def equals(self, name: str, *texts: str) -> ColumnElement[bool]:
        """Whether a text field shows as one of these. It is NULL where the field is absent or hidden."""
        value, behind = self.value(name), list[str]()
        if name in self.view.pseudonyms:
            if name not in self._behind_pseudonym:
                column = self.table.c[FIELD[name].attribute]
                known = self.connection.scalars(select(column).distinct().where(column.is_not(None)))
                masked = (f"{MASK}{name}{MASK}{each}" for each in known)
                self._behind_pseudonym[name] = {str(self.reveal(each)): each for each in masked}
            behind = [each for text in texts if (each := self._behind_pseudonym[name].get(text))]
        return value.in_([*texts, *behind]) if texts[1:] or behind else value == texts[0]

    def reveal(self, text: str | None) -> str | None:
        """What the caller sees for a result of `value`."""
        return self.view.pseudonym(*text[1:].split(MASK, 1)) if text and text[0] == MASK else text

    def _cover_every_row(self, grants: list[Grant]) -> bool:
        """Of the rows in the view, that is."""
        return len(grants) == len(self.view.grants) or any(not grant.rows for grant in grants)

    def _any_of(self, grants: Iterable[Grant]) -> ColumnElement[bool]:
        each = (and_(true(), *(self._meets(rule) for rule in grant.rows)) for grant in grants)
        return or_(false(), *each)

    def _meets(self, rule: Sequence[RowTest]) -> ColumnElement[bool]:
        """A lead may have more projects than SQL allows terms in an OR."""
        exact = [test for test in rule if test.comparison is Comparison.EQUALS]
        if len(exact) < 2 or len({test.field for test in exact}) > 1:
            return or_(false(), *map(self._passes, rule))
        column = self.table.c[FIELD[exact[0].field].attribute]
        others = (self._passes(test) for test in rule if test.comparison is not Comparison.EQUALS)
        return or_(among(self.connection, column, [test.value for test in exact]), *others)

    def _passes(self, test: RowTest) -> ColumnElement[bool]:
        column, length = self.table.c[FIELD[test.field].attribute], len(test.value)
        match test.comparison:
            case Comparison.EQUALS:
                return column == test.value
            case Comparison.STARTS_WITH:
                return func.substr(column, 1, length) == test.value
            case Comparison.ENDS_WITH:
                return func.substr(column, func.length(column) - (length - 1)) == test.value
