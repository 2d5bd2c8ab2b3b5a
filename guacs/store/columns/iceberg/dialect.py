"""The sums' statements, which are written as DuckDB takes them, in Trino's SQL."""

import json
import math
from typing import Any, ClassVar

from sqlalchemy import Double, Function, Label, Select, True_, column, func
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import IdentifierPreparer
from trino.sqlalchemy.compiler import TrinoSQLCompiler, TrinoTypeCompiler

_LONGEST_SEQUENCE = 10_000  # that Trino makes
_SHORT_LIST = 100
_SERIES = (
    f"IF({{0}} <= {{1}}, flatten(transform(sequence({{0}}, {{1}}, {_LONGEST_SEQUENCE}), "
    f"_from -> sequence(_from, least(_from + {_LONGEST_SEQUENCE - 1}, {{1}})))))"
)
# Exact, unlike approx_percentile, from each value's count. A value weighs what its ranks share of the one wanted.
_PERCENTILES = """transform(
    ARRAY[ROW(array_sort(map_entries(histogram({0}))), count({0}))],
    _all -> transform(transform(ARRAY{1}, _share -> CAST(_share AS DOUBLE) * (_all[2] - 1)), _rank -> reduce(
        _all[1],
        ROW(BIGINT '0', DOUBLE '0'),
        (_sum, _next) -> ROW(
            _sum[1] + _next[2],
            _sum[2] + _next[1] * (least(1, greatest(0, _sum[1] + _next[2] - _rank))
                                  - least(1, greatest(0, _sum[1] - _rank)))),
        _sum -> _sum[2])))[1]"""
_FUNCTIONS = {
    "generate_series": _SERIES,
    "range": _SERIES.format("0", "({0} - 1)"),
    "len": "cardinality({0})",
    "list_extract": "element_at({0}, {1})",
    "list_value": "ARRAY[{0}]",
    "string_split": "split({0}, {1})",
    "quantile_cont": _PERCENTILES,
    "trunc": "truncate({0})",
    # Trino's own give NULL if either is.
    "least": "coalesce(least({0}, {1}), {0}, {1})",
    "greatest": "coalesce(greatest({0}, {1}), {0}, {1})",
}
# In Trino NaN equals nothing, not even itself.
_NULL_IF = "transform(ARRAY[{0}], _it -> IF(_it IS DISTINCT FROM {1}, _it))[1]"


def text_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _list(as_json: str, kind: str) -> str:
    """Periods go in as evenly spaced stretches. Spelt out, the hours of some years would choke the coordinator."""
    values = json.loads(as_json)
    if kind != "BIGINT" or len(values) <= _SHORT_LIST or None in values:
        return f"CAST(json_parse({text_literal(as_json)}) AS ARRAY({kind}))"
    stretches, first = [], 0
    while first < len(values):
        last, most = first, min(first + _LONGEST_SEQUENCE, len(values)) - 1
        step = values[first + 1] - values[first] if first < most else 0
        while last < most and values[last + 1] - values[last] == step:
            last += 1
        stretches.append((values[first], step, last - first))
        first = last + 1
    listed = f"CAST(json_parse('{json.dumps(stretches)}') AS ARRAY(ARRAY(BIGINT)))"
    return f"flatten(transform({listed}, _it -> transform(sequence(0, _it[3]), _at -> _it[1] + _it[2] * _at)))"


def _is_call(element: Any, name: str) -> bool:
    return isinstance(element, Function) and element.name == name


class _Compiler(TrinoSQLCompiler):
    def visit_bindparam(self, bindparam: Any, *arguments: Any, **options: Any) -> Any:
        """Trino's client would put the values into the text as well."""
        options["literal_binds"] = True
        return super().visit_bindparam(bindparam, *arguments, **options)  # type: ignore[no-untyped-call]

    def render_literal_value(self, value: Any, type_: Any) -> str:
        if isinstance(value, float):
            return f"DOUBLE '{repr(value).replace('inf', 'Infinity')}'" if not math.isnan(value) else "nan()"
        return text_literal(value) if isinstance(value, str) else super().render_literal_value(value, type_)

    def translate_select_structure(self, select: Select[Any], **_: Any) -> Select[Any]:
        """Lists are unnested among the tables, not among the columns."""
        labelled = (each for each in select.selected_columns if isinstance(each, Label))
        lists: dict[str, Any] = {each.name: each.element for each in labelled if _is_call(each.element, "unnest")}
        if not lists:
            return select
        unnested = func.unnest(*(argument for each in lists.values() for argument in each.clauses))
        table = unnested.table_valued(*(column(name, each.type) for name, each in lists.items())).render_derived()
        columns = [table.c[name].label(name) if name in lists else it for name, it in select.selected_columns.items()]
        froms = select.get_final_froms()
        return select.with_only_columns(*columns).select_from(*froms, table)

    def visit_function(self, function: Any, add_to_result_map: Any = None, **options: Any) -> str:  # type: ignore[override]
        name, values = function.name, list(function.clauses)
        if name == "sum" and not isinstance(values[0].type, Double):
            template = "sum(CAST({0} AS DECIMAL(38, 0)))"  # a sum of BIGINTs stays one, and can overflow
        elif name == "nullif" and isinstance(function.type, Double):
            template = _NULL_IF
        elif name == "from_json":
            return _list(values[0].value, kind=values[1].name.strip("'[\"]"))
        elif name in _FUNCTIONS:
            template = _FUNCTIONS[name]
        else:
            return super().visit_function(function, add_to_result_map, **options)
        return template.format(*(self.process(each, **options) for each in values))

    def visit_floordiv_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return f"({self.process(binary.left, **options)} / {self.process(binary.right, **options)})"

    def visit_is_not_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        test = "IS DISTINCT FROM true" if isinstance(binary.right, True_) else "IS NOT NULL"
        return f"{self.process(binary.left, **options)} {test}"

    def visit_custom_op_binary(self, element: Any, operator: Any, **options: Any) -> Any:
        if operator.opstring == "~":
            return self.process(func.regexp_like(element.left, element.right), **options)
        return super().visit_custom_op_binary(element, operator, **options)  # type: ignore[no-untyped-call]


class _Preparer(IdentifierPreparer):
    def _requires_quotes(self, value: str) -> bool:
        return True


class Dialect(DefaultDialect):
    """`tables` is the WITH clause that says what the statements' tables are. Trino's errors pass as they are."""

    name = driver = "trino"
    default_paramstyle = "named"
    statement_compiler, type_compiler_cls, preparer = _Compiler, TrinoTypeCompiler, _Preparer
    supports_native_boolean = supports_native_decimal = True
    supports_statement_cache = False
    loaded_dbapi: ClassVar[Any] = type("NoErrors", (), {"Error": type("Error", (Exception,), {})})

    def __init__(self, tables: str) -> None:
        super().__init__()
        self._tables = tables

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        cursor.execute(f"{self._tables}\n{statement}")

    def do_rollback(self, dbapi_connection: Any) -> None:
        """A snapshot needs no transaction."""
