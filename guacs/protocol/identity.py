"""The rules of identity: when two records of one JobId tell of the same run, and what they add up to.

They are pure functions. docs/record.md has them in words, and `guacs.protocol.runs` applies them.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from guacs.protocol.events import Reading
from guacs.protocol.record import UNRECORDED, Record

# No rule looks at a run that is further than this from the one in hand. It is the most that two clocks differ by.
REACH = timedelta(hours=26)
_ZONE_STEP, _MAX_OFFSET = timedelta(minutes=15), timedelta(hours=14)
_HOUR = timedelta(hours=1)
_LOG_SLACK = timedelta(seconds=60)  # between two logs' times for one moment
_PROLOG_DELAY = timedelta(seconds=5)
_ROUGH_SLACK = timedelta(minutes=5)
_MAY_RUN_AGAIN = ("requeued", "preempted", "node-failure")
_FORGOTTEN = "forgotten-"
_TIMES = ("submit_time", "eligible_time", "start_time", "end_time", "wall_time")
_OUTCOME = ("status", "end_reason", "exit_code")
_FINGERPRINT = ("job_name", "queue", "processors", "cpu_time")

# A record whose kind of event guarantees the times that the rule reads
_Timed = Any


@dataclass(slots=True, eq=False)
class Run:
    record: Record
    zone: ZoneInfo | None = None  # that its log was read in
    closed_by_hand: bool = False


def key_of(record: Record) -> tuple[Any, ...]:
    """No two stored runs have the same."""
    return record.source, record.job_id, record.end_time, record.cluster, record.start_time


def differ(one: object, other: object) -> bool:
    """An unknown value contradicts nothing."""
    return one != other and one is not None and other is not None


def are_different_jobs(one: Record, other: Record) -> bool:
    """Whether they only share an id. One changed value is a correction, so without Clusters it takes two."""
    if differ(one.cluster, other.cluster):
        return True
    if not _users_differ(one, other):
        return False
    facts = ("start_time", "submit_time", "processors")
    return _hosts_differ(one, other) or any(differ(getattr(one, name), getattr(other, name)) for name in facts)


def is_same_run(known: Run, told: Record, reading: Reading | None, *, recurs: bool) -> bool:
    """For two ends of one JobId and Source. A job `recurs` if it has completed at other times nearby."""
    stored = known.record
    if are_different_jobs(stored, told):
        return False
    if known.closed_by_hand and _is_real_end(stored, told):
        return True
    if stored.end_time == told.end_time:
        return not (_follows(stored, told) or _follows(told, stored) or _began_apart(stored, told))
    if _hosts_differ(stored, told):
        return False
    if reading and reading.rough_times:
        return _roughly_agree(stored, told)
    if _timed_twice(stored, told):
        return True
    if stored.start_time and stored.start_time == told.start_time:
        return _in_repeated_hour(known, told, reading) or not _ran_in_turn(stored, told)
    return not (recurs or differ(stored.cpu_time, told.cpu_time)) and _in_repeated_hour(known, told, reading)


def closeness(known: Record, told: Record) -> tuple[bool, ...]:
    """Of several runs that an event could be about, it is about the one for which this is greatest."""
    names = ("end_time", "cluster", "start_time", "user_name", "exec_host", "submit_time", "processors")
    return tuple((value := getattr(told, name)) is not None and value == getattr(known, name) for name in names)


def merged(known: Run, told: Record, reading: Reading | None) -> Record:
    """The new values win and the others stay, but a guess never replaces what a log said."""
    stored: _Timed = known.record
    if stored.end_reason == UNRECORDED:
        stored = stored._replace(end_reason=None)
    elif told.end_reason == UNRECORDED and not known.closed_by_hand and any(_certainty(stored)):
        told = _with(told, stored, _OUTCOME)
    if known.closed_by_hand or stored.end_time != told.end_time:
        record = told.filled_from(stored._replace(wall_time=None))
    else:
        record = told.filled_from(stored)
    if known.closed_by_hand:
        return record
    if reading and reading.rough_times:
        record = _with(record, max(told, stored, key=_precision), _TIMES[2:])
        return _with(record, max(told, stored, key=_certainty), _OUTCOME)
    is_epilog = not told.submit_time and stored.submit_time and differ(stored.start_time, told.start_time)
    if is_epilog and _timed_twice(stored, told):
        return _with(record, stored.filled_from(record), _TIMES + _OUTCOME)
    # A reader takes a repeated hour for its first pass, unless something in the log shows that it is the second.
    if _is_later(stored, told) and _in_repeated_hour(known, told, reading):
        return _with(record, stored.filled_from(record), _TIMES)
    return record


def is_start_of(start: _Timed, end: _Timed) -> bool:
    """Whether a start is early enough for this end. A requeued job can start again in the second that it ended."""
    if start.start_time > end.end_time or are_different_jobs(start, end):
        return False
    is_next = start.start_time == end.end_time and differ(start.start_time, end.start_time)
    return not (is_next and end.end_reason in _MAY_RUN_AGAIN)


def with_start(end: Record, start: _Timed) -> Record:
    """An end takes what it lacks from its start, but nothing from that of an earlier run whose end was never told."""
    is_its_own = end.start_time is None or abs(end.start_time - start.start_time) < _LOG_SLACK
    return end.filled_from(start) if is_its_own else end


def is_under_another_source(known: Run, told: Record, reading: Reading | None) -> bool:
    """For a start or an end, and a run of its JobId in another Source.

    A program that names its Sources is believed, spelling apart. A log may well be given twice.
    """
    stored = known.record
    if _contradict(stored, told):
        return False
    if _spelling(stored.source) != _spelling(told.source):
        if reading is None or any(differ(getattr(stored, name), getattr(told, name)) for name in _FINGERPRINT):
            return False
        if not (told.end_time or (stored.user_name and told.user_name) or (stored.exec_host and told.exec_host)):
            return False
    elif stored.end_time and told.end_time and is_same_run(known, told, reading, recurs=True):
        return True
    if not (told.end_time or stored.start_time):
        return False
    return _shifts(stored, told) == {timedelta(0)} or _on_the_same_clock(known, told, reading)


def is_under_another_zone(known: Run, told: Record, reading: Reading | None, *, alone: bool) -> bool:
    """For a start or an end, and a run of its JobId and Source, which is `alone` if the job has no other nearby.

    A job that runs every hour also repeats itself to the second, so a shift in time proves nothing by itself.
    """
    stored: _Timed = known.record
    if _contradict(stored, told) or known.closed_by_hand:
        return False
    if known.zone and reading and reading.zone:
        return _on_the_same_clock(known, told, reading)
    if len(shifts := _shifts(stored, told)) != 1 or told.end_time is None or stored.status != told.status:
        return False
    shift = abs(shifts.pop())
    if not shift or shift % _ZONE_STEP or shift > _MAX_OFFSET or differ(stored.cpu_time, told.cpu_time):
        return False
    first, second = _in_order(stored, told)
    if second.start_time and second.start_time < first.end_time:
        return True  # no job runs twice at once
    resubmitted = second.submit_time and abs(second.submit_time - first.end_time) <= _LOG_SLACK
    return reading is not None and alone and not resubmitted and stored.end_reason not in _MAY_RUN_AGAIN


def same_clock_times(time: datetime, zone: ZoneInfo, other: ZoneInfo) -> set[datetime]:
    """When the clocks of `other` read as those of `zone` do at that time."""
    clock = time.astimezone(zone)
    return {clock.replace(tzinfo=other, fold=fold).astimezone(UTC) for fold in (0, 1)}


def _in_order(one: _Timed, other: _Timed) -> tuple[_Timed, _Timed]:
    return (one, other) if one.end_time <= other.end_time else (other, one)


def _users_differ(one: Record, other: Record) -> bool:
    names = (one.user_name or "", other.user_name or "")
    return differ(one.user_name, other.user_name) and not any(name.startswith(_FORGOTTEN) for name in names)


def _hosts_differ(one: Record, other: Record) -> bool:
    if not differ(one.exec_host, other.exec_host):
        return False
    ours, theirs = ({host.partition(".")[0] for host in str(each.exec_host).lower().split()} for each in (one, other))
    return ours.isdisjoint(theirs)


def _contradict(one: Record, other: Record) -> bool:
    return differ(one.cluster, other.cluster) or _users_differ(one, other) or _hosts_differ(one, other)


def _spelling(source: str | None) -> str:
    return re.sub(r"[\W_]", "", (source or "").casefold())


def _began_apart(one: _Timed, other: _Timed) -> bool:
    """One person's jobs on two clusters. Starts that are an hour apart may be two readings of a repeated hour."""
    if not differ(one.start_time, other.start_time):
        return False
    if one.exec_host and other.exec_host:
        return _hosts_differ(one, other)
    gap = abs(one.start_time - other.start_time)
    return differ(one.submit_time, other.submit_time) and gap > _LOG_SLACK and gap != _HOUR


