"""Usage by group, as `guacs report` gives it."""

from collections.abc import Iterable
from typing import NamedTuple, get_args
from urllib.parse import quote

from guacs.operations import usage
from guacs.operations.history import require_history
from guacs.protocol.keys import KEYS
from guacs.protocol.measures import MEASURES, with_parts
from guacs.protocol.usage import CountAt, Summary, count_at_named
from guacs.service.api.endpoint import CSV, Endpoint, Reply, Request, json_reply, objects
from guacs.service.api.parameters import SELECTION, Parameter, Schema, flag, number, selection_of
from guacs.service.api.schemas import BOOLEAN, INTEGER, TEXT, array, members, named, nullable
from guacs.tabular.omissions import Omission, in_one_line, omissions, that_matter
from guacs.tabular.record_csv import rows_csv
from guacs.tabular.report import Layout, Report, names_in


def _one_of(names: Iterable[str]) -> Schema:
    return {**TEXT, "enum": list(names)}


_PARAMETERS = (
    Parameter("by", "What to group by. Commas may separate several.", str, _one_of(["user", "project", *KEYS]), True),
    Parameter("show", "These measures, in place of the usual ones. Commas likewise.", str, _one_of(MEASURES), True),
    Parameter("sort", "Largest first by this measure. It need not be shown.", str, _one_of(MEASURES)),
    number("top", "Only this many of the largest groups."),
    flag("total", "End with the total of all the groups, shown or not."),
    Parameter("count-at", "Count usage while it ran, or at its end.", count_at_named, _one_of(get_args(CountAt))),
    *SELECTION,
)


class _Answer(NamedTuple):
    summary: Summary
    report: Report
    left_out: list[Omission]
    note: str


def _answer(request: Request) -> _Answer:
    call, given = request.call, request.given
    layout = Layout.of(given.get("show", ()), given.get("sort"), given.get("top"), given.get("total", False))
    summary = usage.summarize_usage(
        call,
        names_in(given.get("by", ())),
        selection_of(given),
        with_parts(["Jobs", *layout.measures]),
        count_at=given.get("count-at", "run"),
        total=layout.total,
    )
    found = omissions(summary, layout.measures, require_history(call).fields)
    left_out = that_matter(found, summary.groups, layout.named)
    return _Answer(summary, Report.of(summary, layout), left_out, in_one_line(call.context.site.name, left_out))


def as_json(request: Request) -> Reply:
    summary, report, left_out, note = _answer(request)
    return json_reply(
        groups=objects(report.columns, report.rows()),
        timezone=summary.timezone,
        currency=summary.currency,
        left_out=left_out,
        note=note or None,
        more_groups=report.left_out,
        row_rules=require_history(request.call).has_row_rules,
    )


def as_csv(request: Request) -> Reply:
    _, report, _, note = _answer(request)
    headers = {"Guacs-Left-Out": quote(note, safe=" ,;()`'")} if note else {}
    return Reply(rows_csv(report.columns, report.rows()), headers)


_USAGE = members(
    {
        "groups": array(named("Group")),
        "timezone": TEXT,
        "currency": nullable(TEXT),
        "left_out": array(members({"measure": _one_of(MEASURES), "withheld": array(TEXT), "runs": TEXT})),
        "note": {**nullable(TEXT), "description": "left_out, in words"},
        "more_groups": {**INTEGER, "description": "How many `top` has cut off"},
        "row_rules": {**BOOLEAN, "description": "Whether policy may hide some jobs from you"},
    }
)
ENDPOINTS = [
    Endpoint("/usage", "SummarizeUsage", "Usage by group", as_json, require_history, _USAGE, _PARAMETERS),
    Endpoint("/usage.csv", "SummarizeUsage", "Those groups as CSV", as_csv, require_history, TEXT, _PARAMETERS, CSV),
]
