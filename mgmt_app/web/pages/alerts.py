"""What needs attention, and how much of each quota is spent. Looking here sends nothing to anyone."""

from typing import Any

from mgmt_app.alerts.alert import Alert, Kind
from mgmt_app.quotas import quota_statuses
from mgmt_app.web.page_request import PageRequest

_SHOWN_OF_A_KIND = 50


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
    by_kind = {kind: [alert for alert in found if alert.kind is kind] for kind in Kind}
    return {
        "alerts": [(alert, _link(request, alert)) for alike in by_kind.values() for alert in alike[:_SHOWN_OF_A_KIND]],
        "count": len(found),
        "unlisted": {
            kind: len(alike) - _SHOWN_OF_A_KIND for kind, alike in by_kind.items() if alike[_SHOWN_OF_A_KIND:]
        },
    }


def quotas(request: PageRequest) -> dict[str, Any]:
    statuses = quota_statuses(request.context.federation)
    request.note(*(gap for status in statuses for gap in status.gaps))
    return {"statuses": statuses, "warning": request.context.federation.settings.alerts.quota_percent}


def _link(request: PageRequest, alert: Alert) -> str:
    match alert.kind:
        case Kind.FAILING_HOST:
            return request.link("/host", site=alert.site, name=alert.subject)
        case Kind.LONG_JOB:
            return request.link("/job", site=alert.site, source=alert.source, id=alert.subject)
        case Kind.SILENT_SOURCE:
            return request.link("/jobs", site=alert.site, source=alert.source)
        case Kind.STALE_JOBS:
            return f"{request.link('/live', site=alert.site, source=alert.source)}#running"
        case Kind.GRANT:
            return request.link("/jobs", site=alert.site, project=alert.subject)
        case Kind.QUOTA:
            return f"{request.link('/alerts')}#quotas"
