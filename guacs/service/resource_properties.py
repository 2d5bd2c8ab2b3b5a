"""WS-ResourceProperties: the operations that read."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain

from guacs.protocol import namespaces as ns
from guacs.protocol.errors import AccessDenied, InvalidValue, LimitExceeded, quoted, suggestion
from guacs.protocol.events import JOB_HISTORY, Topic
from guacs.protocol.markup import Element
from guacs.protocol.selection import read_selection
from guacs.protocol.view import Action, View
from guacs.query.evaluate import evaluate, named_fields
from guacs.service.document import Document
from guacs.service.envelope import prefixes, resolve
from guacs.service.faults import Refusal
from guacs.service.lifetime import subscription_properties
from guacs.service.operation import Operation, Reply, Request, within
from guacs.store import history

_MOST_NAMES = 100
_EVENTS = {ns.G + topic for topic in Topic}


def get_property(request: Request) -> Reply:
    return Reply(within("rp:GetResourcePropertyResponse", _values(request, [request.body])))


def get_properties(request: Request) -> Reply:
    names = request.body.findall("{*}ResourceProperty")
    if len(names) > _MOST_NAMES:
        raise LimitExceeded(f"the request names {len(names):,} properties, and the limit is {_MOST_NAMES}")
    return Reply(within("rp:GetMultipleResourcePropertiesResponse", _values(request, names)))


def get_document(request: Request) -> Reply:
    document = Document(request)
    parts: list[Iterable[str]] = []
    if document.permissions and (view := request.view(Action.READ, JOB_HISTORY)):
        parts.append(_history(request, view))
    for write in document.properties.values():
        with contextlib.suppress(AccessDenied):
            parts.append([write()])
    return Reply(within("rp:GetResourcePropertyDocumentResponse", within("g:ResourceProperties", chain(*parts))))


def query(request: Request) -> Reply:
    document = Document(request)
    view = request.view(Action.READ, JOB_HISTORY)
    if not view and not any(each.action is not Action.WRITE for each in document.permissions):
        request.require(Action.READ, JOB_HISTORY)
    expression = request.body.find("{*}QueryExpression")
    if expression is None:
        raise InvalidValue("the request has no QueryExpression")
    xpath = xpath_of(expression, "rp:UnknownQueryExpressionDialectFault")
    scope = request.scope(view, read_selection(request.envelope.header("Selection")))
    results = evaluate(xpath, prefixes(expression), request.runtime.database, scope, document.properties)
    first = next(results, None)
    fields = named_fields(xpath, prefixes(expression))
    request.fields = view.fields if fields is None else fields
    content = ["<g:Empty/>"] if first is None else request.history_xml(chain([first], results))
    return Reply(within("rp:QueryResourcePropertiesResponse", content))


def xpath_of(expression: Element, fault: str) -> str:
    dialect = expression.get("Dialect", ns.XPATH_DIALECT).strip()
    if dialect != ns.XPATH_DIALECT:
        raise Refusal(fault, f"the dialect {quoted(dialect)} is not known; use XPath 1.0, {ns.XPATH_DIALECT}")
    return "".join(expression.itertext()).strip()


def _values(request: Request, names: list[Element]) -> Iterator[str]:
    """Every name is checked before any value is written."""
    own = subscription_properties(request)
    document = Document(request)
    parts: list[Iterable[str]] = []
    if not names:
        raise InvalidValue("the request names no ResourceProperty")
    for element in names:
        namespace, name = resolve(element.text, element)
        full_name = f"{{{namespace}}}{name}"
        properties = own or document.properties
        if full_name in properties:
            parts.append([properties[full_name]()])
        elif full_name == ns.G + JOB_HISTORY and not own:
            parts.append(_history(request, request.require(Action.READ, JOB_HISTORY)))
        elif document.permissions and full_name in _EVENTS:
            raise InvalidValue(
                f"g:{name} can be set and subscribed to, but not read; finished jobs are in g:JobHistory"
            )
        else:
            known = {each.rpartition("}")[2]: each for each in [*properties, *([] if own else [ns.G + JOB_HISTORY])]}
            advice = f"its full name is {known[name]}" if name in known else suggestion(name, known)
            raise InvalidValue(f"{quoted((element.text or '').strip())} is not a property; {advice}")
    return chain(*parts)


def _history(request: Request, view: View) -> Iterator[str]:
    request.fields = view.fields
    scope = request.scope(view, read_selection(request.envelope.header("Selection")))
    return request.history_xml(history.records(request.runtime.database, scope))


_BAD_NAME = "rp:InvalidResourcePropertyQNameFault"
OPERATIONS = [
    Operation("rp:GetResourceProperty", get_property, "GetResourceProperty", _BAD_NAME),
    Operation("rp:GetMultipleResourceProperties", get_properties, "GetMultipleResourceProperties", _BAD_NAME),
    Operation("rp:GetResourcePropertyDocument", get_document, "GetResourcePropertyDocument", in_drafts=False),
    Operation(
        "rp:QueryResourceProperties",
        query,
        "QueryResourceProperties",
        "rp:InvalidQueryExpressionFault",
        "rp:QueryEvaluationErrorFault",
    ),
]
