"""Refuse policies that XACML allows but GUACS cannot honour."""

from collections.abc import Iterator
from pathlib import Path

from authz import model, names
from authz.context import Assignment, Decision, Obligation, Value
from authz.engine import Engine, load
from authz.errors import PolicyError, Problem, Source
from guacs.access.callers.caller import Caller
from guacs.access.grants import (
    EVERY_ASK,
    FIELDS,
    GRANT,
    PROJECT,
    PSEUDONYMS,
    ROWS,
    USER,
    read_grant,
    read_part,
    request_for,
)
from guacs.protocol.errors import GuacsError, InvalidValue, quoted, suggestion
from guacs.protocol.properties import ACTIONS
from guacs.protocol.view import Action

_SENT = {
    names.SUBJECT_ID: names.SUBJECT,
    names.ROLE: names.SUBJECT,
    USER: names.SUBJECT,
    PROJECT: names.SUBJECT,
    names.RESOURCE_ID: names.RESOURCE,
    names.ACTION_ID: names.ACTION,
}
_CLOCK = (names.CURRENT_TIME, names.CURRENT_DATE, names.CURRENT_DATE_TIME)
_VOCABULARY = {names.RESOURCE_ID: ("a property", tuple(ACTIONS)), names.ACTION_ID: ("an action", tuple(Action))}
_ANY_USER = "(its user)"
_ANY_PROJECT = "(a project that it leads)"

Deciding = model.Rule | model.Policy | model.PolicySet


def load_policies(*paths: Path) -> Engine:
    """The policies as a service would accept them."""
    try:
        engine = load(*paths, combine=names.DENY_OVERRIDES)
        refuse_faults(engine)
    except PolicyError as error:
        raise GuacsError(f"the policies are refused:\n{error}") from None
    return engine


def refuse_faults(engine: Engine) -> None:
    problems = [problem for document in engine.documents for problem in _misspellings(document)]
    problems += _without_subject(engine)
    if problems := problems or list(_unsuitable_grants(engine)):
        raise PolicyError(problems)


def roles_in(engine: Engine) -> dict[str, Source]:
    """Each role that the policies name, and where they first do."""
    roles: dict[str, Source] = {}
    for document in (*engine.roots, *engine.documents):
        for designator, literal in model.comparisons(document):
            if designator.attribute_id == names.ROLE:
                roles.setdefault(literal.text, literal.source)
    return roles


def holder_of(role: str) -> Caller:
    """A caller that stands for any with this one role."""
    return Caller(f"role {role}", (role,), _ANY_USER, projects=(_ANY_PROJECT,))


def _misspellings(document: model.Node) -> Iterator[Problem]:
    for designator, literal in model.comparisons(document):
        if designator.attribute_id in _VOCABULARY:
            kind, words = _VOCABULARY[designator.attribute_id]
            if literal.text not in words:
                yield Problem(
                    literal.source, f"{quoted(literal.text)} is not {kind}; {suggestion(literal.text, words)}"
                )
    for node in model.walk(document):
        if isinstance(node, model.Designator):
            yield from _unsent(node)
        elif isinstance(node, Deciding):
            for obligation in node.obligations:
                if obligation.id == GRANT:  # any other is valid XACML, and denies what it is attached to
                    yield from _malformed(obligation)


def _unsent(designator: model.Designator) -> Iterator[Problem]:
    name = designator.attribute_id
    if name in _CLOCK:
        return
    if name not in _SENT:
        advice = suggestion(name, [*_SENT, *_CLOCK])
        yield Problem(designator.source, f"no request has the attribute {quoted(name)}; {advice}")
    elif (designator.category, designator.data_type, designator.issuer) != (_SENT[name], names.STRING, None):
        yield Problem(designator.source, f"{name} comes as a string with no issuer, in the category {_SENT[name]}")


