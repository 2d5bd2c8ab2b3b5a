"""One job: why it failed or was slow, its executions, and what each of its nodes was doing."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from guacs.protocol.correlation import Allocation, Filters, Node
from guacs.protocol.errors import LimitExceeded, counted, quoted
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.properties import EXECUTION, NODE_SAMPLES
from guacs.protocol.record import FIELD, FIELDS, Record
from guacs.protocol.selection import Selection
from guacs.protocol.values import BYTES, DURATION, JOULES
from guacs.protocol.view import Action
from mgmt_app.analysis.findings import earlier_runs, ended_badly, explain
from mgmt_app.analysis.job_ids import ids_meant
from mgmt_app.analysis.levels import of_allocation, of_executions, of_nodes
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.sites import Member
from mgmt_app.reports import figures
from mgmt_app.web import wording
from mgmt_app.web.node_charts import node_charts
from mgmt_app.web.page_request import NotFound, PageRequest

_NODES_DRAWN = 4
_JOULES_PER_KWH = 3_600_000
_POINTS = (200, 20, 0)
_PROPERTIES = {NODE_SAMPLES: "its nodes' samples", EXECUTION: "executions"}


def job(request: PageRequest) -> dict[str, Any]:
    member, allocation = request.member, _find(request)
    request.note_withheld(list(FIELD))
    for name, words in _PROPERTIES.items():
        if not member.disclosure().permission(Action.READ, name):
            request.note(Gap(member.name, Cause.WITHHELD, f"{member.name} withholds {words}."))
    executions, chosen = of_executions(allocation), request.get("execution")
    level = of_allocation(allocation)
    if chosen:
        matching = [item for item in executions if item.execution and item.execution.execution_id == chosen]
        if not matching:
            raise NotFound(f"this job has no execution {quoted(chosen)}")
        level = matching[0]
    nodes = of_nodes(level)
    drawn: list[Node] = [node for node in level.nodes if node.series and request.get("node") in (None, node.name)]
    return {
        "site": member.name,
        "allocation": allocation,
        "ended_badly": ended_badly(allocation.record),
        "fields": list(_fields(request, allocation.record)),
        "findings": explain(allocation, earlier_runs(member.client, allocation.record)),
        "progress": request.context.forecaster(member).progress([allocation.record])[0] if allocation.running else None,
        "executions": executions,
        "level": level,
        "nodes": nodes,
        "charts": {node.name: node_charts(node.series, request.zone) for node in drawn[:_NODES_DRAWN]},
        "undrawn": max(len(drawn) - _NODES_DRAWN, 0),
    }


def _find(request: PageRequest) -> Allocation:
    """With no `end`, the running job of that id, or else its latest run."""
    job_id, member = request.require("id"), request.member
    end = request.moment("end")
    until = end and end + timedelta(seconds=1)
    selection = Selection(job=job_id, source=request.get("source"), since=end, until=until)
    if found := _correlated(member, selection, running=end is None):
        return found[0]
    meant = list(ids_meant(member.client, replace(selection, job=None), job_id))
    if len(meant) > 1:
        ids = f"{quoted(meant[0])} and {counted(len(meant) - 1, 'other')}"
        raise NotFound(f"{quoted(job_id)} begins the ids of several jobs, {ids}; give it as Job id under Jobs")
    if meant and (found := _correlated(member, replace(selection, job=meant[0]), running=end is None)):
        return found[0]
    raise NotFound(f"{member.name} has no job {quoted(job_id)} that we may see")


def _correlated(member: Member, selection: Selection, running: bool) -> list[Allocation]:
    """A job on very many nodes gets coarser charts, or none, and still has a page."""
    monitoring = Monitoring(member.client)
    *finer, coarsest = (Filters(selection=selection, last=1, points=points, running=running) for points in _POINTS)
    for filters in finer:
        try:
            return monitoring.correlate(filters)
        except LimitExceeded:
            continue
    return monitoring.correlate(coarsest)


def _fields(request: PageRequest, record: Record) -> Iterator[tuple[str, str]]:
    for field in FIELDS:
        if (value := getattr(record, field.attribute)) is None:
            continue
        if isinstance(value, datetime):
            yield field.name, wording.moment(value, request.zone)
        elif field.kind in (DURATION, BYTES):
            yield field.name, (figures.duration if field.kind is DURATION else wording.size)(value)
        elif field.kind is JOULES:
            yield field.name, f"{figures.number(value / _JOULES_PER_KWH)} kWh"
        elif field.name == "Charge":
            yield field.name, f"{figures.money(record.charge)} {request.member.disclosure().currency or ''}"
        else:
            yield field.name, str(value)
