"""Every address of the console. Those that begin with an underscore are parts of pages, and may change."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from mgmt_app.web.page_request import JOB_FILTERS, PageRequest
from mgmt_app.web.pages import (
    alerts,
    compare,
    documents,
    hosts,
    job,
    jobs,
    live,
    overview,
    projects,
    sites,
    usage,
    waste,
)


@dataclass(frozen=True)
class Page:
    """`answer` gives what the template shows or, where there is no template, the response.

    Every page takes `view` and the shared filters. `parameters` are all the others that it takes, or None
    where `answer` checks them.
    """

    path: str
    answer: Callable[[PageRequest], dict[str, Any] | Response]
    template: str = ""
    section: str = ""
    parameters: tuple[str, ...] | None = ()

    @property
    def is_whole(self) -> bool:
        return bool(self.section)


ROUTES = (
    Page("/", overview.home, "overview.html", "Overview", ("stack",)),
    Page("/overview", overview.overview, "overview.html", "Overview", ("stack",)),
    Page("/me", projects.own_usage, "me.html", "My usage", ("stack",)),
    Page("/usage", usage.usage, "usage.html", "Usage", (*usage.PARAMETERS, "page")),
    Page("/usage.csv", usage.usage_csv, parameters=usage.PARAMETERS),
    Page("/projects", projects.projects, "unit.html", "Projects", ("page",)),
    Page("/unit", projects.unit, "unit.html", "Projects", ("name", "stack", "page")),
    Page("/project", projects.project, "project.html", "Projects", ("name", "stack", "page")),
    Page("/report", documents.yearly_report, "page.html", "Overview", ("year",)),
    Page("/statement", documents.statement, "page.html", "Projects", ("name", "month")),
    Page("/jobs", jobs.jobs, "jobs.html", "Jobs", (*JOB_FILTERS, "page", "after")),
    Page("/jobs.csv", jobs.jobs_csv, parameters=JOB_FILTERS),
    Page("/jobs/compare", compare.compare, "compare.html", "Jobs", (*JOB_FILTERS, "sort", "page")),
    Page("/jobs/idle", waste.idle, "idle.html", "Jobs", ("page",)),
    Page("/jobs/requests", waste.requests, "requests.html", "Jobs", ("page",)),
    Page("/job", job.job, "job.html", "Jobs", ("id", "end", "execution", "node", "keep")),
    Page("/hosts", hosts.hosts, "hosts.html", "Hosts", ("sort", "step", "page")),
    Page("/host", hosts.host, "host.html", "Hosts", ("name", "hours", "keep")),
    Page("/live", live.live, "live.html", "Live", ("events",)),
    Page("/alerts", alerts.alerts, "alerts.html", "Alerts"),
    Page("/sites", sites.sites, "sites.html", "Sites"),
    Page("/api/forecast", live.forecast, parameters=None),
    Page("/_parts/events", live.events, "parts/events.html", parameters=("events",)),
    Page("/_parts/running", live.running, "parts/running.html", parameters=("events",)),
    Page("/_parts/alerts", alerts.holding, "parts/alerts.html"),
    Page("/_parts/alert-banner", alerts.holding, "parts/alert_banner.html", parameters=("kind", "subject")),
    Page("/_parts/statements", documents.statements, "parts/statements.html", parameters=("name",)),
    Page("/_parts/quotas", alerts.quotas, "parts/quotas.html"),
)
