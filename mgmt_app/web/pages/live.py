"""What is happening now, and what the history says about how long it will take."""

from typing import Any

from starlette.responses import JSONResponse, Response

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Topic
from guacs.protocol.record import Record, parse_record
from guacs.protocol.view import Action
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.sites import Member
from mgmt_app.forecast.forecasts import Progress
from mgmt_app.web.page_request import NotFound, PageRequest

_EVENTS_SHOWN = 100
_RUNNING_SHOWN = 200
_KINDS = {"all": None, "failures": Topic.FAILED}


def live(request: PageRequest) -> dict[str, Any]:
    # Subscribe before the page is seen, so that nothing that happens after that is missed.
    request.context.feeds.latest(list(request.federation.members))
    return {"events": request.choice("events", _KINDS)}


def events(request: PageRequest) -> dict[str, Any]:
    sites, topic = list(request.federation.members), _KINDS[request.choice("events", _KINDS)]
    arrivals = [each for each in request.noted(request.context.feeds.latest(sites)) if topic in (None, each.topic)]
    ways = request.context.feeds.ways()
    return {"arrivals": arrivals[:_EVENTS_SHOWN], "ways": {site: ways[site] for site in sites}}


def running(request: PageRequest) -> dict[str, Any]:
    def jobs_at(member: Member) -> list[tuple[Record, Progress | None]] | None:
        disclosure = member.disclosure()
        if not disclosure.permission(Action.SUBSCRIBE, Topic.STARTED):
            return None
        jobs = [job.record for job in member.client.running_jobs()]
        if not (jobs and disclosure.permission()):
            return [(job, None) for job in jobs]
        return list(zip(jobs, request.context.forecaster(member).progress(jobs, request.now), strict=True))

    rows = []
    for site, jobs in request.needed(request.federation.ask(jobs_at)).items():
        if jobs is None:
            request.note(Gap(site, Cause.WITHHELD, f"{site} withholds its running jobs."))
        rows += [(site, job, progress) for job, progress in jobs or ()]
    rows.sort(key=lambda row: (not (row[2] and row[2].overdue), row[1].start_time or request.now))
    return {"rows": rows[:_RUNNING_SHOWN], "count": len(rows)}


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
