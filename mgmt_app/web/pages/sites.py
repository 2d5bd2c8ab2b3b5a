"""Each site's health, what it last heard from each Source, and what it discloses to us."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from guacs.protocol.disclosure import Disclosure
from guacs.protocol.properties import ACTIONS
from guacs.protocol.record import FIELD
from guacs.protocol.selection import Selection
from guacs.protocol.view import Action
from mgmt_app.federation.sites import Member
from mgmt_app.web.page_request import PageRequest
from mgmt_app.web.user_context import UnderWay, UserContext


@dataclass(frozen=True)
class Source:
    """`name` is None where the site withholds it. `running` is None where it withholds running jobs."""

    name: str | None
    jobs: int
    running: int | None
    newest: datetime | None


@dataclass(frozen=True)
class Health:
    disclosure: Disclosure
    seconds_to_answer: float
    sources: list[Source]


def sites(request: PageRequest) -> dict[str, Any]:
    health = request.noted(request.context.federation.ask(partial(_health, request.context)))
    properties = [(action, name) for name, actions in ACTIONS.items() for action in actions if action != Action.WRITE]
    return {"health": health, "fields": list(FIELD), "properties": properties}


def _health(context: UserContext, member: Member) -> Health:
    began = time.monotonic()
    disclosure = member.client.disclosure()
    return Health(disclosure, time.monotonic() - began, list(_sources(member, disclosure, context.running(member))))


def _sources(member: Member, disclosure: Disclosure, under_way: list[UnderWay] | None) -> Iterator[Source]:
    jobs: dict[str | None, int] = {}
    newest: dict[str | None, datetime | None] = {}
    history = disclosure.permission()
    by = ["Source"] if history and "Source" in history.fields else []
    for group in member.client.summarize(by, measures=["Jobs"], count_at="end").groups if history else ():
        name = group.keys[0] if by else None
        if group.jobs:
            jobs[name], newest[name] = group.jobs, _newest_run(member, name)
    running: dict[str | None, int] = {}
    for job in under_way or ():
        name = job.record.source if by or not history else None
        running[name] = running.get(name, 0) + 1
        newest[name] = max(filter(None, (newest.get(name), job.updated, job.record.start_time)), default=None)
    for name in sorted({*jobs, *running}, key=str):
        yield Source(name, jobs.get(name, 0), None if under_way is None else running.get(name, 0), newest.get(name))


def _newest_run(member: Member, source: str | None) -> datetime | None:
    runs = list(member.client.records(Selection(source=source), newest_first=True, limit=1))
    return runs[0].end_time if runs else None
