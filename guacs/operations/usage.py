"""Measure usage by group."""

import time
from collections.abc import Sequence
from contextlib import suppress

from guacs.operations.call import Call
from guacs.operations.history import require_history
from guacs.protocol.errors import AccessDenied, InvalidValue, LimitExceeded
from guacs.protocol.events import Topic
from guacs.protocol.keys import key_named
from guacs.protocol.measures import DEFAULT_MEASURES, MEASURES, measure_named, with_parts
from guacs.protocol.selection import EVERYTHING, Selection
from guacs.protocol.usage import CountAt, Summary, Usage
from guacs.protocol.view import Action
from guacs.store.columns.question import Question
from guacs.store.columns.summaries import summarize

MAX_KEYS = 8


def summarize_usage(
    call: Call,
    keys: Sequence[str],
    selection: Selection,
    measures: Sequence[str] = (),
    *,
    count_at: CountAt = "run",
    total: bool = False,
) -> Summary:
    """A measure that the caller's views do not show is left out."""
    site, question = call.context.site, _question(call, keys, selection, measures, count_at)
    groups, overall = summarize(call.context.database, call.context.columns, question, site.zone, total=total)
    call.records, call.fields = len(groups), question.fields
    return Summary(tuple(question.by), groups, question.zone.key, site.currency, overall, count_at)


def count_outcomes(call: Call) -> Usage:
    """Of the whole history."""
    require_history(call).require("Status")
    context, question = call.context, _question(call, (), EVERYTHING, ("Completed", "Failed", "Aborted"), "end")
    return summarize(context.database, context.columns, question, context.site.zone)[0][0]


def _question(
    call: Call, keys: Sequence[str], selection: Selection, measures: Sequence[str], count_at: CountAt
) -> Question:
    view, by = require_history(call), tuple(map(key_named, keys))
    if len(by) > MAX_KEYS:
        raise LimitExceeded(f"the request has {len(by):,} keys to group by, and the limit is {MAX_KEYS}")
    if len(set(by)) < len(by):
        raise InvalidValue(f"a key to group by is given twice in {', '.join(by)}")
    asked = set(map(measure_named, measures or DEFAULT_MEASURES))
    wanted, scope, running = [name for name in MEASURES if name in asked], call.scope(view, selection), None
    if any(MEASURES[name].running for name in with_parts(wanted)):
        # Open runs count only where the caller's view of them can answer the same filters.
        with suppress(AccessDenied):
            running = call.scope(call.require(Action.SUBSCRIBE, Topic.STARTED), selection)
    progress, zone = call.view(Action.SUBSCRIBE, Topic.CURRENT_STATUS), selection.zone(call.context.site.zone)
    return Question(scope, by, wanted, zone, int(time.time()), count_at, running, progress)
