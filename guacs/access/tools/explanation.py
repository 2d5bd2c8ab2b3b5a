"""What a caller can do and see, and the rule behind each answer."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from authz import model
from authz.context import DecidingRule, Decision, Obligation, Result
from authz.engine import Engine
from guacs.access.blanket_rules import decided
from guacs.access.callers.caller import Caller
from guacs.access.checks import Deciding, members
from guacs.access.grants import (
    EVERY_ASK,
    WITHOUT_RECORDS,
    Ask,
    describe_test,
    grants_of,
    in_order,
    read_grant,
    request_for,
)
from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELD
from guacs.protocol.view import Grant, RowTest

COLUMNS = ("Property", "Action", "Allowed", "Rule", "Rows", "Pseudonyms", "Fields")


class Line(NamedTuple):
    """One grant, or a refusal."""

    property: str
    action: str
    allowed: bool
    rule: str
    rows: str | None = None
    pseudonyms: str | None = None
    fields: str | None = None


def granted(engine: Engine, caller: Caller) -> dict[Ask, tuple[Grant, ...]]:
    """The grants that the gate would give."""
    return {ask: honoured(result, ask) for ask, result in zip(EVERY_ASK, results_for(engine, caller), strict=True)}


def results_for(engine: Engine, caller: Caller) -> list[Result]:
    """The answers to EVERY_ASK."""
    return decided(lambda asks: engine.decide_all(request_for(caller, ask) for ask in asks), EVERY_ASK)


def honoured(result: Result, ask: Ask) -> tuple[Grant, ...]:
    try:
        return grants_of(result, ask)
    except InvalidValue:
        return ()


def explain(results: Sequence[Result], engine: Engine | None) -> Iterator[Line]:
    """`results` answer EVERY_ASK. Without the engine that gave them, the rules are not known."""
    for (action, name), result in zip(EVERY_ASK, results, strict=True):
        try:
            grants = grants_of(result, (action, name))
        except InvalidValue as error:
            yield Line(name, action, False, str(error))
            continue
        if not grants:
            yield Line(name, action, False, _why_refused(result))
        for grant in grants:
            given_by = [each for each in result.obligations if read_grant(each) == grant]
            rule = _cited(_rules_behind(engine, given_by, result)) if engine else "the remote decision point"
            if name in WITHOUT_RECORDS:
                yield Line(name, action, True, rule)
            else:
                masked = " ".join(in_order(grant.pseudonyms)) or None
                yield Line(name, action, True, rule, describe_rows(grant.rows), masked, describe_fields(grant.fields))


def describe_rows(rules: Sequence[Sequence[RowTest]]) -> str:
    texts = [" or ".join(map(describe_test, rule)) for rule in rules]
    return " and ".join(f"({text})" for text in texts) if len(texts) > 1 else "".join(texts) or "all"


def describe_fields(fields: Iterable[str]) -> str:
    listed = in_order(fields)
    return "all" if len(listed) == len(FIELD) else " ".join(listed)


def _why_refused(result: Result) -> str:
    match result.decision:
        case Decision.DENY:
            return f"denied by {_cited(result.rules) or 'a policy'}"
        case Decision.INDETERMINATE:
            return f"undecided: {result.message}"
        case Decision.PERMIT:
            return f"{_cited(result.rules) or 'a policy'} permits, but with no grant"
    return result.message or "no rule permits it"


def _cited(rules: Iterable[DecidingRule]) -> str:
    return ", ".join(f"{rule.id} ({rule.source.file.name}:{rule.source.line})" for rule in rules)


def _rules_behind(engine: Engine, obligations: Sequence[Obligation], result: Result) -> list[DecidingRule]:
    """Of the rules that decided, those at or below the places where the obligations are written."""
    places = {each.source for each in obligations}
    files = {place.file for place in places if place}
    nodes = (node for document in engine.documents if document.source.file in files for node in model.walk(document))
    waiting = [each for each in nodes if isinstance(each, Deciding) and places & {o.source for o in each.obligations}]
    below: set[Deciding] = set()
    while waiting:
        below.add(node := waiting.pop())
        if not isinstance(node, model.Rule):
            waiting += set(members(engine, node)) - below
    cited = {(node.id, node.source) for node in below}
    return [rule for rule in result.rules if (rule.id, rule.source) in cited]
