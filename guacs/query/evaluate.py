"""Answer an XPath over the property document: in SQL as far as it can be, and by lxml for the rest."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain

from sqlalchemy import Connection

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from guacs.protocol.view import View
from guacs.protocol.wire import markup
from guacs.query import fallback
from guacs.query.arithmetic import NotCompilable
from guacs.query.checks import check
from guacs.query.conditions import Compiler, require_fit
from guacs.query.document import CLOSING, OPENING, Document
from guacs.query.folding import Folder
from guacs.query.narrowing import narrowed
from guacs.query.parser import parse
from guacs.query.program import Program
from guacs.query.reach import Place, Reach
from guacs.query.scalars import value_xml
from guacs.query.selections import Selector, simplified, steps_from_root
from guacs.query.syntax import (
    ANY_ELEMENT,
    ANY_NODE,
    Call,
    Expression,
    Literal,
    Number,
    Path,
    Step,
    parts_of,
    predicates_of,
)
from guacs.store.columns.interface import Columns
from guacs.store.database import Database
from guacs.store.history.runs import records
from guacs.store.plans.scope import Predicate, Scope
from guacs.store.plans.totals import Totals

_EVERY_PROPERTY = ((Step("child", ANY_ELEMENT),), (Step("child", ANY_NODE),))
_SHORT_TEXT = 2000


def evaluate(
    xpath: str,
    namespaces: Mapping[str, str],
    database: Database,
    scope: Scope,
    others: Mapping[str, Callable[[], str]],
    columns: Columns | None = None,
) -> Iterator[Record | str]:
    """Whole records as Records, and anything else as XML that uses the prefix `g`.

    The document holds the scope's records and then `others`: by Clark name, a function that gives each other
    property's XML or raises AccessDenied. The context node is the root element.
    A count or a sum that stands alone comes from `columns`, if they are given.
    """
    expression = parse(xpath, namespaces)
    document = Document(scope.view, others)
    check(expression, scope.view, document)
    selector = Selector(scope, document)
    expression = _folded(simplified(expression), database, columns, selector)
    if isinstance(expression, Number):
        return iter([value_xml(expression.value if expression.exact is None else expression.exact)])
    if isinstance(expression, Path) and not expression.start and steps_from_root(expression) in _EVERY_PROPERTY:
        return chain(records(database, scope), _in_this_process(Program.of(expression), document.others_xml()))
    with suppress(NotCompilable):
        selected = selector.select(expression)
        return chain.from_iterable(map(selected.results, records(database, selected.scope)))
    reach = Reach.of(expression)
    program = Program.of(expression, may_select_document=bool(reach.result & Place.DOCUMENT))
    others_xml = document.others_xml(reach.properties)
    needed = narrowed(scope, reach.entries) if reach.entries and scope.view else None
    if needed is None and _is_cheap(expression):
        return _in_this_process(program, others_xml)
    return fallback.run(program, reach, database, needed, others_xml)


def named_fields(xpath: str, namespaces: Mapping[str, str]) -> set[str] | None:
    """The fields that the result is computed from, or None for all of the view."""
    reach = Reach.of(simplified(parse(xpath, namespaces)))
    return None if reach.result & Place.RECORD else reach.fields


def record_predicate(xpath: str, view: View) -> Predicate:
    """An XPath predicate on one record, with `g` bound, as a filter for a Scope."""
    expression = parse(xpath, {}, is_predicate=True)
    check(expression, view, Document(view, {}))
    try:
        condition = Compiler(view).predicate(expression)
        require_fit([condition])
    except NotCompilable as part:
        raise InvalidValue(
            f"Where cannot use {part}. It takes a record's fields, as in g:Queue='short' and g:Processors>4, with and, "
            "or, not, comparisons, arithmetic, contains, starts-with, concat, string-length and g:seconds"
        ) from None
    return condition


def _folded(expression: Expression, database: Database, columns: Columns | None, selector: Selector) -> Expression:
    def fold(connection: Connection) -> Expression:
        return Folder(selector, Totals(connection, database.read_seconds)).fold(expression)

    if columns and isinstance(expression, Call) and expression.name in ("count", "sum"):
        return columns.ask(fold)
    with database.read() as connection:
        return fold(connection)


def _is_cheap(expression: Expression) -> bool:
    """Whether it is at most one walk down the small properties, and a little work on short texts."""
    parts = list(parts_of(expression))
    paths = [part for part in parts if isinstance(part, Path)]
    steps = [step for path in paths for step in path.steps]
    return (
        len(paths) <= 1
        and len(steps) <= 10
        and not any(map(predicates_of, parts))
        and all(step.axis in ("child", "attribute") for step in steps[1:])
        and sum(len(part.text) for part in parts if isinstance(part, Literal)) + len(parts) <= _SHORT_TEXT
    )


def _in_this_process(program: Program, others_xml: str) -> Iterator[str]:
    return map(str, program.results(markup.parse(f"{OPENING}{others_xml}{CLOSING}".encode())))
