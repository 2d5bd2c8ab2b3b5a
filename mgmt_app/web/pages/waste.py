"""Cores that were held and not used, and time that was asked for and not needed."""

import time
from dataclasses import dataclass, field
from typing import Any

from guacs.protocol.correlation import Allocation, Filters
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.properties import NODE_SAMPLES
from guacs.protocol.view import Action
from mgmt_app.alerts.recent import MAX_RUNS
from mgmt_app.analysis import waste
from mgmt_app.analysis.periods import allocation_pages
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.sites import Member
from mgmt_app.web.page_request import ROWS_PER_PAGE, PageRequest

_LATEST = 200
_SHARE_OF_TIMEOUT = 1 / 3


@dataclass
class _Waste:
    """What was found at one site."""

    idle: list[waste.Efficiency] = field(default_factory=list)
    unbalanced: list[waste.Imbalance] = field(default_factory=list)
    looked_at: int = 0
    judged: int = 0
    gaps: list[Gap] = field(default_factory=list)

    def add(self, allocations: list[Allocation]) -> None:
        self.idle += waste.idle_allocations(allocations)
        self.unbalanced += waste.unbalanced_allocations(allocations)
        self.looked_at += len(allocations)
        self.judged += sum(waste.efficiency(each) is not None for each in allocations)


def _waste_at(member: Member, filters: Filters, deadline: float) -> _Waste:
    found, site, monitoring = _Waste(), member.name, Monitoring(member.client)
    if not member.disclosure().permission(Action.READ, NODE_SAMPLES):
        message = f"{site} withholds its nodes' samples, so its jobs are judged by their records alone."
        found.gaps.append(Gap(site, Cause.WITHHELD, message))
    for page in allocation_pages(monitoring, filters) if filters.selection.since else [monitoring.correlate(filters)]:
        if found.looked_at and time.monotonic() > deadline:
            cut = f"There was time for only the latest {found.looked_at:,} of {site}'s jobs in this period"
            found.gaps.append(Gap(site, Cause.LACKING, f"{cut}; guacs analyze --idle --since reads them all."))
            break
        found.add(page)
    return found


def idle(request: PageRequest) -> dict[str, Any]:
    filters = Filters(selection=request.selection, last=_LATEST, metrics=waste.CPU_METRICS, points=1)
    deadline = time.monotonic() + request.federation.settings.timeout * _SHARE_OF_TIMEOUT
    by_site = request.needed(request.federation.ask(lambda member: _waste_at(member, filters, deadline)))
    unused = [(site, each) for site, found in by_site.items() for each in found.idle]
    uneven = [(site, each) for site, found in by_site.items() for each in found.unbalanced]
    for found in by_site.values():
        for gap in found.gaps:
            request.note(gap)
    request.note_withheld(("CpuTime", "WallTime", "Processors"))
    return {
        "idle": sorted(unused, key=lambda found: -(found[1].idle_core_hours or 0))[:ROWS_PER_PAGE],
        "unbalanced": sorted(uneven, key=lambda found: -found[1].lost)[:ROWS_PER_PAGE],
        "looked_at": sum(found.looked_at for found in by_site.values()),
        "judged": sum(found.judged for found in by_site.values()),
        "idle_below": waste.IDLE_BELOW,
    }


def requests(request: PageRequest) -> dict[str, Any]:
    by_site = request.needed(request.federation.ask(lambda member: request.context.forecaster(member).request_advice()))
    request.note_withheld(("UserName", "RequestedTime", "WallTime"))
    advice = [(site, each) for site, found in by_site.items() for each in found]
    advice.sort(key=lambda found: (found[1].suggested - found[1].requested) * found[1].jobs)
    rows, more = request.page_of(advice)
    return {"advice": rows, "more": more, "latest": MAX_RUNS}