def _follows(first: _Timed, second: _Timed) -> bool:
    """For two ends in one second: the first run was stopped, and the second ended at once or while it waited."""
    if first.start_time is None:
        return False
    stopped = first.end_reason in _MAY_RUN_AGAIN
    if second.start_time is None:
        return stopped and second.end_reason == "cancelled" and not second.wall_time
    if not first.start_time < second.start_time == second.end_time:
        return False
    were_resized = all(each.status == "aborted" and each.end_reason is None for each in (first, second))
    if were_resized and first.processors and first.processors == second.processors:
        return False  # one size of a resized job, told once without its start
    return stopped or first.status == "aborted" or first.status != second.status


def _ran_in_turn(one: _Timed, other: _Timed) -> bool:
    """For two ends with one StartTime, which some logs keep from a job's first run."""
    first, second = _in_order(one, other)
    if first.end_reason in _MAY_RUN_AGAIN and second.end_reason not in _MAY_RUN_AGAIN and first.status != second.status:
        return True
    between = (second.end_time - first.end_time).total_seconds()
    if second.wall_time is None:
        return bool(first.start_time == first.end_time)
    # A run that is told again with a later end has also run for longer.
    return bool(second.wall_time <= between or (second.wall_time == first.wall_time and between >= _LOG_SLACK.seconds))


