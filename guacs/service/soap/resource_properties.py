"""WS-ResourceProperties: the operations that read."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain

from guacs.operations import history, status
from guacs.protocol.errors import AccessDenied, InvalidValue, LimitExceeded, quoted, suggestion
from guacs.protocol.events import JOB_HISTORY, Topic
from guacs.protocol.selection import Selection
from guacs.protocol.view import Action
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.markup import Element
from guacs.protocol.wire.selection import read_selection
from guacs.service.soap.document import Document
from guacs.service.soap.envelope import prefixes, resolve
from guacs.service.soap.faults import Refusal
from guacs.service.soap.lifetime import subscription_properties
from guacs.service.soap.operation import Operation, Reply, Request, history_xml, within

_MAX_NAMES = 100
_EVENTS = {ns.G + topic for topic in Topic}


def get_property(request: Request) -> Reply:
    return Reply(within("rp:GetResourcePropertyResponse", _values(request, [request.body])))


def get_properties(request: Request) -> Reply:
    names = request.body.findall("{*}ResourceProperty")
    if len(names) > _MAX_NAMES:
        raise LimitExceeded(f"the request names {len(names):,} properties, and the limit is {_MAX_NAMES}")
    return Reply(within("rp:GetMultipleResourcePropertiesResponse", _values(request, names)))


def get_document(request: Request) -> Reply:
    document = Document(request)
    status.permissions(request.call)
    parts: list[Iterable[str]] = []
    if request.call.view(Action.READ, JOB_HISTORY):
        parts.append(_history(request))
    for write in document.properties.values():
        with contextlib.suppress(AccessDenied):
            parts.append([write()])
    return Reply(within("rp:GetResourcePropertyDocumentResponse", within("g:ResourceProperties", chain(*parts))))


def query(request: Request) -> Reply:
    expression = request.body.find("{*}QueryExpression")
    if expression is None:
        raise InvalidValue("the request has no QueryExpression")
    xpath = xpath_of(expression, "rp:UnknownQueryExpressionDialectFault")
    results = history.query(
        request.call, xpath, prefixes(expression), _selection(request), Document(request).properties
    )
    first = next(results, None)
    content = ["<g:Empty/>"] if first is None else history_xml(chain([first], results))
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
            parts.append(_history(request))
        elif document.description and full_name in _EVENTS:
            raise InvalidValue(
                f"g:{name} can be set and subscribed to, but not read; finished jobs are in g:JobHistory"
            )
        else:
            known = {each.rpartition("}")[2]: each for each in [*properties, *([] if own else [ns.G + JOB_HISTORY])]}
            advice = f"its full name is {known[name]}" if name in known else suggestion(name, known)
            raise InvalidValue(f"{quoted((element.text or '').strip())} is not a property; {advice}")
    return chain(*parts)


def _history(request: Request) -> Iterator[str]:
    return history_xml(history.find_jobs(request.call, _selection(request)))


def _selection(request: Request) -> Selection:
    return read_selection(request.envelope.header("Selection"))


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
        admit=history.require_a_reader,
    ),
]
