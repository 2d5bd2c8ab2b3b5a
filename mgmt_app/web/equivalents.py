"""The `guacs report` command and the JSON addresses that give a page's figures."""

import shlex
from collections.abc import Sequence
from urllib.parse import urlencode

from guacs.protocol.selection import FIELD_OF_FILTER, Selection, choices
from mgmt_app.federation.totals import SITE_KEY
from mgmt_app.reports.steps import written
from mgmt_app.reports.survey import Survey
from mgmt_app.web.scope import all_of, xpath_text

_WITH_NO_OPTION = ("name", "grid_id", "command")


def command(survey: Survey, by: Sequence[str], measure: str) -> str:
    """That of a federation needs GUACS_FEDERATION, and that of one site GUACS_TOKEN."""
    options, tests = [("by", ",".join(by)), ("show", measure)], []
    for name, value in _filters(survey.selection):
        if name in _WITH_NO_OPTION:
            tests.append(f"g:{FIELD_OF_FILTER[name]} = {xpath_text(value)}")
        elif name == "where":
            tests.append(value)
        else:
            options.append((name, value))
    if where := all_of(tests):
        options.append(("where", where))
    if len(survey.federation.members) == 1:
        options.append(("url", survey.federation.home.entry.url))
    return shlex.join(["guacs", "report", *(word for name, value in options for word in (f"--{name}", value))])


def addresses(survey: Survey, by: Sequence[str], measure: str) -> dict[str, str]:
    """By site, since each answers for itself."""
    parameters = [("by", ",".join(key for key in by if key != SITE_KEY)), ("show", measure)]
    parameters += [(name.replace("_", "-"), value) for name, value in _filters(survey.selection)]
    query = urlencode([(name, value) for name, value in parameters if value], safe=",")
    return {
        name: f"{member.entry.url.rstrip('/').removesuffix('/guacs')}/api/v1/usage?{query}"
        for name, member in survey.federation.members.items()
    }


def _filters(selection: Selection) -> list[tuple[str, str]]:
    names = (*FIELD_OF_FILTER, "host", "cluster", "unit", "where")
    bounds = [(name, written(bound)) for name in ("since", "until") if (bound := getattr(selection, name))]
    return [*((name, value) for name in names for value in choices(getattr(selection, name))), *bounds]
