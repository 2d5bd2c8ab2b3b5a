"""Every address of the console. Those that begin with an underscore are parts of pages, and may change."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from mgmt_app.web.page_request import PageRequest
from mgmt_app.web.pages import alerts, hosts, job, jobs, live, overview, sites, usage, waste


@dataclass(frozen=True)
class Page:
    """`answer` gives what the template shows or, where there is no template, the response."""

    path: str
    answer: Callable[[PageRequest], dict[str, Any] | Response]
    template: str = ""
    section: str = ""

    @property
    def is_whole(self) -> bool:
        return bool(self.section)


ROUTES = (
    Page("/", overview.overview, "overview.html", "Overview"),
    Page("/usage", usage.usage, "usage.html", "Usage"),
    Page("/usage.csv", usage.usage_csv),
    Page("/jobs", jobs.jobs, "jobs.html", "Jobs"),
    Page("/jobs.csv", jobs.jobs_csv),
    Page("/jobs/compare", jobs.compare, "compare.html", "Jobs"),
    Page("/jobs/idle", waste.idle, "idle.html", "Jobs"),
    Page("/jobs/requests", waste.requests, "requests.html", "Jobs"),
    Page("/job", job.job, "job.html", "Jobs"),
    Page("/hosts", hosts.hosts, "hosts.html", "Hosts"),
    Page("/host", hosts.host, "host.html", "Hosts"),
    Page("/live", live.live, "live.html", "Live"),
    Page("/alerts", alerts.alerts, "alerts.html", "Alerts"),
    Page("/sites", sites.sites, "sites.html", "Sites"),
    Page("/api/forecast", live.forecast),
    Page("/_parts/events", live.events, "parts/events.html"),
    Page("/_parts/running", live.running, "parts/running.html"),
    Page("/_parts/alerts", alerts.holding, "parts/alerts.html"),
    Page("/_parts/alert-banner", alerts.holding, "parts/alert_banner.html"),
    Page("/_parts/quotas", alerts.quotas, "parts/quotas.html"),
)
