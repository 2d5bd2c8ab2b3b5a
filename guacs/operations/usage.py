"""Sum usage."""

from collections.abc import Sequence

from guacs.operations.call import Call
from guacs.operations.history import require_history
from guacs.protocol.errors import InvalidValue, LimitExceeded
from guacs.protocol.selection import Selection
from guacs.protocol.usage import SUMS, Summary, Usage, field_of_key, key_named
from guacs.store.columns.summaries import summarize
from guacs.store.plans.projection import Scope

_MAX_KEYS = 8


def summarize_usage(call: Call, keys: Sequence[str], selection: Selection) -> Summary:
    view, site = require_history(call), call.context.site
    by = tuple(map(key_named, keys))
    if len(by) > _MAX_KEYS:
        raise LimitExceeded(f"the request has {len(by):,} keys to group by, and the limit is {_MAX_KEYS}")
    if len(set(by)) < len(by):
        raise InvalidValue(f"a key to group by is given twice in {', '.join(by)}")
    zone = selection.zone(site.zone).key
    groups = summarize(call.context.database, call.scope(view, selection), by, zone)
    summed = (needs for needs in SUMS.values() if view.fields.issuperset(needs))
    call.records, call.fields = len(groups), set(map(field_of_key, by)).union(*summed)
    return Summary(by, groups, zone, site.currency)


def count_outcomes(call: Call) -> Usage:
    """Of the whole history."""
    view = require_history(call)
    view.require("Status")
    return summarize(call.context.database, Scope(view), (), call.context.site.zone.key)[0]
