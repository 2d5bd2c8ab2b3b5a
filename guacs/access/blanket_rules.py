"""A rule that permits reading any property must not open the bank to a caller whose grants withhold something.

Balances and statements tell of grants, refunds, adjustments and deleted runs, which no part of the history does.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from authz import names
from authz.context import Decision, Result
from guacs.access.grants import Ask, grants_of
from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.properties import BALANCE, STATEMENT
from guacs.protocol.view import WHOLE_VIEW, Action

REFUSAL = f"a rule for any property gives this one only beside all of {JOB_HISTORY}; name it in a rule of its own"

_BANK = ((Action.READ, BALANCE), (Action.READ, STATEMENT))
_HISTORY = (Action.READ, JOB_HISTORY)
# Only a rule that does not name its properties can permit this one.
_UNNAMED = (Action.READ, "urn:guacs:any-other-property")


def decided(decide: Callable[[Sequence[Ask]], Sequence[Result]], asks: Sequence[Ask]) -> list[Result]:
    """The results of `decide`, less what such rules give of Balance and Statement."""
    if not any(ask in _BANK for ask in asks):
        return list(decide(asks))
    *results, history, blanket = decide([*asks, _HISTORY, _UNNAMED])
    with suppress(InvalidValue):
        if grants_of(history, _HISTORY) == WHOLE_VIEW.grants:
            return results
    for place, own in enumerate(results):
        if asks[place] in _BANK and own.decision is Decision.PERMIT and blanket.obligations:
            named = tuple((Counter(own.obligations) - Counter(blanket.obligations)).elements())
            refused = Result(Decision.NOT_APPLICABLE, names.OK, REFUSAL)
            results[place] = replace(own, obligations=named) if named else refused
    return results