def _malformed(obligation: model.ObligationExpression) -> Iterator[Problem]:
    if obligation.effect is not Decision.PERMIT:
        yield Problem(obligation.source, 'a grant needs FulfillOn="Permit"; a Deny withholds the whole property')
        return
    assignments, problems = [], []
    for each in obligation.assignments:
        text = _sample(each)
        if text is None:
            cause = (
                "a part of a grant is an AttributeValue or, for a row test, string-concatenate starting with one, "
                'which map may apply to an attribute that has MustBePresent="true"'
            )
            problems.append(Problem(each.expression.source, cause))
        else:
            problems += _unreadable(each, text)
            assignments.append(Assignment(each.attribute_id, Value(names.STRING, text)))
    if problems:
        yield from problems
        return
    try:
        read_grant(Obligation(obligation.id, tuple(assignments)))
    except InvalidValue as error:
        yield Problem(obligation.source, str(error))


def _sample(assignment: model.AssignmentExpression) -> str | None:
    """What the assignment may give. A bag that can be empty is not allowed, since a limit would silently vanish."""
    match assignment.expression:
        case model.Literal(text=text):
            return text
        case model.Apply(function=function, arguments=(model.Literal(text=start), _, *_)) if (
            function.endswith(":string-concatenate") and assignment.attribute_id == ROWS
        ):
            return start + _ANY_USER
        case model.Apply(
            function=function,
            arguments=(
                model.FunctionReference(function=inner),
                model.Literal(text=start),
                model.Designator(must_be_present=True),
            ),
        ) if function.endswith(":map") and inner.endswith(":string-concatenate") and assignment.attribute_id == ROWS:
            return start + _ANY_PROJECT
    return None


def _unreadable(assignment: model.AssignmentExpression, text: str) -> Iterator[Problem]:
    """A list of fields is read word by word, so that each misspelling is reported, at its own line."""
    start = assignment.expression.source
    parts = [(start, text)]
    if assignment.attribute_id in (FIELDS, PSEUDONYMS):
        lines = enumerate(text.split("\n"), start=start.line)
        parts = [(Source(start.file, number), word) for number, line in lines for word in line.split()]
    elif assignment.attribute_id != ROWS:
        parts = [(assignment.source, text)]
    for source, part in parts:
        try:
            read_part(assignment.attribute_id, part)
        except InvalidValue as error:
            yield Problem(source, str(error))


def _without_subject(engine: Engine) -> Iterator[Problem]:
    for root in engine.roots:
        if _permits_anybody(engine, root):
            cause = (
                f"{root.id} permits without asking who calls, so it would apply to everybody; "
                "refer to it from a role's policy set, or remove it"
            )
            yield Problem(root.source, cause)


def _permits_anybody(engine: Engine, node: Deciding) -> bool:
    tests: list[model.Node] = [match for any_of in node.target for all_of in any_of for match in all_of]
    if isinstance(node, model.Rule) and node.condition:
        tests.append(node.condition)
    elif isinstance(node, model.Policy):
        tests += node.variables
    parts = (part for test in tests for part in model.walk(test))
    if any(isinstance(part, model.Designator) and part.category == names.SUBJECT for part in parts):
        return False
    if isinstance(node, model.Rule):
        return node.effect is Decision.PERMIT
    return node.algorithm.endswith("permit-unless-deny") or any(
        _permits_anybody(engine, member) for member in members(engine, node)
    )


def members(engine: Engine, node: model.Policy | model.PolicySet) -> list[Deciding]:
    if isinstance(node, model.Policy):
        return list(node.rules)
    resolved = (engine.resolve(each) if isinstance(each, model.Reference) else each for each in node.children)
    return [each for each in resolved if each]


def _unsuitable_grants(engine: Engine) -> Iterator[Problem]:
    for role, source in roles_in(engine).items():
        for ask in EVERY_ASK:
            for obligation in engine.decide(request_for(holder_of(role), ask)).obligations:
                try:
                    if obligation.id == GRANT:
                        read_grant(obligation, ask)
                except InvalidValue as error:
                    yield Problem(obligation.source or source, str(error))
