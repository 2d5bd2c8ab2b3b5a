"""Find what XACML allows but GUACS cannot honour, or what the author can hardly have meant."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path

from authz import model, names
from authz.context import Assignment, Decision, Obligation, Value
from authz.engine import Engine, load
from authz.errors import PolicyError, Problem, Source
from guacs.access.grants import (
    EVERY_ASK,
    GRANT,
    ROWS,
    USER,
    grants_of,
    in_order,
    read_grant,
    read_part,
    request_for,
)
from guacs.access.identity import DEFAULT_ROLE, Caller
from guacs.protocol.errors import GuacsError, InvalidValue, quoted, suggestion
from guacs.protocol.properties import ACTIONS
from guacs.protocol.view import Action, Grant

_SENT = {
    names.SUBJECT_ID: names.SUBJECT,
    names.ROLE: names.SUBJECT,
    USER: names.SUBJECT,
    names.RESOURCE_ID: names.RESOURCE,
    names.ACTION_ID: names.ACTION,
}
_CLOCK = (names.CURRENT_TIME, names.CURRENT_DATE, names.CURRENT_DATE_TIME)
_VOCABULARY = {names.RESOURCE_ID: ("a property", tuple(ACTIONS)), names.ACTION_ID: ("an action", tuple(Action))}
_PERSON = frozenset({"UserName", "GridId"})
# A command line often holds a home folder, and a submit host may be somebody's own machine.
_NAMING = _PERSON | {"Command", "FromHost"}
_ANY_USER = "(its user)"


def load_policies(folder: Path) -> Engine:
    """The policies as a service would accept them."""
    try:
        engine = load(folder, combine=names.DENY_OVERRIDES)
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
    return Caller(f"(any {role})", (role,), _ANY_USER)


def warnings(engine: Engine) -> list[Problem]:
    found = [*_misnamed_roles(engine), *_thin_disguises(engine)]
    for root in engine.roots:
        found += _lost_grants(engine, root, granted=False, seen=set())
    return list(dict.fromkeys(found))


def orphaned_callers(engine: Engine, callers: Iterable[Caller], folder: Path) -> Iterator[Problem]:
    """Callers whose role no policy names, at the place where it is probably misspelt."""
    roles = roles_in(engine)
    for caller in callers:
        for role in sorted(set(caller.roles) - roles.keys() - {DEFAULT_ROLE}):
            cause = f"the caller {caller.name} has the role {role}, which no policy names"
            if near := get_close_matches(role, roles, n=1):
                yield Problem(roles[near[0]], f"{cause}; this says {quoted(near[0])}: did you mean {role}?")
            else:
                yield Problem(Source(folder), cause)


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
        elif isinstance(node, model.Rule | model.Policy | model.PolicySet):
            for obligation in node.obligations:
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
    if obligation.id == GRANT and obligation.effect is not Decision.PERMIT:
        yield Problem(obligation.source, 'a grant needs FulfillOn="Permit"; a Deny withholds the whole property')
        return
    assignments = []
    for each in obligation.assignments if obligation.id == GRANT else ():
        try:
            text = _sample(each)
            read_part(each.attribute_id, text)
            assignments.append(Assignment(each.attribute_id, Value(names.STRING, text)))
        except InvalidValue as error:
            yield Problem(each.expression.source, str(error))
            return
    try:
        read_grant(Obligation(obligation.id, tuple(assignments)))
    except InvalidValue as error:
        yield Problem(obligation.source, str(error))


def _sample(assignment: model.AssignmentExpression) -> str:
    """What the assignment may give. A bag is never allowed: were it empty, a limit would silently vanish."""
    match assignment.expression:
        case model.Literal(text=text):
            return text
        case model.Apply(function=function, arguments=(model.Literal(text=start), _, *_)) if (
            function.endswith(":string-concatenate") and assignment.attribute_id == ROWS
        ):
            return start + _ANY_USER
    raise InvalidValue(
        "a part of a grant is an AttributeValue or, for a row test, string-concatenate starting with one"
    )


def _without_subject(engine: Engine) -> Iterator[Problem]:
    for root in engine.roots:
        if _permits_anybody(engine, root):
            cause = (
                f"{root.id} permits without asking who calls, so it would apply to everybody; "
                "refer to it from a role's policy set, or remove it"
            )
            yield Problem(root.source, cause)


def _permits_anybody(engine: Engine, node: model.Rule | model.Policy | model.PolicySet) -> bool:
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
        _permits_anybody(engine, member) for member in _members(engine, node)
    )


def _members(engine: Engine, node: model.Policy | model.PolicySet) -> list[model.Rule | model.Policy | model.PolicySet]:
    if isinstance(node, model.Policy):
        return list(node.rules)
    resolved = (engine.resolve(each) if isinstance(each, model.Reference) else each for each in node.children)
    return [each for each in resolved if each]


def _unsuitable_grants(engine: Engine) -> Iterator[Problem]:
    for role, source in roles_in(engine).items():
        for ask in EVERY_ASK:
            for obligation in engine.decide(request_for(holder_of(role), ask)).obligations:
                try:
                    read_grant(obligation, ask)
                except InvalidValue as error:
                    yield Problem(obligation.source or source, str(error))


def _misnamed_roles(engine: Engine) -> Iterator[Problem]:
    """A role that nearly matches its policy set's id, or one that is tested inside permissions and defined nowhere."""
    defined: dict[str, model.Literal] = {}
    for node in (node for root in engine.roots for node in model.walk(root)):
        if isinstance(node, model.PolicySet | model.Policy):
            label = node.id.rpartition(":")[2]
            for match in (match for any_of in node.target for all_of in any_of for match in all_of):
                if isinstance(match.attribute, model.Designator) and match.attribute.attribute_id == names.ROLE:
                    role = match.literal.text
                    defined[role] = match.literal
                    if role != label and get_close_matches(role.strip(), [label], cutoff=0.8):
                        cause = f"{node.id} is for the role {quoted(role)}; did you mean {label}?"
                        yield Problem(match.literal.source, cause)
    for role, source in roles_in(engine).items():
        if role not in defined and (near := get_close_matches(role, defined, n=1)):
            yield Problem(source, f"the role {quoted(role)} has no policy set; did you mean {near[0]}?")


