"""Cores that were held and not used, and time that was asked for and not needed."""

from typing import Any

from guacs.protocol.correlation import Allocation, Filters
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.properties import NODE_SAMPLES
from guacs.protocol.view import Action
from mgmt_app.alerts.recent import MOST_RUNS
from mgmt_app.analysis import waste
from mgmt_app.answers import Cause, Gap
from mgmt_app.federation import Member
from mgmt_app.web.visit import ROWS_A_PAGE, Visit

_LATEST = 200


def idle(visit: Visit) -> dict[str, Any]:
    filters = Filters(selection=visit.selection, last=_LATEST, metrics=waste.CPU_METRICS, points=1)

    def latest(member: Member) -> tuple[list[Allocation], bool]:
        may_read = member.disclosure().permission(Action.READ, NODE_SAMPLES)
        return Monitoring(member.client).correlate(filters), bool(may_read)

    unused, uneven, looked_at, judged = [], [], 0, 0
    for site, (allocations, has_samples) in visit.needed(visit.federation.ask(latest)).items():
        unused += [(site, each) for each in waste.idle_allocations(allocations)]
        uneven += [(site, each) for each in waste.unbalanced_allocations(allocations)]
        looked_at += len(allocations)
        judged += sum(waste.efficiency(each) is not None for each in allocations)
        if not has_samples:
            message = f"{site} withholds its nodes' samples, so its jobs are judged by their records alone."
            visit.note(Gap(site, Cause.WITHHELD, message))
    visit.note_withheld(("CpuTime", "WallTime", "Processors"))
    return {
        "idle": sorted(unused, key=lambda found: -(found[1].idle_core_hours or 0))[:ROWS_A_PAGE],
        "unbalanced": sorted(uneven, key=lambda found: -found[1].lost)[:ROWS_A_PAGE],
        "looked_at": looked_at,
        "judged": judged,
        "latest": _LATEST,
        "idle_below": waste.IDLE_BELOW,
    }


def requests(visit: Visit) -> dict[str, Any]:
    by_site = visit.needed(visit.federation.ask(lambda member: visit.desk.outlook(member).request_advice()))
    visit.note_withheld(("UserName", "RequestedTime", "WallTime"))
    advice = [(site, each) for site, found in by_site.items() for each in found]
    advice.sort(key=lambda found: (found[1].suggested - found[1].requested) * found[1].jobs)
    rows, more = visit.page_of(advice)
    return {"advice": rows, "more": more, "latest": MOST_RUNS}
