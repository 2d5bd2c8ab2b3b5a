"""Tell what is left of projects' grants."""

import time
from collections.abc import Sequence
from datetime import datetime

from guacs.bank.balances import FINISHED_FIELDS, Views, current_balances, lapsed_projects
from guacs.operations.call import Call
from guacs.protocol.balances import Balance
from guacs.protocol.errors import LimitExceeded
from guacs.protocol.events import Topic
from guacs.protocol.properties import BALANCE
from guacs.protocol.view import Action, View

MAX_PROJECTS = 1000


def require_balances(call: Call) -> View:
    return call.require(Action.READ, BALANCE)


def get_balances(call: Call, projects: Sequence[str] = ()) -> list[Balance]:
    """A project that the caller may not see is like one with no grant."""
    view, context = require_balances(call), call.context
    if len(projects) > MAX_PROJECTS:
        raise LimitExceeded(f"the request names {len(projects):,} projects, and the limit is {MAX_PROJECTS:,}")
    views = Views(view, *(call.view(Action.SUBSCRIBE, topic) for topic in (Topic.STARTED, Topic.CURRENT_STATUS)))
    balances = current_balances(context.site, context.columns, context.price, views, projects, int(time.time()))
    call.records, call.fields = len(balances), {name for each in balances for name in FINISHED_FIELDS[each.measure]}
    return balances


def get_lapsed(call: Call, projects: Sequence[str] = ()) -> dict[str, datetime]:
    """When the last grant ended, for each project that now has none."""
    return lapsed_projects(call.context.site, require_balances(call), projects, int(time.time()))
