"""Who gains and who loses what between two sets of policies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from authz import model, names
from authz.engine import Engine
from guacs.access.callers.caller import Caller
from guacs.access.checks import holder_of, roles_in
from guacs.access.grants import EVERY_ASK, WITHOUT_RECORDS, in_order
from guacs.access.tools.explanation import describe_fields, describe_rows, granted
from guacs.protocol.view import Comparison, Grant, RowTest

COLUMNS = ("Who", "Change", "Action", "Property", "Rows", "Shown", "Fields")


class Difference(NamedTuple):
    who: str
    change: str
    action: str
    property: str
    rows: str | None = None
    shown: str | None = None
    fields: str | None = None


def differences(old: Engine, new: Engine, callers: Sequence[Caller]) -> Iterator[Difference]:
    """For a holder of each role, for each caller, and for each other name that a policy singles out."""
    singled_out = {
        literal.text
        for document in (*old.documents, *new.documents)
        for designator, literal in model.comparisons(document)
        if designator.attribute_id == names.SUBJECT_ID
    }
    others = [Caller(name, roles=()) for name in sorted(singled_out - {each.name for each in callers})]
    for caller in (*map(holder_of, sorted({*roles_in(old), *roles_in(new)})), *callers, *others):
        before, after = granted(old, caller), granted(new, caller)
        for ask in EVERY_ASK:
            for change, ours, theirs in (("gains", after[ask], before[ask]), ("loses", before[ask], after[ask])):
                if ask[1] not in WITHOUT_RECORDS:
                    yield from (Difference(caller.name, change, *ask, *each) for each in _beyond(ours, theirs))
                elif ours and not theirs:
                    yield Difference(caller.name, change, *ask)


def _beyond(ours: Iterable[Grant], theirs: Sequence[Grant]) -> Iterator[tuple[str, str, str]]:
    """The rows, manner and fields that our grants show and theirs do not."""
    fields: dict[tuple[str, str], list[str]] = defaultdict(list)
    for grant in ours:
        for name in in_order(grant.fields):
            masked = name in grant.pseudonyms
            rivals = [each for each in theirs if name in each.fields and (masked or name not in each.pseudonyms)]
            if not _covered(grant.rows, rivals):
                exceptions = "; ".join(describe_rows(each.rows) for each in rivals)
                rows = describe_rows(grant.rows) + (f", except where {exceptions}" if rivals else "")
                fields[rows, "as pseudonyms" if masked else "in clear"].append(name)
    return ((rows, shown, describe_fields(listed)) for (rows, shown), listed in fields.items())


def _covered(rules: Sequence[Sequence[RowTest]], grants: Sequence[Grant]) -> bool:
    """Whether every row that meets the rules is in one of the grants. Each alternative may be in another."""
    for position, rule in enumerate(rules):
        if len(rule) > 1:
            return all(_covered([*rules[:position], [test], *rules[position + 1 :]], grants) for test in rule)
    known = [test for rule in rules for test in rule]
    return any(all(any(_implies(a, b) for a in known for b in rule) for rule in grant.rows) for grant in grants)


def _implies(narrow: RowTest, wide: RowTest) -> bool:
    if narrow.field != wide.field or narrow.comparison not in (Comparison.EQUALS, wide.comparison):
        return False
    match wide.comparison:
        case Comparison.STARTS_WITH:
            return narrow.value.startswith(wide.value)
        case Comparison.ENDS_WITH:
            return narrow.value.endswith(wide.value)
    return narrow.value == wide.value
