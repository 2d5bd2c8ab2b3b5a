"""What needs attention, and how much of each quota is spent. Looking here sends nothing to anyone."""

from typing import Any

from mgmt_app.alerts.alert import Alert, Kind
from mgmt_app.quotas import quota_statuses
from mgmt_app.web.page_request import PageRequest


def alerts(request: PageRequest) -> dict[str, Any]:
    return {"has_quotas": bool(request.context.federation.settings.quotas)}


def holding(request: PageRequest) -> dict[str, Any]:
    found = [
        alert
        for alert in request.needed(request.context.alerts())
        if alert.site in (None, *request.federation.members)
        and request.get("kind") in (None, alert.kind)
        and request.get("subject") in (None, alert.subject)
    ]
    return {"alerts": [(alert, _link(request, alert)) for alert in found]}


def quotas(request: PageRequest) -> dict[str, Any]:
    statuses = quota_statuses(request.context.federation)
    request.note(*(gap for status in statuses for gap in status.gaps))
    return {"statuses": statuses, "warning": request.context.federation.settings.alerts.quota_percent}


def _link(request: PageRequest, alert: Alert) -> str:
    match alert.kind:
        case Kind.FAILING_HOST:
            return request.link("/host", site=alert.site, name=alert.subject)
        case Kind.LONG_JOB:
            return request.link("/job", site=alert.site, id=alert.subject)
        case Kind.SILENT_SOURCE | Kind.STALE_JOBS:
            return request.link("/sites")
        case Kind.GRANT:
            return request.link("/jobs", site=alert.site, project=alert.subject)
        case Kind.QUOTA:
            return f"{request.link('/alerts')}#quotas"
