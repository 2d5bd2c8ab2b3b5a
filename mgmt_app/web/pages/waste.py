"""Cores that were held and not used, and time that was asked for and not needed."""

from dataclasses import astuple
from typing import Any

from guacs.protocol.errors import LimitExceeded
from guacs.protocol.properties import NODE_SAMPLES
from guacs.protocol.view import Action
from mgmt_app.alerts.recent import MAX_RUNS
from mgmt_app.analysis.survey import Coverage, Survey, survey
from mgmt_app.analysis.waste import IDLE_BELOW
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.sites import Member
from mgmt_app.web.page_request import ROWS_PER_PAGE, PageRequest

_SAMPLED = 500
_MAX_LISTED = 5000


def idle(request: PageRequest) -> dict[str, Any]:
    selection, listed = request.selection, request.page_number * ROWS_PER_PAGE
    if listed > _MAX_LISTED:
        raise LimitExceeded(f"the list ends at job {_MAX_LISTED:,}; choose a shorter period, a project or a user")

    def at(member: Member) -> tuple[Survey, bool]:
        disclosure = member.disclosure()
        found = survey(member.client, disclosure, selection, _SAMPLED, listed)
        return found, bool(disclosure.permission(Action.READ, NODE_SAMPLES))

    by_site = {}
    for site, (found, sees_samples) in request.needed(request.federation.ask(at)).items():
        by_site[site] = found
        if not sees_samples:
            message = f"{site} withholds its nodes' samples, so its jobs are judged by their records alone."
            request.note(Gap(site, Cause.WITHHELD, message))
    request.note_withheld(("CpuTime", "WallTime", "Processors"))
    unused = [(site, each) for site, found in by_site.items() for each in found.idle]
    uneven = [(site, each) for site, found in by_site.items() for each in found.unbalanced]
    unused.sort(key=lambda found: -(found[1].idle_core_hours or 0))
    count = sum(found.idle_jobs for found in by_site.values())
    return {
        "idle": request.page_of(unused)[0],
        "more": listed < min(count, _MAX_LISTED),
        "count": count,
        "core_hours": sum(found.idle_core_hours for found in by_site.values()),
        "unbalanced": sorted(uneven, key=lambda found: -found[1].lost),
        "coverage": Coverage(*map(sum, zip(*(astuple(found.coverage) for found in by_site.values()), strict=True))),
        "idle_below": IDLE_BELOW,
    }


def requests(request: PageRequest) -> dict[str, Any]:
    by_site = request.needed(request.federation.ask(lambda member: request.context.forecaster(member).request_advice()))
    request.note_withheld(("UserName", "RequestedTime", "WallTime"))
    advice = [(site, each) for site, found in by_site.items() for each in found]
    advice.sort(key=lambda found: (found[1].suggested - found[1].requested) * found[1].jobs)
    rows, more = request.page_of(advice)
    return {"advice": rows, "more": more, "latest": MAX_RUNS}
