"""Find what a service would accept, but the policies' author can hardly have meant."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from authz import model, names
from authz.context import Decision
from authz.engine import Engine
from authz.errors import Problem, Source
from guacs.access.callers.caller import DEFAULT_ROLE, Caller
from guacs.access.checks import Deciding, holder_of, members, roles_in
from guacs.access.grants import EVERY_ASK, GRANT, in_order, read_grant, request_for
from guacs.access.tools.explanation import granted
from guacs.protocol.errors import quoted
from guacs.protocol.view import Action, Grant

_ROLE_ID = "urn:guacs:role:"
_PERSON = frozenset({"UserName", "GridId"})
_NAMING = _PERSON | {"Command"}  # which often holds a home folder


def errors(engine: Engine, callers: Sequence[Caller], folder: Path) -> list[Problem]:
    found = [*_unknown_obligations(engine), *_misnamed_roles(engine), *_unknown_roles(engine, callers, folder)]
    return list(dict.fromkeys(found))


def warnings(engine: Engine, callers: Sequence[Caller], folder: Path) -> list[Problem]:
    found: list[Problem] = []
    for root in engine.roots:
        found += _lost_grants(engine, root, is_granted=False, seen=set())
    for caller in (*map(holder_of, roles_in(engine)), *(each for each in callers if len(each.roles) > 1)):
        found += _thin_disguises(engine, caller, folder)
    for caller in callers:
        found += handicaps(engine, caller, folder)
    return list(dict.fromkeys(found))


def handicaps(engine: Engine, caller: Caller, folder: Path) -> list[Problem]:
    """Why a caller gets less than its roles promise."""
    given, leading = granted(engine, caller), replace(caller, projects=caller.projects or ("any",))
    if not caller.user and given != granted(engine, replace(leading, user="anybody")):
        advice = f"run `guacs caller change {quoted(caller.name)} --user LOGIN`"
        return [Problem(Source(folder), f"{caller.name} has no user, which its role needs; {advice}")]
    if given != granted(engine, leading):
        advice = f"run `guacs project set PROJECT --lead {caller.user}`"
        return [Problem(Source(folder), f"{caller.name} leads no project, which its role needs; {advice}")]
    results = (engine.decide(request_for(caller, ask)) for ask in EVERY_ASK)
    causes = dict.fromkeys(each.message for each in results if each.decision is Decision.INDETERMINATE)
    return [Problem(Source(folder), f"{caller.name} will be refused: {cause}") for cause in causes]


def _unknown_obligations(engine: Engine) -> Iterator[Problem]:
    for node in (node for document in engine.documents for node in model.walk(document)):
        for each in node.obligations if isinstance(node, Deciding) else ():
            if each.id != GRANT:
                cause = f"the obligation {quoted(each.id)} is unknown, so it denies access; did you mean {GRANT}?"
                yield Problem(each.source, cause)


def _misnamed_roles(engine: Engine) -> Iterator[Problem]:
    """A role that nearly matches its policy set's id, or one that is tested inside permissions and defined nowhere."""
    defined: set[str] = set()
    for node in (node for root in engine.roots for node in model.walk(root)):
        if isinstance(node, model.PolicySet | model.Policy):
            matches = (match for any_of in node.target for all_of in any_of for match in all_of)
            tested = (pair for match in matches for pair in model.comparisons(match))
            roles = {literal.text: literal for designator, literal in tested if designator.attribute_id == names.ROLE}
            defined.update(roles)
            label = node.id.removeprefix(_ROLE_ID)
            if label != node.id and label not in roles:
                for role, literal in roles.items():
                    if get_close_matches(role.strip().lower(), [label.lower()], cutoff=0.8):
                        cause = f"{node.id} is for the role {quoted(role)}; did you mean {label}?"
                        yield Problem(literal.source, cause)
    for role, source in roles_in(engine).items():
        if role not in defined and (near := get_close_matches(role, defined, n=1, cutoff=0.8)):
            yield Problem(source, f"the role {quoted(role)} has no policy set; did you mean {near[0]}?")


def _unknown_roles(engine: Engine, callers: Iterable[Caller], folder: Path) -> Iterator[Problem]:
    """A caller's role that no policy names, at the place where it is probably misspelt."""
    roles = roles_in(engine)
    for caller in callers:
        for role in sorted(set(caller.roles) - roles.keys() - {DEFAULT_ROLE}):
            cause = f"the caller {caller.name} has the role {role}, which no policy names"
            if near := get_close_matches(role, roles, n=1, cutoff=0.8):
                yield Problem(roles[near[0]], f"{cause}; this says {quoted(near[0])}: did you mean {role}?")
            else:
                yield Problem(Source(folder), cause)


def _thin_disguises(engine: Engine, caller: Caller, folder: Path) -> Iterator[Problem]:
    reads = {ask: grants for ask, grants in granted(engine, caller).items() if grants and ask[0] != Action.WRITE}
    shown = [grant for grants in reads.values() for grant in grants]
    for obligation in (each for ask in reads for each in engine.decide(request_for(caller, ask)).obligations):
        disguise = read_grant(obligation)
        if (masked := disguise.pseudonyms & _PERSON) and (naming := _clear_beside(disguise, shown) & _NAMING):
            cause = (
                f"{caller.name} sees {' and '.join(in_order(masked))} as a pseudonym, but also "
                f"{' and '.join(in_order(naming))} in clear, which can name the person"
            )
            yield Problem(obligation.source or Source(folder), cause)


def _clear_beside(disguise: Grant, grants: Iterable[Grant]) -> set[str]:
    """A narrower grant, such as a partner's own people in clear, is taken to be meant."""
    as_wide = [disguise, *(grant for grant in grants if set(grant.rows) <= set(disguise.rows))]
    return {name for grant in as_wide for name in grant.fields - grant.pseudonyms}


def _lost_grants(engine: Engine, node: Deciding, *, is_granted: bool, seen: set[object]) -> Iterator[Problem]:
    if (node, is_granted) in seen:
        return
    seen.add((node, is_granted))
    is_granted = is_granted or bool(node.obligations)
    if not isinstance(node, model.Rule):
        for member in members(engine, node):
            yield from _lost_grants(engine, member, is_granted=is_granted, seen=seen)
    elif node.effect is Decision.PERMIT and not is_granted:
        yield Problem(node.source, f"the rule {node.id} permits but has no {GRANT} obligation, so it gives nothing")
