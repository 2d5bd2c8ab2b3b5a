"""Print what an XPath found: records, single fields, other elements, or a scalar."""

import json
import math
import pickle
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from tempfile import SpooledTemporaryFile

from lxml import etree

from guacs.protocol.client import QueryResult
from guacs.protocol.errors import GuacsError, printable
from guacs.protocol.record import FIELD, Record
from guacs.protocol.wire.markup import local_name
from guacs.protocol.wire.namespaces import G
from guacs.tabular.cells import cell_text, guarded
from guacs.tabular.output import write_records, write_rows

_HELD_IN_MEMORY = 4 << 20


def print_results(results: Iterator[QueryResult], to: str) -> None:
    first = next(results, None)
    if first is None:
        write_records([], to)
    elif isinstance(first, float | str | bool):
        for scalar in chain([first], results):
            print(_scalar_text(scalar, to))
    else:
        _print_nodes(chain([first], results), to)


def _scalar_text(value: object, to: str) -> str:
    if isinstance(value, float):
        # As XPath spells numbers: never with an exponent
        return cell_text(Decimal(repr(value + 0))) if math.isfinite(value) else str(Decimal(value))
    if not isinstance(value, str):
        return cell_text(value)
    return (
        json.dumps(value, ensure_ascii=False) if to == "json" else printable(guarded(value) if to == "csv" else value)
    )


def _print_nodes(nodes: Iterable[QueryResult], to: str) -> None:
    """The columns are known only after the last node, so a long result waits on disk."""
    columns: dict[str, None] = {}
    count, all_records = 0, True
    with SpooledTemporaryFile(_HELD_IN_MEMORY) as spool:
        for node in nodes:
            values = _values(node)
            columns.update(dict.fromkeys(values))
            pickle.dump(values, spool)
            count, all_records = count + 1, all_records and isinstance(node, Record)
        spool.seek(0)
        rows = (pickle.load(spool) for _ in range(count))
        if all_records or (to == "ur" and columns.keys() <= FIELD.keys()):
            write_records((Record._make(map(row.get, FIELD)) for row in rows), to)
        elif to == "ur":
            raise GuacsError("a Usage Record holds only a job's fields; choose --to table, csv or json for this query")
        else:
            write_rows(list(columns), ([row.get(name) for name in columns] for row in rows), to)


def _values(node: QueryResult) -> dict[str, object]:
    if isinstance(node, Record):
        return {name: value for name, value in zip(FIELD, node, strict=True) if value is not None}
    if isinstance(node, float | str | bool):
        return {"Value": node}
    name = local_name(node)
    if not len(node) and not node.attrib:
        is_typed = name in FIELD and node.tag == G + name and not FIELD[name].kind.is_text
        return {name: FIELD[name].parse(node.text) if is_typed else node.text}
    parts = {local_name(child): child.text for child in node if not len(child) and not child.attrib}
    if len(parts) == len(node) and not node.attrib:
        return dict(parts)
    etree.cleanup_namespaces(node)
    return {name: etree.tostring(node, encoding="unicode", with_tail=False)}
