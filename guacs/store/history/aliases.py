"""Keep forgotten people forgotten when their logs are published again. The site knows them only by keyed digests."""

import hmac
import re
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, select

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event
from guacs.protocol.record import FIELDS, Record
from guacs.store.database import Database
from guacs.store.dialects import is_sqlite, one_of, upsert_rows
from guacs.store.rows import to_seconds
from guacs.store.tables import forgotten, forgotten_runs, forgotten_words

ALIAS_PREFIX = "forgotten-"

_DROPPED = {"grid_id": None, "job_name": None, "from_host": None, "command": None, "user_name": None}
# A Source says who may write. Every other text, and so any that the record gains, is searched for the name.
_SEARCHED = [
    field
    for field in FIELDS
    if field.kind.is_text and field.attribute not in (*_DROPPED, "source", "status", "end_reason")
]
_WORD_START = re.compile(r"(?<![^\W_])\S")
# Two readings of one time differ by a multiple of the step, and by no more than the span.
_ZONE_STEP, _ZONE_SPAN = 900, 26 * 3600
_FORGOTTEN = select(forgotten)
_TIME = itemgetter(0)


@dataclass(slots=True)
class ForgottenRun:
    """A row of `forgotten_runs`."""

    job: str
    digest: str
    alias: str
    source: str
    cluster: str | None
    login: str | None
    start_time: int | None
    end_time: int | None


class _RunsOfJob:
    """One JobId's forgotten runs by time, since a job that recurs has very many."""

    def __init__(self) -> None:
        self.all: list[ForgottenRun] = []
        self.open: list[ForgottenRun] = []
        self._by_time: list[tuple[int, ForgottenRun]] = []  # each under its start and its end

    def add(self, run: ForgottenRun) -> None:
        self.all.append(run)
        if run.end_time is None:
            self.open.append(run)
        for time in filter(None, (run.start_time, run.end_time)):
            insort(self._by_time, (time, run), key=_TIME)

    def close(self, run: ForgottenRun, end: int) -> None:
        self.open.remove(run)
        run.end_time = end
        insort(self._by_time, (end, run), key=_TIME)

    def near(self, record: Record) -> Iterator[ForgottenRun]:
        """Those that the record could tell of, the likeliest first."""
        for span in (0, _ZONE_SPAN):
            for time in filter(None, _times(record)):
                first = bisect_left(self._by_time, time - span, key=_TIME)
                last = bisect_right(self._by_time, time + span, key=_TIME)
                yield from (run for _, run in self._by_time[first:last])
        yield from self.open


