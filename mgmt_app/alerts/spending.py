"""A quota that is nearly spent."""

from datetime import datetime

from guacs.runtime.units import figure
from mgmt_app.alerts.alert import Alert, Kind
from mgmt_app.federation.answers import Answer
from mgmt_app.federation.sites import Federation
from mgmt_app.quotas import QuotaStatus, quota_statuses


def quota_alerts(federation: Federation, now: datetime | None) -> Answer[list[Alert]]:
    statuses = quota_statuses(federation, now=now)
    alerts = [
        _alert(each) for each in statuses if each.used and each.percent >= federation.settings.alerts.quota_percent
    ]
    return Answer(alerts, tuple(gap for status in statuses if not status.is_certain for gap in status.gaps))


def _alert(status: QuotaStatus) -> Alert:
    quota, sentence = status.quota, str(status)
    state = "spent" if status.used >= quota.limit else "nearly spent"
    shares = ", ".join(f"{figure(used)} at {site}" for site, used in status.used_by_site.items() if used)
    return Alert(
        Kind.QUOTA,
        None,
        quota.holder,
        title=f"The quota of {quota.holder} is {state}",
        evidence=f"{sentence[0].upper()}{sentence[1:]}. It used {shares}.",
        episode=f"{state}: {figure(quota.limit)} {status.unit} from {status.since} until {status.until}",
    )
