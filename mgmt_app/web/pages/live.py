"""What is happening now, and what the history says about how long it will take."""

import heapq
from collections.abc import Callable
from itertools import repeat
from typing import Any

from starlette.responses import JSONResponse, Response

from guacs.protocol.errors import InvalidValue, listed
from guacs.protocol.events import Topic
from guacs.protocol.record import FIELD, Record, parse_record
from guacs.protocol.selection import Selection
from guacs.protocol.view import Action
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.sites import Member
from mgmt_app.web.feeds import KEPT_OF_EACH_TOPIC
from mgmt_app.web.page_request import NotFound, PageRequest
from mgmt_app.web.user_context import UnderWay

_SHOWN = 100
_KINDS = {"all": None, "failures": Topic.FAILED}
_FILTERS = ("user", "grid_id", "project", "queue", "source", "cluster")


def live(request: PageRequest) -> dict[str, Any]:
    # Subscribe before the page is seen, so that nothing that happens after that is missed.
    request.context.feeds.latest(list(request.federation.members))
    return {"events": request.choice("events", _KINDS), "kept": KEPT_OF_EACH_TOPIC}


def events(request: PageRequest) -> dict[str, Any]:
    sites, topic = list(request.federation.members), _KINDS[request.choice("events", _KINDS)]
    feeds, passes = request.context.feeds, _test(request)
    arrivals = [each for each in request.noted(feeds.latest(sites)) if topic in (None, each.topic)]
    arrivals = [each for each in arrivals if passes(each.record)]
    return {"arrivals": arrivals[:_SHOWN], "links": {site: feeds.link(site) for site in sites}}


def running(request: PageRequest) -> dict[str, Any]:
    passes, fields = _test(request), Selection(**request.values(_FILTERS)).equalities

    def jobs_at(member: Member) -> tuple[list[UnderWay], list[str]]:
        starts = member.disclosure().permission(Action.SUBSCRIBE, Topic.STARTED)
        withheld = [name for name in fields if name not in starts.fields] if starts else ["its running jobs"]
        return [job for job in request.context.running(member) or () if passes(job.record)], withheld

    rows: list[tuple[str, UnderWay]] = []
    for site, (jobs, withheld) in request.needed(request.federation.ask(jobs_at)).items():
        if withheld:
            request.note(
                Gap(site, Cause.WITHHELD, f"{site} withholds {listed(withheld)}, so none of its jobs is here.")
            )
        rows += zip(repeat(site), jobs)
    return {"rows": heapq.nsmallest(_SHOWN, rows, key=lambda row: row[1].rank()), "count": len(rows)}


def _test(request: PageRequest) -> Callable[[Record], bool]:
    selection = Selection(**request.values(_FILTERS))
    wanted = [(FIELD[name].position, values) for name, values in selection.equalities.items()]
    return lambda job: (
        all(job[position] in values for position, values in wanted)
        and selection.cluster in (None, job.cluster or job.source)
    )


def forecast(request: PageRequest) -> Response:
    """The columns of `guacs forecast predict`, for the job whose fields are in the address."""
    fields = [(name, text) for name, text in request.given.items() if name not in ("view", "site")]
    if not fields:
        raise InvalidValue("describe the job by fields of the record, as in ?UserName=alice&JobName=blast")
    job, forecaster = parse_record(fields), request.context.forecaster(request.member)
    if (found := forecaster.forecast(job)) is None:
        raise NotFound("the history is empty and the job has no RequestedTime, so there is nothing to forecast from")
    answer = {"Site": request.member.name, "Forecast": round(found.seconds, 1), "Typical": round(found.typical, 1)}
    answer |= {"Method": found.method, "Basis": found.basis, "Slo": forecaster.slo}
    return JSONResponse(answer | ({"Notice": forecaster.notice} if forecaster.notice else {}))
