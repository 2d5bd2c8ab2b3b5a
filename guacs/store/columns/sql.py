"""What the sums need of an engine beyond standard SQL."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ARRAY, BigInteger, ColumnElement, Double, Subquery, Text, func, literal, literal_column, select
from sqlalchemy.types import TypeEngine

_TYPES: dict[type, tuple[str, type[TypeEngine[Any]]]] = {
    int: ("BIGINT", BigInteger),
    float: ("DOUBLE", Double),
    str: ("VARCHAR", Text),
}


def rows_of(names: Sequence[str], rows: Sequence[Sequence[Any]], types: Sequence[type] = ()) -> Subquery:
    """A small table of our own, whose columns are whole numbers unless `types` say otherwise."""
    columns = []
    for place, (name, kind) in enumerate(zip(names, types or [int] * len(names), strict=True)):
        # A column to a parameter, because each parameter is slow to bind.
        values, (spelling, sql_type) = literal(json.dumps([row[place] for row in rows])), _TYPES[kind]
        parsed = func.from_json(values, literal_column(f"'[\"{spelling}\"]'"))
        columns.append(func.unnest(parsed, type_=sql_type).label(name))
    return select(*columns).subquery()


def percentiles(value: ColumnElement[Any], fractions: Sequence[float]) -> ColumnElement[Any]:
    """A list of them, from one pass."""
    return func.quantile_cont(value, literal_column(str(list(map(float, fractions)))), type_=ARRAY(Double))
