"""A Source that has sent nothing for much longer than it usually pauses."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import pairwise

from guacs.protocol.changes import RunningJob
from guacs.protocol.errors import counted, quoted
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection
from guacs.runtime.units import spoken
from mgmt_app.alerts.alert import Alert, Kind
from mgmt_app.federation.settings import AlertSettings
from mgmt_app.federation.sites import Member

_DAY = timedelta(days=1)
_MIN_SILENCE = timedelta(hours=6)
_TIMES_LONGEST_PAUSE = 2
_RUNS_FOR_RHYTHM = 500
_DAYS_FOR_RHYTHM = 28


def silent_sources(
    member: Member, recent: Sequence[Record], running: Sequence[RunningJob], settings: AlertSettings, now: datetime
) -> Iterator[Alert]:
    """A site that withholds Source is judged as a whole."""
    by = ["Source"] if "Source" in member.history_permission().fields else []
    heard = {run.source: run.end_time for run in recent if run.end_time}
    for job in running:
        if moment := job.updated or job.record.start_time:
            heard[job.record.source] = max(moment, heard.get(job.record.source, moment))
    fixed = timedelta(hours=settings.silent_hours) if settings.silent_hours else None
    for group in member.client.summarize(by, measures=["Jobs"], count_at="end").groups:
        source = group.keys[0] if by else None
        if source in settings.retired_sources or (source in heard and now - heard[source] < (fixed or _MIN_SILENCE)):
            continue
        runs = member.client.records(Selection(source=source), newest_first=True, limit=_RUNS_FOR_RHYTHM)
        ends = [run.end_time for run in runs if run.end_time]
        if not ends:
            continue
        last = max(ends[0], heard.get(source, ends[0]))
        limit, reason = (fixed, f"The limit is {_span(fixed)}.") if fixed else _usual(member, source, ends)
        if now - last > limit:
            name = f"Source {quoted(source)} at {member.name}" if source else f"The site {member.name}"
            evidence = f"Its last event was at {last:%Y-%m-%d %H:%M} UTC, {_span(now - last)} ago. {reason}"
            title = f"{name} has gone silent"
            yield Alert(Kind.SILENT_SOURCE, member.name, source or member.name, title, evidence, last.isoformat())


def _usual(member: Member, source: str | None, ends: list[datetime]) -> tuple[timedelta, str]:
    """A busy Source's last runs span minutes, so its quiet weekends are read from its jobs by day."""
    first_day = (ends[0] - _DAYS_FOR_RHYTHM * _DAY).replace(hour=0, minute=0, second=0, tzinfo=None)
    lately = Selection(source=source, since=first_day)
    groups = member.client.summarize(["day"], lately, measures=["Jobs"], count_at="end").groups
    days = [date.fromisoformat(day) for group in groups for day in group.keys if day]
    pauses = [later - earlier for later, earlier in pairwise(ends) if ends[0] - later < _DAYS_FOR_RHYTHM * _DAY]
    pauses += [later - earlier - _DAY for earlier, later in pairwise(days)]
    longest = max(pauses, default=timedelta())
    # Until its runs have spanned a night, a quiet night is no news.
    least = _MIN_SILENCE if ends[0] - ends[-1] > _DAY else _DAY
    reason = f"Its longest pause in the weeks before was {_span(longest)}." if longest else ""
    return max(least, _TIMES_LONGEST_PAUSE * longest), reason or "It has no earlier pause to go by."


def _span(time: timedelta) -> str:
    return counted(time.days, "day") if time.days >= 3 else spoken(time.total_seconds())
