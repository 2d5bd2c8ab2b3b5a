"""Fill in a template. Everything is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from guacs.protocol.errors import counted, listed
from guacs.runtime.units import quantity
from mgmt_app.reports import figures
from mgmt_app.web import measures, periods, plotly_script, wording
from mgmt_app.web.page_request import JOB_FILTERS, SHARED_FILTERS

STATIC = Path(__file__).with_name("static")

_templates = Environment(
    loader=PackageLoader("mgmt_app.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: figures.UNKNOWN if value is None else value,
)
_templates.globals |= {"presets": periods.presets, "unwanted_styles": plotly_script.unwanted_styles}
_templates.globals |= {"SHARED_FILTERS": SHARED_FILTERS, "ALL_FILTERS": SHARED_FILTERS + JOB_FILTERS}
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_templates.filters |= {
    function.__name__: function
    for function in (
        *(counted, listed, measures.summed, measures.failure_rate),
        *(figures.number, wording.amount, wording.job_count, figures.percent, figures.duration),
        *(wording.size, wording.moment, wording.relative, wording.sentence, figures.person, quantity),
    )
}


def render(template: str, status: int, **shown: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(shown), status)
