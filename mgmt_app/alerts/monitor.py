"""Look at a federation, and say what needs attention now."""

import math
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from threading import Lock
from zoneinfo import ZoneInfo

from guacs.protocol.changes import RunningJob
from guacs.protocol.errors import listed, quoted
from guacs.protocol.events import Topic
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection, zone_named
from guacs.protocol.view import Action
from mgmt_app.alerts.alert import Alert, Kind
from mgmt_app.alerts.grants import grant_alerts
from mgmt_app.alerts.hosts import failing_hosts, mended_hosts
from mgmt_app.alerts.recent import MAX_HOSTS, MAX_RUNS, RecentRuns, slimmed
from mgmt_app.alerts.silence import silent_sources
from mgmt_app.alerts.spending import quota_alerts
from mgmt_app.alerts.stale import stale_jobs
from mgmt_app.federation.answers import Answer, Cause, Gap
from mgmt_app.federation.settings import FederationSettings
from mgmt_app.federation.sites import Federation, Member
from mgmt_app.forecast.forecasts import Forecasts

_SECONDS_BETWEEN_LONG_READS = 600
_SHARE_OF_TIMEOUT = 1 / 3


class Monitor:
    """Keep one for each federation: it remembers what is costly to ask again. Safe to share between threads."""

    def __init__(self, federation: Federation) -> None:
        self._federation = federation
        self._sites = {name: _SiteMonitor(each, federation.settings) for name, each in federation.members.items()}
        self._zone: ZoneInfo | None = None

    def check(self, now: datetime | None = None) -> Answer[list[Alert]]:
        """The alerts that hold now, and what could not be checked. It sends nothing to anyone."""
        moment, zone = now or datetime.now(UTC), self._home_zone()
        asked = self._federation.ask(lambda member: self._sites[member.name].check(moment, zone))
        answers = [*asked.value.values(), quota_alerts(self._federation, moment)]
        alerts = sorted((alert for each in answers for alert in each.value), key=lambda it: list(Kind).index(it.kind))
        gaps = [gap for each in answers for gap in each.gaps if gap.site not in asked.missing_sites]
        return Answer(alerts, (*asked.gaps, *dict.fromkeys(gaps)))

    def _home_zone(self) -> ZoneInfo:
        """Evidence is in it, as the console's pages are. It is UTC until that site has answered once."""
        if self._zone is None:
            home = self._federation.only(self._federation.home.name)
            self._zone = next(
                iter(home.ask(lambda member: zone_named(member.disclosure().timezone)).value.values()), None
            )
        return self._zone or ZoneInfo("UTC")