class Aliases:
    """`by_digest` has the alias for each forgotten UserName or GridId, and the time up to which it applies."""

    def __init__(self, key: bytes, by_digest: dict[str, tuple[str, int]]) -> None:
        self.by_digest = by_digest
        self.digest = lru_cache(maxsize=1 << 16)(lambda text: hmac.digest(key, text.encode(), "sha256").hex())
        self._words: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)  # lengths and digests, by alias
        self._runs: defaultdict[str, _RunsOfJob] = defaultdict(_RunsOfJob)

    @classmethod
    def load(cls, connection: Connection, database: Database, job_ids: Iterable[str | None] | None = None) -> "Aliases":
        """With what is known of the forgotten runs of these jobs, or of all."""
        names = {digest: (alias, until) for digest, alias, until in connection.execute(_FORGOTTEN)}
        aliases = cls(database.key("forgotten"), names)
        if not names:
            return aliases
        for digest, alias, length in connection.execute(select(forgotten_words)):
            aliases._words[alias].add((length, digest))
        runs, jobs = select(forgotten_runs), {}
        if job_ids is not None:
            runs = runs.where(one_of(forgotten_runs.c.job, "jobs", sqlite=is_sqlite(connection)))
            jobs = {"jobs": list({aliases.digest(job) for job in job_ids if job})}
        for row in connection.execute(runs, jobs):
            aliases._runs[row.job].add(ForgottenRun(*row))
        return aliases

    def trace_of(self, run: Record, alias: str) -> ForgottenRun:
        """What lets a run be recognised later."""
        job, source = self.digest(str(run.job_id)), self.digest(str(run.source).casefold())
        cluster, login = (text and self.digest(text) for text in (run.cluster, run.user_name))
        start, end = _times(run)
        return ForgottenRun(
            job, self.digest(repr((source, cluster, start, end))), alias, source, cluster, login, start, end
        )

    def _runs_of(self, job_id: str | None) -> _RunsOfJob | None:
        return self._runs.get(self.digest(job_id or "")) if self._runs else None

    def runs_like(self, record: Record) -> Iterator[ForgottenRun]:
        known = self._runs_of(record.job_id)
        return (run for run in (known.near(record) if known else ()) if self._tells_of(record, run))

    def alias_of(self, record: Record) -> str | None:
        """None unless the run is a forgotten person's. A later run of a reused login is not."""
        begun = record.start_time or record.end_time
        for name in filter(None, (record.user_name, record.grid_id)):
            alias, until = self.by_digest.get(self.digest(name), ("", 0))
            if alias and (begun is None or to_seconds(begun) <= until):
                return alias
        if record.user_name in self._words:
            return record.user_name
        return next((run.alias for run in self.runs_like(record)), None)

    def learn(self, record: Record) -> list[ForgottenRun]:
        """The traces that an event adds, for a run not heard of before, or completes with an end."""
        start, end = _times(record)
        if not (start or end) or (alias := self.alias_of(record)) is None:
            return []
        if not any(self.runs_like(record)):
            trace = self.trace_of(record, alias)
            self._runs[trace.job].add(trace)
            return [trace]
        if not end:
            return []
        known = self._runs[self.digest(str(record.job_id))]
        ended = [run for run in known.open if self._tells_of(record, run)]
        for run in ended:  # so that the next run of its JobId is not taken for it
            known.close(run, end)
        return ended

    def may_concern(self, job_id: str, *names: str | None) -> bool:
        """A quick test, which every forgotten person's run passes."""
        is_named = any(name and (self.digest(name) in self.by_digest or name in self._words) for name in names)
        return is_named or self.digest(job_id) in self._runs

    def apply(self, record: Record) -> Record:
        """The record without what could name a forgotten person."""
        if (alias := self.alias_of(record)) is None:
            return record
        login, values = record.user_name, {}
        words = self._words.get(alias, set()) | {self.word(each) for each in spellings(login) if login != alias}
        for field in _SEARCHED:
            text = record[field.position]
            if not isinstance(text, str):
                continue
            if field.attribute == "project_name" and text == login:
                values[field.attribute] = alias
            elif (clean := self._replace(text, words, alias, numbers=False)) != text:
                try:
                    values[field.attribute] = field.parse(clean)
                except InvalidValue:  # the alias made it too long
                    values[field.attribute] = f"{alias}-{self.digest(text)[:16]}"
        user = alias if login or record.grid_id else None
        return record._replace(**values | _DROPPED | {"user_name": user})  # type: ignore[arg-type]

    def stored_names(self, job_id: str, source: str, cluster: str) -> dict[str, Any]:
        """The JobId and Cluster under which a job is stored, where they may have held a forgotten name."""
        known = self._runs_of(job_id)
        for run in known.all if known else ():
            if run.source == self.digest(source.casefold()) and (not cluster or run.cluster == self.digest(cluster)):
                stored = self.apply(Record(job_id=job_id, cluster=cluster, user_name=run.alias))
                return {"job_id": stored.job_id, "cluster": stored.cluster}
        return {}

    def word(self, name: str) -> tuple[int, str]:
        return len(name), self.digest(f"word {name.lower()}")

    def scrub(
        self, text: str, alias: str, *, put: str | None = None, spare: Collection[str] = (), numbers: bool = True
    ) -> str:
        """The text with the alias, or `put`, for each of the person's names that is no part of one to spare."""
        return self._replace(text, self._words.get(alias, set()), put or alias, numbers=numbers, spare=spare)

    def _replace(
        self, text: str, words: set[tuple[int, str]], put: str, *, numbers: bool = True, spare: Collection[str] = ()
    ) -> str:
        spared = [span for name in spare if name in text for span in _spans(text, name)]
        pieces, done = [], 0
        for start, end in self._matches(text, words):
            is_spared = any(first <= start and end <= last for first, last in spared)
            if start >= done and not is_spared and (numbers or not text[start:end].isdigit()):
                pieces += [text[done:start], put]
                done = end
        return "".join([*pieces, text[done:]])

    def _matches(self, text: str, words: set[tuple[int, str]]) -> Iterator[tuple[int, int]]:
        """Whole words, in any letter case, the longest first. Anything but a letter or digit ends a word."""
        lengths = sorted({length for length, _ in words}, reverse=True)
        for found in _WORD_START.finditer(text):
            start = found.start()
            for end in (start + length for length in lengths):
                if end <= len(text) and not text[end : end + 1].isalnum() and self.word(text[start:end]) in words:
                    yield start, end

    def _tells_of(self, record: Record, run: ForgottenRun) -> bool:
        if record.cluster and run.cluster and self.digest(record.cluster) != run.cluster:
            return False
        start, end = _times(record)
        shifts = [
            abs(ours - theirs) for ours, theirs in ((start, run.start_time), (end, run.end_time)) if ours and theirs
        ]
        is_same_source = self.digest((record.source or "").casefold()) == run.source
        if is_same_source and shifts and not any(shifts):
            return True
        # Of a run that was open, a report or an end need not repeat the start.
        goes_on = (
            is_same_source and run.end_time is None and start is None and (not end or end >= (run.start_time or 0))
        )
        if record.grid_id:
            return False
        if record.user_name:
            return self.digest(record.user_name) == run.login and (
                goes_on or any(each <= _ZONE_SPAN for each in shifts)
            )
        return goes_on or (is_same_source and any(each <= _ZONE_SPAN and not each % _ZONE_STEP for each in shifts))


def spellings(name: str | None) -> set[str]:
    """YARN writes a login's dots as _dot_ in the name of its queue."""
    return {name, name.replace(".", "_dot_")} if name else set()


def _times(record: Record) -> tuple[int | None, int | None]:
    start, end = (to_seconds(time) if time else None for time in (record.start_time, record.end_time))
    return start, end


def _spans(text: str, name: str) -> Iterator[tuple[int, int]]:
    return (found.span() for found in re.finditer(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text))


def anonymised(connection: Connection, aliases: Aliases, events: Sequence[Event]) -> tuple[list[Event], set[str]]:
    """The events without forgotten people, and the JobIds of those of their runs that they told something new of."""
    records, traces, job_ids = [], {}, set()
    for event in events:
        records.append(aliases.apply(event.record))
        for run in aliases.learn(event.record):
            traces[run.job, run.digest] = run
            job_ids.add(str(event.record.job_id))
    upsert_rows(connection, forgotten_runs, list(map(astuple, traces.values())))
    # An end can show whose an earlier start was.
    records = [aliases.apply(record) if record.job_id in job_ids else record for record in records]
    return [Event(event.topic, record) for event, record in zip(events, records, strict=True)], job_ids
