"""An XPath as a query, as a record predicate and as a message filter, under a whole view and a narrow one."""

import json
import re
from contextlib import closing, contextmanager, suppress
from unittest.mock import patch

from lxml import etree

from guacs.access.grants import make_grant
from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.errors import GuacsError
from guacs.protocol.record import FIELD
from guacs.protocol.view import View
from guacs.protocol.wire.capacity import capacity_xml
from guacs.protocol.wire.namespaces import GUACS, PROPERTIES, G
from guacs.protocol.wire.records import event_xml
from guacs.query import fallback
from guacs.query.evaluate import evaluate, named_fields, record_predicate
from guacs.query.message_filter import MessageFilter
from guacs.query.program import Program
from guacs.store.database import Database
from guacs.store.history.ingest import store_events
from guacs.store.history.runs import records
from guacs.store.plans.scope import Scope
from tests.fuzz.mutation import Words
from tests.fuzz.target import Target
from tests.support.needs import CHECKOUT
from tests.support.records import at, ended, event

_VIEWS = (
    View((make_grant(FIELD),)),
    View((make_grant(set(FIELD) - {"Charge"}, pseudonyms=["UserName"]),), b"key"),
)
_OTHERS = {f"{G}NodeCapacity": lambda: capacity_xml(NodeCapacity("node1", 4, 1 << 30))}
_MESSAGE = (
    f'<rp:ResourcePropertyValueChangeNotification xmlns:rp="{PROPERTIES}" xmlns:g="{GUACS}">'
    f"<rp:NewValues>{event_xml(ended())}</rp:NewValues></rp:ResourcePropertyValueChangeNotification>"
)
_AXES = "ancestor ancestor-or-self attribute descendant following following-sibling namespace parent preceding self"
_CALLS = [
    "last()",
    "position()",
    "count(*)",
    "id('a')",
    "local-name()",
    "namespace-uri(..)",
    "name(.)",
    "string(1 div 0)",
    "concat(g:Queue, 1.5)",
    "starts-with(g:JobId, '%')",
    "contains(g:Command, '_')",
    "substring-before(g:EndTime, 'T')",
    "substring-after('a', 'b')",
    "substring(g:JobName, 1, 2)",
    "string-length()",
    "normalize-space()",
    "translate(g:Queue, 'a', 'b')",
    "boolean(g:Gpus)",
    "not(true())",
    "false()",
    "lang('en')",
    "number(g:JobId)",
    "sum(g:Charge)",
    "floor(g:Memory)",
    "ceiling(-g:Charge)",
    "round(g:Disk mod 7)",
    "g:seconds(g:CpuTime)",
    "g:seconds('P1D')",
]
_VOCABULARY = [
    *(f"g:{name}" for name in (*FIELD, "JobHistory", "NodeCapacity", "JobFailed", "*")),
    *(f" {operator} " for operator in "or and = != < <= > >= + - * div mod |".split()),  # noqa: SIM905
    *(f"{axis}::" for axis in _AXES.split()),
    *_CALLS,
    *(f"[{call}]" for call in _CALLS),
    *"/ // . .. @* * [1] /text() /node() /comment() /processing-instruction('a') $a '' 'NaN' 0".split(),  # noqa: SIM905
]
_DEEPEST_IN_PROCESS = 3


@contextmanager
def xpath(folder):
    documented = re.findall(r"`([^`<\n]*g:[^`\n]*)`", (CHECKOUT / "docs" / "queries.md").read_text())
    calls = [each for call in _CALLS for each in (f"{call} = 1", f"count(g:JobHistory[{call} > g:Processors])")]
    seeds = [each.encode() for each in dict.fromkeys([*calls, *documented])]
    events = [ended(1), ended(2, status="failed", user_name="bob"), event("JobAborted", "x", end_time=at(90))]
    in_process = patch.object(fallback, "_work", _in_process(fallback._work))
    with closing(Database.open("sqlite:///history.db", folder, create=True)) as database, in_process:
        with database.write() as connection:
            store_events(connection, database, events, "publisher", notify=False, price=None)
        yield Target(lambda data: _run(database, data.decode(errors="replace")), seeds, Words(seeds, _VOCABULARY))


def _in_process(in_worker):
    """A worker for each input would take most of the time. What may run long still needs one, which can be killed."""

    def work(request, results):
        request.seek(0)
        program = Program(**json.loads(request.readline())["program"])
        if program.text.count("[") > _DEEPEST_IN_PROCESS:
            return in_worker(request, results)
        found = program.results(etree.fromstring(request.read()))
        return results.writelines(f"{json.dumps(each)}\n".encode() for each in found)

    return work


def _run(database, text):
    accepted = False
    view = _VIEWS[len(text) % len(_VIEWS)]
    for use in (_query, _predicate, _filter):
        with suppress(GuacsError):
            use(database, text, view)
            accepted = True
    return accepted


def _query(database, text, view):
    pieces = [each for each in evaluate(text, {}, database, Scope(view), _OTHERS) if isinstance(each, str)]
    etree.fromstring(f'<reply xmlns:g="{GUACS}">{"".join(pieces)}</reply>')
    named_fields(text, {})


def _predicate(database, text, view):
    list(records(database, Scope(view, predicates=(record_predicate(text, view),))))


def _filter(_, text, view):
    message_filter = MessageFilter(text, {})
    message_filter.check(view)
    message_filter.matches(_MESSAGE)