class _SiteMonitor:
    def __init__(self, member: Member, settings: FederationSettings) -> None:
        self._member = member
        self._settings = settings.alerts
        self._model = settings.alerts.model if member.name == settings.home else None
        self._recent = RecentRuns(member.client)
        self._hosts: list[Alert] = []
        self._zone: ZoneInfo | None = None
        self._read_seconds = settings.timeout * _SHARE_OF_TIMEOUT
        self._whole_period: Answer[list[Alert]] = Answer([], ())
        self._next_long_read = 0.0
        self._outlook: Forecasts | None = None
        self._lock = Lock()

    def check(self, now: datetime, zone: ZoneInfo) -> Answer[list[Alert]]:
        member, site = self._member, self._member.name
        permission = member.history_permission()
        gaps, running = [], []
        if withheld := [field for field in ("ExecHost", "Status") if field not in permission.fields]:
            gaps.append(Gap(site, Cause.WITHHELD, f"{site} withholds {listed(withheld)}, so its hosts are not judged."))
        if member.disclosure().permission(Action.SUBSCRIBE, Topic.STARTED):
            running = member.client.running_jobs()
        else:
            gaps.append(Gap(site, Cause.WITHHELD, f"{site} withholds its running jobs, so they are not judged."))
        with self._lock:
            if self._recent.refresh(member.disclosure().stamp) or zone != self._zone:
                self._hosts, self._outlook, self._zone = self._judge_hosts(zone), None, zone
            runs, period = (
                self._recent.runs,
                Answer[list[Alert]]([], ()) if withheld else self._judge_whole_period(zone),
            )
            # The whole period was read a while ago, so the latest runs have the last word.
            earlier = {alert.subject: alert for alert in period.value}
            mended = mended_hosts(earlier, runs)
            hosts = {name: alert for name, alert in earlier.items() if name not in mended}
            hosts |= {alert.subject: alert for alert in self._hosts}
            alerts = [*hosts.values(), *self._long_jobs(running, now)]
            gaps += period.gaps
        if not withheld and any((run.num_nodes or 0) > MAX_HOSTS for run in runs):
            gaps.append(Gap(site, Cause.LACKING, f"{site}'s hosts are not judged by runs on over {MAX_HOSTS} of them."))
        if running:
            alerts += stale_jobs(member)
        if permission.row_rules:
            gaps.append(Gap(site, Cause.ROW_RULES, f"{site} applies row rules, so silence there is not judged."))
        else:
            alerts += silent_sources(member, runs, running, self._settings, now, zone)
        alerts += grant_alerts(member, self._settings, now, zone)
        return Answer(alerts, tuple(gaps))

    def _since(self) -> datetime:
        """Counted back from the newest run, so that an old log has its hosts judged too."""
        now, runs = datetime.now(UTC), self._recent.runs
        newest = runs[-1].end_time if runs else None
        return min(newest or now, now) - timedelta(days=math.ceil(self._settings.host_days))

    def _judge_hosts(self, zone: ZoneInfo) -> list[Alert]:
        since = self._since()
        runs = (run for run in self._recent.runs if run.end_time and run.end_time >= since)
        return failing_hosts(self._member.name, runs, zone)

    def _judge_whole_period(self, zone: ZoneInfo) -> Answer[list[Alert]]:
        """At a busy site the latest runs hold too few of each host's, so all are read, though not at every check."""
        site, recent, since = self._member.name, self._recent.runs, self._since()
        if len(recent) < MAX_RUNS or (recent[0].end_time or since) < since:
            return Answer([], ())
        if time.monotonic() < self._next_long_read:
            return self._whole_period
        deadline, gaps = time.monotonic() + self._read_seconds, []

        def in_time() -> Iterator[Record]:
            for count, run in enumerate(self._member.client.records(Selection(since=since), newest_first=True)):
                if time.monotonic() > deadline:
                    cut = f"{site}'s hosts are judged on its latest {max(count, MAX_RUNS):,} runs only"
                    gaps.append(Gap(site, Cause.LACKING, f"{cut}; a longer timeout would let more be read."))
                    return
                yield slimmed(run)

        alerts = failing_hosts(site, in_time(), zone)
        self._whole_period = Answer(alerts, tuple(gaps))
        self._next_long_read = time.monotonic() + _SECONDS_BETWEEN_LONG_READS
        return self._whole_period

    def _long_jobs(self, running: Sequence[RunningJob], now: datetime) -> Iterator[Alert]:
        if not running:
            return
        self._outlook = self._outlook or Forecasts(self._recent.runs, self._model)
        site, jobs = self._member.name, [job.record for job in running]
        for job, progress in zip(jobs, self._outlook.progress(jobs, now), strict=True):
            if progress and progress.overdue and job.job_id:
                details = (("Name", job.job_name), ("User", job.user_name or job.grid_id), ("Host", job.exec_host))
                known = "".join(f" {label}: {quoted(text)}." for label, text in details if text)
                title = f"Job {quoted(job.job_id)} at {site} is running far longer than its kind"
                episode = f"{job.source} {job.start_time}"
                yield Alert(Kind.LONG_JOB, site, job.job_id, title, progress.overdue + known, episode, job.source)
