"""Places a jobcomp entry's local times, which in the repeated autumn hour have two readings each."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from publishers.formats.base import LogFile
from publishers.formats.slurm.jobcomp_entries import Entry
from publishers.formats.spellings import count_in

_NO_TIME = ("", "Unknown", "unknown", "None")
_NEAR_SECONDS = 120  # how far apart two accounts of one moment may be, and how far lines may be out of order


class Times(NamedTuple):
    submit: datetime | None
    eligible: datetime | None
    start: datetime | None
    end: datetime


def times_of(
    entry: Entry, file: LogFile, ran: bool, mentions: Callable[[], Sequence[float]], looked_at: datetime | None
) -> Times:
    """`mentions` gives the times at which slurmctld.log names the job. A follower last `looked_at` the log then."""
    ends = file.readings(entry.end)
    starts = file.readings(entry.start) if ran and entry.start not in _NO_TIME else None
    submits = file.readings(entry.submit) if entry.submit not in _NO_TIME else None
    start, end = starts and starts[0], ends[0]
    if ends[0] is not ends[1] or (starts and starts[0] is not starts[1]):
        start, end = _settled(entry, file, submits and submits[0], starts, ends, mentions(), looked_at)
    submit = submits and _latest(submits, start or end)
    if entry.eligible == entry.submit or entry.eligible in _NO_TIME:
        return Times(submit, submit if entry.eligible == entry.submit else None, start, end)
    return Times(submit, _latest(file.readings(entry.eligible), start or end), start, end)


def _latest(readings: tuple[datetime, datetime], bound: datetime) -> datetime:
    return readings[1] if readings[1] <= bound else readings[0]


def _settled(
    entry: Entry,
    file: LogFile,
    submit: datetime | None,
    starts: tuple[datetime, datetime] | None,
    ends: tuple[datetime, datetime],
    mentions: Sequence[float],
    looked_at: datetime | None,
) -> tuple[datetime | None, datetime]:
    """Each sign narrows the choice, the surest first. What is left open goes to the first end and the shortest run."""

    def near(time: datetime, *others: float) -> bool:
        return any(abs(time.timestamp() - other) <= _NEAR_SECONDS for other in others)

    def is_just_written(end: datetime) -> bool:
        return looked_at is not None and near(end, looked_at.timestamp()) and near(end, file.modified.timestamp())

    limit = (count_in(entry.limit) or 0) * 60
    earliest_end = file.state.get("_clock", 0) - _NEAR_SECONDS
    signs: list[Callable[[datetime, datetime], bool]] = [
        lambda start, end: start <= end,
        lambda start, end: submit is None or submit <= start,
        lambda start, end: end.timestamp() >= earliest_end,  # lines are in the order of their ends
        lambda start, end: is_just_written(end),
        lambda start, end: entry.state == "TIMEOUT" and near(end, start.timestamp() + limit),
        lambda start, end: near(end, *mentions),
        lambda start, end: near(start, *mentions),
    ]
    spans = [(start, end) for end in ends for start in (reversed(starts) if starts else [end])]
    for sign in signs:
        spans = [span for span in spans if sign(*span)] or spans
    start, end = spans[0]
    if ends[0] is not ends[1]:
        file.state["_clock"] = max(end.timestamp(), file.state.get("_clock", 0))
    return start if starts else None, end
