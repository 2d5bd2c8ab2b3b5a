"""What policy lets one caller see of one property."""

import hashlib
import hmac
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from guacs.protocol.errors import AccessDenied
from guacs.protocol.record import FIELD, FIELDS, Record

PSEUDONYM_PREFIX, PSEUDONYM_DIGITS = "anon-", 16


class Action(StrEnum):
    READ = "read"
    SUBSCRIBE = "subscribe"
    WRITE = "write"


class Comparison(StrEnum):
    EQUALS = "equals"
    STARTS_WITH = "starts-with"
    ENDS_WITH = "ends-with"


_COMPARE: dict[Comparison, Callable[[str, str], bool]] = {
    Comparison.EQUALS: str.__eq__,
    Comparison.STARTS_WITH: str.startswith,
    Comparison.ENDS_WITH: str.endswith,
}


@dataclass(frozen=True)
class RowTest:
    """A text field against a value, letter case included. A record that lacks the field fails."""

    field: str
    comparison: Comparison
    value: str

    def passes(self, record: Record) -> bool:
        text = getattr(record, FIELD[self.field].attribute)
        return text is not None and _COMPARE[self.comparison](text, self.value)


@dataclass(frozen=True)
class Grant:
    """Some fields of some rows. `pseudonyms` are those of `fields` that show only as pseudonyms.

    `rows` holds rules that must all be met, each by any one of its tests. With no rule, every row is covered.
    """

    fields: frozenset[str]
    pseudonyms: frozenset[str] = frozenset()
    rows: tuple[tuple[RowTest, ...], ...] = ()

    def covers(self, record: Record) -> bool:
        return all(any(test.passes(record) for test in rule) for rule in self.rows)


@dataclass(frozen=True)
class View:
    """A value is visible only if one grant covers both its row and its field. With no grant, nothing is."""

    grants: tuple[Grant, ...] = ()
    pseudonym_key: bytes = field(default=b"", repr=False)

    def __bool__(self) -> bool:
        return bool(self.grants)

    @cached_property
    def fields(self) -> frozenset[str]:
        """The fields that show on at least some rows."""
        return frozenset[str]().union(*(grant.fields for grant in self.grants))

    @cached_property
    def pseudonyms(self) -> frozenset[str]:
        """The fields that may show as a pseudonym."""
        masked = frozenset[str]().union(*(grant.pseudonyms for grant in self.grants))
        return masked - self._clear_everywhere

    @cached_property
    def has_row_rules(self) -> bool:
        return any(grant.rows for grant in self.grants)

    @cached_property
    def _clear_everywhere(self) -> frozenset[str]:
        return frozenset[str]().union(*(grant.fields - grant.pseudonyms for grant in self.grants if not grant.rows))

    def require(self, name: str) -> None:
        """Refuse a request that names a field wholly withheld."""
        if name not in self.fields:
            raise AccessDenied(f"the field {name} is withheld from you; g:Disclosure lists those that you may see")

    def pseudonym(self, name: str, value: str) -> str:
        digest = hmac.new(self.pseudonym_key, f"{name}\0{value}".encode(), hashlib.sha256).hexdigest()
        return PSEUDONYM_PREFIX + digest[:PSEUDONYM_DIGITS]

    def cut(self, record: Record) -> Record | None:
        """The record as this view shows it, or None where its row is hidden."""
        if len(self._clear_everywhere) == len(FIELDS):
            return record
        covering = tuple(index for index, grant in enumerate(self.grants) if not grant.rows or grant.covers(record))
        if not covering:
            return None
        clear, masked = self._masks.get(covering) or self._masks.setdefault(covering, self._mask(covering))
        values = [value if shown else None for value, shown in zip(record, clear, strict=True)]
        for name in masked:
            position = FIELD[name].position
            if record[position] is not None:
                values[position] = self.pseudonym(name, str(record[position]))
        return Record._make(values)

    @cached_property
    def _masks(self) -> dict[tuple[int, ...], tuple[list[bool], set[str]]]:
        return {}

    def _mask(self, covering: tuple[int, ...]) -> tuple[list[bool], set[str]]:
        grants = [self.grants[index] for index in covering]
        clear = {name for grant in grants for name in grant.fields - grant.pseudonyms}
        masked = {name for grant in grants for name in grant.pseudonyms} - clear
        return [name in clear for name in FIELD], masked


# For the site's own commands, which run beside the database
WHOLE_VIEW = View((Grant(frozenset(FIELD)),))
