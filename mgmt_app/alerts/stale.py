"""Open runs whose end should have come. The site counts nothing for them."""

from collections.abc import Iterator

from guacs.protocol.errors import counted, quoted
from guacs.protocol.events import Topic
from guacs.protocol.view import Action
from mgmt_app.alerts.alert import Alert, Kind
from mgmt_app.federation.sites import Member


def stale_jobs(member: Member) -> Iterator[Alert]:
    """One alert for each Source, or for the site where it withholds Source."""
    views = (member.history_permission(), member.disclosure().permission(Action.SUBSCRIBE, Topic.STARTED))
    by = ["Source"] if all(view and "Source" in view.fields for view in views) else []
    for group in member.client.summarize(by, measures=["StaleJobs"], count_at="end").groups:
        if (stale := group.sums.get("StaleJobs")) and stale.value:
            source = group.keys[0] if by else None
            name = f"Source {quoted(source)} at {member.name}" if source else f"The site {member.name}"
            evidence = (
                f"No end has come for {counted(int(stale.value), 'open run')}, long after it was due. Reports and "
                "quotas count nothing for such runs. Check the publisher; at the site, `guacs history running` lists "
                "open runs, and `guacs history close` ends one."
            )
            title = f"{name} has stale jobs"
            yield Alert(Kind.STALE_JOBS, member.name, source or member.name, title, evidence, source=source)
