"""A Source that has sent nothing for much longer than it usually pauses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise

from guacs.protocol.changes import RunningJob
from guacs.protocol.errors import counted, quoted
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection
from guacs.runtime.units import spoken
from mgmt_app.alerts.alert import Alert, Kind, clock_time
from mgmt_app.federation.settings import AlertSettings
from mgmt_app.federation.sites import Member

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_MIN_SILENCE = timedelta(hours=6)
_TIMES_LONGEST_PAUSE = 2
_RUNS_FOR_RHYTHM = 500
_DAYS_FOR_RHYTHM = 28
_GAPS_MEASURED = _DAYS_FOR_RHYTHM  # enough for each night


def silent_sources(
    member: Member,
    recent: Sequence[Record],
    running: Sequence[RunningJob],
    settings: AlertSettings,
    now: datetime,
    zone: tzinfo,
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
            evidence = f"Its last event was at {clock_time(last, zone)}, {_span(now - last)} ago. {reason}"
            title, subject = f"{name} has gone silent", source or member.name
            yield Alert(Kind.SILENT_SOURCE, member.name, subject, title, evidence, last.isoformat(), source)


def _usual(member: Member, source: str | None, ends: list[datetime]) -> tuple[timedelta, str]:
    """`ends` are those of its latest runs, newest first."""
    since = ends[0] - _DAYS_FOR_RHYTHM * _DAY
    pauses = [later - earlier for later, earlier in pairwise(ends) if later > since]
    first = ends[-1]
    if len(ends) == _RUNS_FOR_RHYTHM and first > since:
        first, pause = _before(member, Selection(source=source, since=since, until=first + _HOUR, timezone="UTC"))
        pauses.append(pause)
    # Until its runs have spanned a night, a quiet night is no news.
    least = _MIN_SILENCE if ends[0] - first > _DAY else _DAY
    if not (longest := max(pauses, default=timedelta())):
        return least, "It has no earlier pause to go by."
    span = _span(ends[0] - max(first, since))
    # Pauses that leave no hour empty are measured only among the latest runs.
    length = "under 2 h" if first < ends[-1] and longest < 2 * _HOUR else _span(longest)
    reason = f"In the {span} up to its last job, the longest pause between the ends of jobs was {length}."
    return max(least, _TIMES_LONGEST_PAUSE * longest), reason


def _before(member: Member, earlier: Selection) -> tuple[datetime, timedelta]:
    """The first end and the longest pause. A busy Source's nights and weekends are found from its jobs by hour."""

    def last_end(until: datetime) -> datetime:
        runs = member.client.records(replace(earlier, until=until), newest_first=True, limit=1)
        return next((run.end_time for run in runs if run.end_time), until)

    def first_end(since: datetime) -> datetime:
        runs = member.client.records(replace(earlier, since=since), limit=1)
        return next((run.end_time for run in runs if run.end_time), since)

    groups = member.client.summarize(["hour"], earlier, measures=["Jobs"], count_at="end").groups
    hours = [datetime.fromisoformat(group.keys[0] or "").replace(tzinfo=UTC) for group in groups]
    gaps, longest = sorted(((later - hour, later) for hour, later in pairwise(hours)), reverse=True), timedelta()
    for gap, hour in gaps[:_GAPS_MEASURED]:
        if gap > _HOUR and gap + _HOUR > longest:
            longest = max(longest, first_end(hour) - last_end(hour))
    return first_end(hours[0]), longest


def _span(time: timedelta) -> str:
    return counted(round(time / _DAY), "day") if time.days >= 3 else spoken(time.total_seconds())
