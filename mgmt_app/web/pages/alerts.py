"""What needs attention, and how much of each quota is spent. Looking here sends nothing to anyone."""

from typing import Any

from mgmt_app.alerts.alert import Alert, Kind
from mgmt_app.quotas import quota_statuses
from mgmt_app.web.visit import Visit


def alerts(visit: Visit) -> dict[str, Any]:
    return {"has_quotas": bool(visit.desk.federation.settings.quotas)}


def holding(visit: Visit) -> dict[str, Any]:
    found = [
        alert
        for alert in visit.needed(visit.desk.alerts())
        if alert.site in (None, *visit.federation.members)
        and visit.get("kind") in (None, alert.kind)
        and visit.get("subject") in (None, alert.subject)
    ]
    return {"alerts": [(alert, _link(visit, alert)) for alert in found]}


def quotas(visit: Visit) -> dict[str, Any]:
    statuses = quota_statuses(visit.desk.federation)
    visit.note(*(gap for status in statuses for gap in status.gaps))
    return {"statuses": statuses, "warning": visit.desk.federation.settings.alerts.quota_percent}


def _link(visit: Visit, alert: Alert) -> str:
    match alert.kind:
        case Kind.FAILING_HOST:
            return visit.link("/host", site=alert.site, name=alert.subject)
        case Kind.LONG_JOB:
            return visit.link("/job", site=alert.site, id=alert.subject)
        case Kind.SILENT_SOURCE:
            return visit.link("/sites")
        case Kind.QUOTA:
            return f"{visit.link('/alerts')}#quotas"