def _thin_disguises(engine: Engine) -> Iterator[Problem]:
    for role, source in roles_in(engine).items():
        results = {ask: engine.decide(request_for(holder_of(role), ask)) for ask in EVERY_ASK}
        shown = [grant for ask, result in results.items() if ask[0] != Action.WRITE for grant in grants_of(result, ask)]
        for obligation in (each for result in results.values() for each in result.obligations):
            disguise = read_grant(obligation)
            if (masked := disguise.pseudonyms & _PERSON) and (naming := _clear_beside(disguise, shown) & _NAMING):
                cause = (
                    f"{role} sees {' and '.join(in_order(masked))} as a pseudonym, but also "
                    f"{' and '.join(in_order(naming))} in clear, which can name the person"
                )
                yield Problem(obligation.source or source, cause)


def _clear_beside(disguise: Grant, grants: Iterable[Grant]) -> set[str]:
    """A narrower grant, such as a partner's own people in clear, is taken to be meant."""
    as_wide = [disguise, *(grant for grant in grants if set(grant.rows) <= set(disguise.rows))]
    return {name for grant in as_wide for name in grant.fields - grant.pseudonyms}


def _lost_grants(
    engine: Engine, node: model.Rule | model.Policy | model.PolicySet, *, granted: bool, seen: set[object]
) -> Iterator[Problem]:
    if (node, granted) in seen:
        return
    seen.add((node, granted))
    granted = granted or any(each.id == GRANT for each in node.obligations)
    if not isinstance(node, model.Rule):
        for member in _members(engine, node):
            yield from _lost_grants(engine, member, granted=granted, seen=seen)
    elif node.effect is Decision.PERMIT and not granted:
        yield Problem(node.source, f"the rule {node.id} permits but has no {GRANT} obligation, so it gives nothing")
