"""A view as SQL. Every filter, key and sum is built from here, so none can touch the record beneath the view."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from sqlalchemy import ColumnElement, Connection, Table, and_, case, false, func, literal, null, or_, select, true

from guacs.protocol.record import FIELD, Record
from guacs.protocol.view import Comparison, Grant, RowTest, View
from guacs.store.dialects import contains
from guacs.store.rows import to_seconds

# Marks a value that must leave as a pseudonym. XML cannot carry it, so no stored text or filter has it.
_MASK = "\x01"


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
            branches.append((self._any_of(masked), literal(_MASK).concat(column)))
        return case(*branches)

    def where_shown(self, names: Iterable[str], value: ColumnElement[Any]) -> ColumnElement[Any]:
        """The value on the rows that show all of these fields, and NULL on the others."""
        showing = ([grant for grant in self.view.grants if name in grant.fields] for name in names)
        conditions = [self._any_of(grants) for grants in showing if not self._cover_every_row(grants)]
        return case((and_(*conditions), value)) if conditions else value

    def equals(self, name: str, text: str) -> ColumnElement[bool]:
        """Whether a text field shows as this text. It is NULL where the field is absent or hidden."""
        if name not in self.view.pseudonyms:
            return self.value(name) == text
        if name not in self._behind_pseudonym:
            column = self.table.c[FIELD[name].attribute]
            known = self.connection.scalars(select(column).distinct().where(column.is_not(None)))
            self._behind_pseudonym[name] = {self.view.pseudonym(name, each): _MASK + each for each in known}
        return self.value(name).in_([text, self._behind_pseudonym[name].get(text, text)])

    def reveal(self, name: str, text: str | None) -> str | None:
        """What the caller sees for a result of `value`."""
        return self.view.pseudonym(name, text[1:]) if text and text[0] == _MASK else text

    def _cover_every_row(self, grants: list[Grant]) -> bool:
        """Of the rows in the view, that is."""
        return len(grants) == len(self.view.grants) or any(not grant.rows for grant in grants)

    def _any_of(self, grants: Iterable[Grant]) -> ColumnElement[bool]:
        each = (and_(true(), *(or_(false(), *map(self._passes, rule)) for rule in grant.rows)) for grant in grants)
        return or_(false(), *each)

    def _passes(self, test: RowTest) -> ColumnElement[bool]:
        column, length = self.table.c[FIELD[test.field].attribute], len(test.value)
        match test.comparison:
            case Comparison.EQUALS:
                return column == test.value
            case Comparison.STARTS_WITH:
                return func.substr(column, 1, length) == test.value
            case Comparison.ENDS_WITH:
                return func.substr(column, func.length(column) - (length - 1)) == test.value


class Predicate(Protocol):
    def sql(self, history: Projection) -> ColumnElement[bool]: ...


@dataclass(frozen=True)
class Scope:
    """The records of a view that pass some filters. The history cannot be read without one."""

    view: View
    equalities: dict[str, str] = field(default_factory=dict)
    host: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    predicates: tuple[Predicate, ...] = ()

    def __post_init__(self) -> None:
        for name in (*self.equalities, *(["ExecHost"] if self.host else [])):
            self.view.require(name)

    def conditions(self, history: Projection) -> list[ColumnElement[bool]]:
        conditions = self.field_conditions(history)
        if self.host:
            padded = literal(" ").concat(history.value("ExecHost")).concat(" ")
            is_listed = contains(history.connection, padded, f" {self.host} ")
            if "ExecHost" in self.view.pseudonyms:
                is_clear = func.substr(history.value("ExecHost"), 1, 1) != _MASK
                is_listed = or_(and_(is_clear, is_listed), history.equals("ExecHost", self.host))
            conditions.append(is_listed)
        if self.since:
            conditions.append(history.value("EndTime") >= to_seconds(self.since))
        if self.until:
            conditions.append(history.value("EndTime") < to_seconds(self.until))
        return conditions + [predicate.sql(history) for predicate in self.predicates]

    def holds_start(self, start: Record) -> bool:
        """Whether an open run passes the filters, going by its StartTime."""
        time = start.start_time
        return (
            all(getattr(start, FIELD[name].attribute) == text for name, text in self.equalities.items())
            and self.host in (None, *(start.exec_host or "").split())
            and time is not None
            and not (self.since and time < self.since)
            and not (self.until and time >= self.until)
        )

    def field_conditions(self, table: Projection) -> list[ColumnElement[bool]]:
        """The conditions that a roll-up can check too."""
        return [table.rows, *(table.equals(name, text) for name, text in self.equalities.items())]
