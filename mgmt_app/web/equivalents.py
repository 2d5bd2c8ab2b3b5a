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
    options = _filters(survey.selection)
    tests = [
        f"g:{FIELD_OF_FILTER[name]} = {xpath_text(options.pop(name))}" for name in _WITH_NO_OPTION if name in options
    ]
    if where := all_of([*tests, *filter(None, [options.pop("where", None)])]):
        options["where"] = where
    if len(survey.federation.members) == 1:
        options["url"] = survey.federation.home.entry.url
    options = {"by": ",".join(by), "show": measure} | options
    return shlex.join(["guacs", "report", *(word for name, value in options.items() for word in (f"--{name}", value))])


def addresses(survey: Survey, by: Sequence[str], measure: str) -> dict[str, str]:
    """By site, since each answers for itself."""
    parameters = {"by": ",".join(key for key in by if key != SITE_KEY), "show": measure} | _filters(survey.selection)
    query = urlencode({name.replace("_", "-"): value for name, value in parameters.items() if value}, safe=",")
    return {
        name: f"{member.entry.url.rstrip('/').removesuffix('/guacs')}/api/v1/usage?{query}"
        for name, member in survey.federation.members.items()
    }


def _filters(selection: Selection) -> dict[str, str]:
    named = {name: choices(getattr(selection, name)) for name in (*FIELD_OF_FILTER, "host", "cluster", "unit", "where")}
    bounds = {name: written(bound) for name in ("since", "until") if (bound := getattr(selection, name))}
    return {name: values[0] for name, values in named.items() if values} | bounds