def _is_real_end(closed: _Timed, told: _Timed) -> bool:
    if closed.start_time is None:
        return False
    if told.start_time is None:
        return bool(closed.start_time <= told.end_time <= closed.end_time + REACH)
    return bool(abs(told.start_time - closed.start_time) <= _LOG_SLACK and closed.start_time <= told.end_time)


def _timed_twice(one: _Timed, other: _Timed) -> bool:
    """As by a scheduler's log, and moments later by its prolog and epilog, which know no SubmitTime."""
    if not (one.exec_host and other.exec_host and one.start_time and other.start_time):
        return False
    apart = abs(one.start_time - other.start_time), abs(one.end_time - other.end_time)
    if max(apart) > _LOG_SLACK or one.end_time == other.end_time or differ(one.submit_time, other.submit_time):
        return False
    pause = max(one.start_time, other.start_time) - min(one.end_time, other.end_time)
    if pause < timedelta(0) and one.start_time != other.start_time:
        return True  # no job runs twice at once on one host
    may_run_again = one.end_reason in _MAY_RUN_AGAIN or other.end_reason in _MAY_RUN_AGAIN
    return pause <= _PROLOG_DELAY and bool(one.submit_time) != bool(other.submit_time) and not may_run_again


def _roughly_agree(one: _Timed, other: _Timed) -> bool:
    if one.submit_time and other.submit_time:
        return bool(one.submit_time == other.submit_time)
    first, second = _in_order(one, other)
    # With no WallTime, the end may be only the time at which the job was queued.
    slack = REACH if first.wall_time is None else _ROUGH_SLACK
    return bool((second.start_time or second.end_time) - first.end_time <= slack)


def _precision(record: _Timed) -> tuple[bool, bool, float]:
    """The log that has the exit has the moment. Others note the end later, or know only of the submission."""
    timed = record.wall_time is not None
    return timed, record.exit_code is not None, -record.end_time.timestamp() if timed else record.end_time.timestamp()


def _certainty(record: Record) -> tuple[bool, ...]:
    return record.end_reason == "cancelled", record.status != "completed", record.end_reason is not None


def _with(record: Record, giver: Record, names: tuple[str, ...]) -> Record:
    return record._replace(**{name: getattr(giver, name) for name in names})


def _is_later(one: _Timed, other: _Timed) -> bool:
    if one.end_time != other.end_time:
        return bool(one.end_time > other.end_time)
    return differ(one.start_time, other.start_time) and one.start_time > other.start_time


def _shifts(one: Record, other: Record) -> set[timedelta]:
    pairs = ((getattr(one, name), getattr(other, name)) for name in ("submit_time", "start_time", "end_time"))
    return {theirs - ours for ours, theirs in pairs if ours and theirs}


def _clocks_agree(one: Record, zone: ZoneInfo, other: Record, other_zone: ZoneInfo) -> bool:
    """Whether the logs spelt the same times. A reader may have worked out the start from the WallTime."""

    def agree(ours: datetime | None, theirs: datetime | None) -> bool:
        return bool(ours and theirs and theirs in same_clock_times(ours, zone, other_zone))

    starts_agree = agree(one.start_time, other.start_time)
    if not (one.end_time and other.end_time):
        return starts_agree
    return agree(one.end_time, other.end_time) and (starts_agree or not differ(one.wall_time, other.wall_time))


def _in_repeated_hour(known: Run, told: Record, reading: Reading | None) -> bool:
    zone = reading.zone if reading else None
    return zone is not None and _clocks_agree(known.record, zone, told, zone)


def _on_the_same_clock(known: Run, told: Record, reading: Reading | None) -> bool:
    zone, stored = reading.zone if reading else None, known.record
    if zone is None or known.zone is None:
        return False
    time: _Timed = told.end_time or told.start_time
    if time.astimezone(zone).utcoffset() == time.astimezone(known.zone).utcoffset():
        return False
    return _clocks_agree(stored, known.zone, told, zone)
