"""How GUACS speaks XACML: the request that it asks, and the obligation that it reads as a grant."""

import re
from collections.abc import Iterable

from authz import names
from authz.context import Decision, Obligation, Request, Result
from guacs.access.callers.caller import Caller
from guacs.protocol.capacity import NODE_CAPACITY
from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.events import JOB_HISTORY, STATUS_OF_TOPIC
from guacs.protocol.properties import ACTIONS, EXECUTION, METRICS
from guacs.protocol.record import FIELD, field_named
from guacs.protocol.view import Action, Comparison, Grant, RowTest

USER = "urn:guacs:subject:user"
PROJECT = "urn:guacs:subject:project"
GRANT = "urn:guacs:grant"
FIELDS = "urn:guacs:fields"
PSEUDONYMS = "urn:guacs:pseudonyms"
ROWS = "urn:guacs:rows"
ALL = "*"

Ask = tuple[Action, str]
EVERY_ASK: tuple[Ask, ...] = tuple((action, name) for name, actions in ACTIONS.items() for action in actions)

# The order of the history gives these away, and an end topic its Status.
_REVEALED = {JOB_HISTORY: ("JobId", "EndTime"), **{topic.value: ("Status",) for topic in STATUS_OF_TOPIC}}
_NEVER_PSEUDONYMS = ("JobId", "Status")
_WORD = re.compile(r"[^\s,]+")
WITHOUT_RECORDS = (NODE_CAPACITY, METRICS)


def request_for(caller: Caller | None, ask: Ask) -> Request:
    action, name = ask
    subject = None
    if caller:
        subject = {names.SUBJECT_ID: caller.name, names.ROLE: caller.roles, USER: caller.user, PROJECT: caller.projects}
    return Request.of(
        subject=subject,
        resource={names.RESOURCE_ID: name},
        action={names.ACTION_ID: action.value},
    )


def grants_of(result: Result, ask: Ask) -> tuple[Grant, ...]:
    """One grant for each obligation of a Permit. InvalidValue where any of them cannot be honoured."""
    if result.decision is not Decision.PERMIT:
        return ()
    grants = {read_grant(obligation, ask) for obligation in result.obligations}
    needed = (grant for grant in grants if not any(other != grant and _includes(other, grant) for other in grants))
    return tuple(sorted(needed, key=lambda each: (sorted(each.fields), sorted(each.pseudonyms), repr(each.rows))))


def read_grant(obligation: Obligation, ask: Ask | None = None) -> Grant:
    if obligation.id != GRANT:
        raise InvalidValue(f"the obligation {quoted(obligation.id)} is unknown; the only one is {GRANT}")
    for assignment in obligation.assignments:
        read_part(assignment.attribute_id, assignment.value.text)
    grant = make_grant(obligation.texts(FIELDS), obligation.texts(PSEUDONYMS), obligation.texts(ROWS))
    if ask:
        check_suits(grant, ask)
    return grant


def make_grant(fields: Iterable[str], pseudonyms: Iterable[str] = (), rows: Iterable[str] = ()) -> Grant:
    """Row tests on one field are alternatives, and each field that is tested must pass."""
    shown, masked = field_list(" ".join(fields)), _pseudonym_list(" ".join(pseudonyms))
    if not shown:
        raise InvalidValue(f"the grant lists no fields; give {FIELDS} their names, or {ALL} for all")
    if stray := masked - shown:
        raise InvalidValue(f"{in_order(stray)[0]} is among the pseudonyms, so it must be among the fields too")
    tests = sorted(set(map(_row_test, rows)), key=describe_test)
    tested = in_order(test.field for test in tests)
    return Grant(shown, masked, tuple(tuple(test for test in tests if test.field == name) for name in tested))


def read_part(attribute_id: str, text: str) -> object:
    """One assignment of a grant, on its own."""
    readers = {FIELDS: field_list, PSEUDONYMS: _pseudonym_list, ROWS: _row_test}
    if attribute_id not in readers:
        raise InvalidValue(f"{quoted(attribute_id)} is no part of a grant; {suggestion(attribute_id, readers)}")
    return readers[attribute_id](text)


def check_suits(grant: Grant, ask: Ask) -> None:
    """A limit that the service could not enforce is refused, never ignored."""
    action, name = ask
    if grant.rows and name in WITHOUT_RECORDS:
        raise InvalidValue(f"{name} holds no jobs, so its grant can have no row rule; give it a rule of its own")
    if action is Action.WRITE:
        if grant.fields != FIELD.keys() or grant.pseudonyms or (grant.rows and name != EXECUTION):
            rows = "" if name == EXECUTION else " and no row rule"
            raise InvalidValue(f"a grant to write {name} must have the fields {ALL}, no pseudonyms{rows}")
    elif missing := [field for field in _REVEALED.get(name, ()) if field not in grant.fields]:
        giveaway = "the order of records" if name == JOB_HISTORY else "the topic"
        raise InvalidValue(f"a grant of {name} must include {' and '.join(missing)}, which {giveaway} reveals anyway")


def field_list(text: str) -> frozenset[str]:
    words = _WORD.findall(text)
    named = frozenset(field_named(word).name for word in words if word != ALL)
    return frozenset(FIELD) if ALL in words else named


def property_list(text: str, action: Action | None = None) -> list[str]:
    """Some of the properties that admit the action, in any letter case, or * for all of them."""
    admitting = {name.lower(): name for name, actions in ACTIONS.items() if action is None or action in actions}
    words = _WORD.findall(text)
    for word in words:
        if word != ALL and word.lower() not in admitting:
            purpose = f" to {action}" if action else ""
            raise InvalidValue(f"{quoted(word)} is not a property{purpose}; {suggestion(word, admitting.values())}")
    return [name for key, name in admitting.items() if ALL in words or key in map(str.lower, words)]


def in_order(fields: Iterable[str]) -> list[str]:
    return sorted(set(fields), key=lambda name: FIELD[name].position)


def describe_test(test: RowTest) -> str:
    return f"{test.field} {test.comparison} {test.value}"


def _pseudonym_list(text: str) -> frozenset[str]:
    fields = field_list(text)
    for name in in_order(fields):
        if name in _NEVER_PSEUDONYMS or not FIELD[name].kind.is_text:
            raise InvalidValue(f"{name} cannot be a pseudonym: only text fields can, and never JobId or Status")
    return fields


def _row_test(text: str) -> RowTest:
    try:
        name, comparison, value = text.strip().split(maxsplit=2)
    except ValueError:
        raise InvalidValue(f'the row test {quoted(text.strip())} is not like "Queue equals long"') from None
    field = field_named(name)
    if not field.kind.is_text:
        raise InvalidValue(f"a row test needs a text field, and {field.name} is not one")
    if comparison.lower() not in tuple(Comparison):
        raise InvalidValue(f"{quoted(comparison)} is not a comparison; {suggestion(comparison, Comparison)}")
    if not value.isprintable():
        raise InvalidValue(f"the row test {quoted(text.strip())} must be on one line; give each test an assignment")
    return RowTest(field.name, Comparison(comparison.lower()), value)


def _includes(wide: Grant, narrow: Grant) -> bool:
    shows_as_much = narrow.fields <= wide.fields and not wide.pseudonyms & (narrow.fields - narrow.pseudonyms)
    return shows_as_much and set(wide.rows) <= set(narrow.rows)
