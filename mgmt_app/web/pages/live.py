"""What is happening now, and what the history says about how long it will take."""

from typing import Any

from starlette.responses import JSONResponse, Response

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Topic
from guacs.protocol.record import Record, parse_record
from guacs.protocol.view import Action
from mgmt_app.answers import Cause, Gap
from mgmt_app.federation import Member
from mgmt_app.forecast.outlook import Progress
from mgmt_app.web.visit import NotFound, Visit

_EVENTS_SHOWN = 100
_RUNNING_SHOWN = 200
_KINDS = {"all": None, "failures": Topic.FAILED}


def live(visit: Visit) -> dict[str, Any]:
    # Subscribe before the page is seen, so that nothing that happens after that is missed.
    visit.desk.feeds.latest(list(visit.federation.members))
    return {"events": visit.choice("events", _KINDS)}


def events(visit: Visit) -> dict[str, Any]:
    sites, topic = list(visit.federation.members), _KINDS[visit.choice("events", _KINDS)]
    arrivals = [each for each in visit.noted(visit.desk.feeds.latest(sites)) if topic in (None, each.topic)]
    ways = visit.desk.feeds.ways()
    return {"arrivals": arrivals[:_EVENTS_SHOWN], "ways": {site: ways[site] for site in sites}}


def running(visit: Visit) -> dict[str, Any]:
    def jobs_at(member: Member) -> list[tuple[Record, Progress | None]] | None:
        disclosure = member.disclosure()
        if not disclosure.permission(Action.SUBSCRIBE, Topic.STARTED):
            return None
        jobs = [job.record for job in member.client.running_jobs()]
        if not (jobs and disclosure.permission()):
            return [(job, None) for job in jobs]
        return list(zip(jobs, visit.desk.outlook(member).progress(jobs, visit.now), strict=True))

    rows = []
    for site, jobs in visit.needed(visit.federation.ask(jobs_at)).items():
        if jobs is None:
            visit.note(Gap(site, Cause.WITHHELD, f"{site} withholds its running jobs."))
        rows += [(site, job, progress) for job, progress in jobs or ()]
    rows.sort(key=lambda row: (not (row[2] and row[2].overdue), row[1].start_time or visit.now))
    return {"rows": rows[:_RUNNING_SHOWN], "count": len(rows)}


def forecast(visit: Visit) -> Response:
    """The columns of `guacs forecast predict`, for the job whose fields are in the address."""
    fields = [(name, text) for name, text in visit.given.items() if name not in ("view", "site")]
    if not fields:
        raise InvalidValue("describe the job by fields of the record, as in ?UserName=alice&JobName=blast")
    job, outlook = parse_record(fields), visit.desk.outlook(visit.member)
    if (found := outlook.forecast(job)) is None:
        raise NotFound("the history is empty and the job has no RequestedTime, so there is nothing to forecast from")
    answer = {"Site": visit.member.name, "Forecast": round(found.seconds, 1), "Typical": round(found.typical, 1)}
    answer |= {"Method": found.method, "Basis": found.basis, "Slo": outlook.slo}
    return JSONResponse(answer | ({"Notice": outlook.notice} if outlook.notice else {}))
