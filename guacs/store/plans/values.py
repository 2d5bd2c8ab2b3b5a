"""The strings and numbers of a query's plan, and their SQL.

Numbers are doubles, as in XPath, and NULL stands for NaN.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property, reduce
from typing import Any, ClassVar, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Double, Grouping, Text, and_, case, cast, func, literal, not_

from guacs.protocol.record import FIELD
from guacs.protocol.values import CODE
from guacs.store.dialects import is_duckdb, is_sqlite, is_trino
from guacs.store.plans.projection import Projection
from guacs.store.rows import MILLIONTHS, MILLISECONDS

MAX_NUMERAL = 64
_SPACE = " \t\r\n"
_PRECISION = 2.0**-53
_PER_UNIT = {"duration": MILLISECONDS, "money": MILLIONTHS}
_MAX_VALUE = {"dateTime": 1e12, "duration": 1e12, "decimal": 1e12, "int": 2.0**31, "long": 2.0**63}


@dataclass(frozen=True)
class Plan(ABC):
    """`size` and `depth` are roughly those of its SQL, which the databases limit."""

    _repeats: ClassVar[int] = 1
    _nests: ClassVar[int] = 1

    @abstractmethod
    def sql(self, history: Projection) -> ColumnElement[Any]: ...

    @cached_property
    def _parts(self) -> list["Plan"]:
        values = (getattr(self, each.name) for each in fields(self))
        members = (member for value in values for member in (value if isinstance(value, tuple) else (value,)))
        return [member for member in members if isinstance(member, Plan)]

    @cached_property
    def names(self) -> frozenset[str]:
        """Of the fields that it reads."""
        own = (getattr(self, each.name) for each in fields(self) if each.name in ("name", "other"))
        return frozenset(own).union(*(part.names for part in self._parts))

    @cached_property
    def size(self) -> int:
        return self._repeats * sum(part.size for part in self._parts) or 1

    @cached_property
    def depth(self) -> int:
        return self._nests + max((part.depth for part in self._parts), default=0)


class String(Plan):
    pass


@dataclass(frozen=True)
class Words(String):
    text: str

    def sql(self, history: Projection) -> ColumnElement[Any]:
        return literal(self.text, Text)


@dataclass(frozen=True)
class FieldText(String):
    """A text, integer or time field as XML spells it, and empty where it is absent."""

    name: str

    def sql(self, history: Projection) -> ColumnElement[Any]:
        value = history.value(self.name)
        if FIELD[self.name].kind.name != "time":
            text: ColumnElement[Any] = value if FIELD[self.name].kind.is_text else cast(value, Text)
        elif is_sqlite(history.connection):
            text = func.strftime("%Y-%m-%dT%H:%M:%SZ", value, "unixepoch")
        elif is_duckdb(history.connection):
            text = func.strftime(func.make_timestamp(value * 1_000_000), "%Y-%m-%dT%H:%M:%SZ")
        elif is_trino(history.connection):
            text = func.format_datetime(func.from_unixtime(value, "UTC"), "yyyy-MM-dd'T'HH:mm:ss'Z'")
        else:
            text = func.to_char(func.timezone("UTC", func.to_timestamp(value)), 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
        return func.coalesce(text, "", type_=Text)


@dataclass(frozen=True)
class Joined(String):
    parts: tuple[String, ...]
    _nests = 3

    def sql(self, history: Projection) -> ColumnElement[Any]:
        return reduce(ColumnElement.concat, (part.sql(history) for part in self.parts))


class Extent(NamedTuple):
    """What is known of a number before any row is read. A finite value is a multiple of `finest`."""

    largest: float
    finest: float = 1.0
    signed: bool = False
    minus_zero: bool = False
    infinite: bool = False


class Numeric(Plan):
    @property
    @abstractmethod
    def extent(self) -> Extent: ...


@dataclass(frozen=True)
class Constant(Numeric):
    value: float

    @property
    def extent(self) -> Extent:
        signed = math.copysign(1, self.value) < 0
        if not math.isfinite(self.value):
            return Extent(1.0, signed=signed, infinite=True)
        finest = 1.0 if self.value.is_integer() else abs(self.value) * _PRECISION
        return Extent(abs(self.value) or 1.0, finest, signed, minus_zero=signed and not self.value)

    def sql(self, history: Projection) -> ColumnElement[Any]:
        return cast(literal(None if math.isnan(self.value) else self.value, Double), Double)


@dataclass(frozen=True)
class Quantity(Numeric):
    """A field that is not text. Times and durations are seconds."""

    name: str

    @property
    def per_unit(self) -> int:
        return _PER_UNIT.get(FIELD[self.name].kind.name, 1)

    @property
    def extent(self) -> Extent:
        kind = FIELD[self.name].kind
        finest = 1.0 if self.per_unit == 1 else _PRECISION / self.per_unit
        if kind is CODE:
            return Extent(2.0**32, signed=True)
        return Extent(_MAX_VALUE[kind.xml_type], finest, signed=kind.name in ("time", "money"))

    def sql(self, history: Projection) -> ColumnElement[Any]:
        value = cast(history.value(self.name), Double)
        return value if self.per_unit == 1 else _apply(value, "/", literal(float(self.per_unit)))


@dataclass(frozen=True)
class Numeral(Numeric):
    """The number that a string spells."""

    string: String
    _repeats = 6
    _nests = 12

    @property
    def extent(self) -> Extent:
        return Extent(10.0**MAX_NUMERAL, 10.0**-MAX_NUMERAL * _PRECISION, signed=True, minus_zero=True)

    def sql(self, history: Projection) -> ColumnElement[Any]:
        if is_sqlite(history.connection):
            text = func.trim(self.string.sql(history), _SPACE)
            flaws = (text.bool_op("GLOB")(pattern) for pattern in ("*[^0-9.-]*", "?*-*", "*.*.*"))
            is_numeral = and_(*map(not_, flaws), text.bool_op("GLOB")("*[0-9]*"))
        else:
            text = func.rtrim(func.ltrim(self.string.sql(history), _SPACE), _SPACE)
            is_numeral = text.bool_op("~")(r"^-?([0-9]+(\.[0-9]*)?|\.[0-9]+)$")
        return case((and_(func.length(text) <= MAX_NUMERAL, is_numeral), cast(text, Double)))


@dataclass(frozen=True)
class Length(Numeric):
    string: String
    _nests = 5

    @property
    def extent(self) -> Extent:
        return Extent(2.0**31)

    def sql(self, history: Projection) -> ColumnElement[Any]:
        return cast(func.length(self.string.sql(history)), Double)


@dataclass(frozen=True)
class Arithmetic(Numeric):
    """`+`, `-` or `*`."""

    left: Numeric
    operator: str
    right: Numeric

    @cached_property
    def extent(self) -> Extent:
        left, right = self.left.extent, self.right.extent
        signed, infinite = left.signed or right.signed, left.infinite or right.infinite
        if self.operator == "*":
            return Extent(left.largest * right.largest, left.finest * right.finest, signed, signed, infinite)
        finest = min(left.finest, right.finest)
        return Extent(left.largest + right.largest, finest, signed or self.operator == "-", left.minus_zero, infinite)

    @cached_property
    def depth(self) -> int:
        # What opens before the left operand is one bracket, so long sums stay shallow.
        return max(self.left.depth + 1, self.right.depth + 3)

    def sql(self, history: Projection) -> ColumnElement[Any]:
        result = _apply(self.left.sql(history), self.operator, self.right.sql(history))
        return _without_nan(history, result) if self.extent.infinite else result


@dataclass(frozen=True)
class Quotient(Numeric):
    """The divisor must not be a negative zero, which SQL cannot tell from zero."""

    left: Numeric
    right: Numeric
    _repeats = 2
    _nests = 8

    @cached_property
    def extent(self) -> Extent:
        left, right = self.left.extent, self.right.extent
        signed, infinite = left.signed or right.signed, left.infinite or not _is_ordinary(self.right)
        largest = left.largest / (right.largest if _is_ordinary(self.right) else right.finest)
        return Extent(largest, left.finest / right.largest * _PRECISION, signed, signed, infinite)

    def sql(self, history: Projection) -> ColumnElement[Any]:
        left, right = self.left.sql(history), self.right.sql(history)
        if _is_ordinary(self.right):
            return _apply(left, "/", right)
        by_zero = _apply(left, "*", Constant(math.inf).sql(history))
        return _without_nan(history, case((right == 0, by_zero), else_=_apply(left, "/", right)))


@dataclass(frozen=True)
class Remainder(Numeric):
    """Both must fit in 64 bits and the divisor be whole, since the databases share only `%` of integers."""

    left: Numeric
    right: Numeric
    _repeats = 3
    _nests = 12

    @cached_property
    def extent(self) -> Extent:
        left = self.left.extent
        return Extent(self.right.extent.largest, left.finest, left.signed, left.signed)

    def sql(self, history: Projection) -> ColumnElement[Any]:
        left = self.left.sql(history)
        whole = cast(left if is_sqlite(history.connection) else func.trunc(left), BigInteger)
        remainder = cast(whole % func.nullif(cast(self.right.sql(history), BigInteger), 0, type_=BigInteger), Double)
        return _apply(remainder, "+", _apply(left, "-", cast(whole, Double)))


def _is_ordinary(number: Numeric) -> bool:
    return isinstance(number, Constant) and math.isfinite(number.value) and number.value != 0


def _apply(left: ColumnElement[Any], operator: str, right: ColumnElement[Any]) -> ColumnElement[Any]:
    # In brackets always: SQLAlchemy would regroup sums, and doubles round differently then.
    return Grouping(left.op(operator, return_type=Double)(right))


def _without_nan(history: Projection, number: ColumnElement[Any]) -> ColumnElement[Any]:
    """SQLite gives NULL for NaN by itself. PostgreSQL's NaN equals itself and exceeds all else."""
    return number if is_sqlite(history.connection) else func.nullif(number, cast(literal("NaN"), Double), type_=Double)
