"""What the service says of itself and of its nodes."""

import hmac
from collections.abc import Sequence
from typing import NamedTuple

from prometheus_client import generate_latest

from guacs.operations.call import Call
from guacs.operations.context import Context
from guacs.protocol.capacity import NODE_CAPACITY, NodeCapacity
from guacs.protocol.disclosure import Disclosure, Permission
from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.properties import METRICS
from guacs.protocol.view import Action
from guacs.store.history import changelog
from guacs.store.monitoring.capacities import read_capacities


class Description(NamedTuple):
    resource_id: str
    name: str


def permissions(call: Call) -> list[Permission]:
    """Refuses a caller who has none. Any grant at all lets a caller read about the service."""
    if not (granted := call.context.gate.permissions(call.caller)):
        call.require(Action.READ, JOB_HISTORY)  # for the gate's own explanation
    return granted


def disclosure(call: Call) -> Disclosure:
    site, granted = call.context.site, tuple(permissions(call))
    caller, stamp = call.caller, _stamp(call, granted)
    return Disclosure(site.name, caller.name, site.zone.key, site.currency, granted, stamp, caller.user)


def _stamp(call: Call, granted: Sequence[Permission]) -> str:
    """Keyed, so that it tells nothing of the row rules but that they changed."""
    database = call.context.database
    grants = sorted(
        repr((each.action, each.property, sorted(grant.fields), sorted(grant.pseudonyms), grant.rows))
        for each in granted
        for grant in call.view(each.action, each.property).grants
    )
    state = repr((call.caller.name, grants, changelog.retractions(database)))
    return hmac.new(database.key("disclosure stamps"), state.encode(), "sha256").hexdigest()[:24]


def describe(call: Call) -> Description:
    permissions(call)
    return Description(call.context.database.resource_id, call.context.site.name)


def capacities(call: Call) -> list[NodeCapacity]:
    return read_capacities(call.context.database, call.require(Action.READ, NODE_CAPACITY))


def metrics(call: Call) -> bytes:
    """In Prometheus's text format."""
    call.require(Action.READ, METRICS)
    return generate_latest(call.context.metrics.registry)


def check_health(context: Context) -> None:
    """Raises ServiceUnavailable unless all is well. Anyone may ask."""
    context.write_probe.check()
