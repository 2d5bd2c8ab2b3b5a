"""The history as a view shows it, in the types that Parquet's readers expect."""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Integer,
    Numeric,
    Select,
    case,
    cast,
    func,
    literal_column,
    select,
)

from guacs.protocol.record import FIELDS, Field
from guacs.protocol.values import COUNT
from guacs.protocol.view import PSEUDONYM_DIGITS, PSEUDONYM_PREFIX
from guacs.store.history.runs import DOCUMENT_ORDER
from guacs.store.plans.projection import MASK, Projection
from guacs.store.plans.scope import Scope
from guacs.store.rows import MILLISECONDS
from guacs.store.tables import history

_HMAC_BLOCK, _INNER_PAD, _OUTER_PAD = 64, 0x36, 0x5C  # RFC 2104


def shown_runs(copy: Connection, scope: Scope, newest_first: bool, limit: int | None) -> Select[Any]:
    shown = Projection(copy, history, scope.view)
    columns = [_typed(shown, field).label(field.name) for field in FIELDS if field.name in scope.view.fields]
    order = [column.desc() if newest_first else column for column in DOCUMENT_ORDER]
    return select(*columns).select_from(history).where(*scope.conditions(shown)).order_by(*order).limit(limit)


def _typed(shown: Projection, field: Field) -> ColumnElement[Any]:
    value = shown.value(field.name)
    match field.kind.name:
        case "time":
            return func.make_timestamptz(value * literal_column("1000000"))
        case "duration":
            return cast(value, Double).op("/")(MILLISECONDS)
        case "money":
            return cast(cast(value, Numeric(19, 0)).op("*")(literal_column("0.000001")), Numeric(19, 6))
        case "text" if field.name in shown.view.pseudonyms:
            return case((func.starts_with(value, MASK), _pseudonym(shown, field)), else_=value)
    return cast(value, Integer) if field.kind is COUNT else value


def _pseudonym(shown: Projection, field: Field) -> ColumnElement[str]:
    """View.pseudonym in SQL, since a table of pseudonyms could be as long as the history."""
    key = shown.view.pseudonym_key.ljust(_HMAC_BLOCK, b"\0")
    inner, outer = (bytes(byte ^ pad for byte in key) for pad in (_INNER_PAD, _OUTER_PAD))
    message = func.unhex((inner + f"{field.name}\0".encode()).hex()).op("||")(func.encode(history.c[field.attribute]))
    digest = func.sha256(func.unhex(func.concat(outer.hex(), func.sha256(message))))
    return func.concat(PSEUDONYM_PREFIX, func.left(digest, PSEUDONYM_DIGITS))
