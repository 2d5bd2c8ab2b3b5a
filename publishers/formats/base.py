"""What a log format is written against.

A format is pure: it is handed the items of its inputs and returns events, and opens no file, socket or clock.

    class Tiny(Format):
        scheduler = "tiny"

        @Lines(looks_like=r"^END ")
        def log(self, line: str, file: LogFile) -> Events:
            if not line.startswith("END "):
                return None
            _, job, end = line.split()
            return [Event(Topic.COMPLETED, Record(job_id=job, end_time=file.local_time(end)))]

Each input is a decorated method. It returns its item's events, an empty list if it only took note of the item, or
None if the item says nothing about jobs (counted as ignored). Raising InvalidValue rejects that item alone; so does any
other exception, with a poorer message. Register the class in the entry-point group `guacs.formats`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import IO, Any, ClassVar, TypeVar

from guacs.protocol.errors import GuacsError, InvalidValue, quoted
from guacs.protocol.events import Event
from guacs.protocol.executions import Execution
from publishers.formats.programs import Program

Events = Iterable[Event] | None
_Method = TypeVar("_Method", bound=Callable[..., Events])

_NAIVE_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_EPOCH = _NAIVE_EPOCH.replace(tzinfo=UTC)
_DISORDER_SECONDS = 60  # how far the lines of a log may be out of order


class Unfinished(Exception):
    """The entry goes on in the next line. The method is called again with both, joined by their line ending.

    With `longest`, the entry is given up once it has more characters than that, however few or many lines it has.
    """

    def __init__(self, longest: int | None = None) -> None:
        super().__init__()
        self.longest = longest


class InvalidEntry(InvalidValue):
    """Rejects `text` in place of the item, which has turned out to be the rest of an earlier one."""

    def __init__(self, cause: str, text: str) -> None:
        super().__init__(cause)
        self.text = text


class HeldEvents(list[Event]):
    """Events of an earlier item. If the service refuses one, the user is pointed to that file and line."""

    def __init__(self, events: Iterable[Event], file: str, line: int) -> None:
        super().__init__(events)
        self.origin = file, line


class UnreadableFile(GuacsError):
    """Nothing more of this file can be understood, as when its header is ambiguous. The user gets this one message."""


@dataclass(slots=True)
class LogFile:
    """Where an item came from."""

    name: str
    zone: tzinfo
    modified: datetime  # a last resort, such as for a missing year: a copy of the file has another
    head: str = ""  # the first 64 KiB, when the file is read from its start
    state: dict[str, Any] = field(default_factory=dict)  # JSON for this file alone, such as its header
    following: list[str] | None = None  # see `has_free_text` of Lines
    reopen: Callable[[], IO[str]] | None = None  # the whole file, for what only its later entries show
    line: int = 0  # where the item begins

    def local_time(self, clock: str | datetime, after: datetime | None = None) -> datetime:
        """An ISO time, in UTC and whole seconds. In the repeated autumn hour, the first reading not before `after`."""
        first, second = self.readings(clock)
        return second if after is not None and first < after else first

    def local_span(
        self, start: str | datetime, end: str | datetime, elapsed: float | None = None
    ) -> tuple[datetime, datetime]:
        """A run's start and end. In the repeated autumn hour, the readings that lie nearest to `elapsed` apart."""
        starts, ends = self.readings(start), self.readings(end)
        if starts[0] is starts[1] and ends[0] is ends[1]:
            return starts[0], ends[0]
        spans = [(began, ended) for began in starts for ended in ends if began <= ended] or [(starts[0], ends[0])]
        return min(spans, key=lambda span: abs((span[1] - span[0]).total_seconds() - (elapsed or 0)))

    def logged_time(self, clock: str | datetime) -> datetime:
        """The time stamp of a line, where lines are in order: once the clock has stepped back, the second reading."""
        first, second = self.readings(clock)
        if first is second:
            return first
        time = second if first.timestamp() < self.state.get("_clock", 0) - _DISORDER_SECONDS else first
        self.state["_clock"] = time.timestamp()
        return time

    def readings(self, clock: str | datetime) -> tuple[datetime, datetime]:
        """The earlier and the later. Outside the repeated autumn hour they are one object."""
        try:
            time = datetime.fromisoformat(clock) if isinstance(clock, str) else clock
        except ValueError:
            raise InvalidValue(f"{quoted(str(clock))} is not a time such as 2005-09-13T17:24:50") from None
        if not MINYEAR < time.year < MAXYEAR:  # where a change of zone could overflow
            raise InvalidValue(f"the time {quoted(str(clock))} is out of range")
        if time.microsecond:
            time = time.replace(microsecond=0)
        if time.tzinfo:
            time = time.astimezone(UTC)
        elif epoch := _epoch_on_steady_day(self.zone, time.toordinal()):
            time = epoch + (time - _NAIVE_EPOCH)
        else:
            first, second = (time.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            return (first, second) if first < second else (first, first)
        return time, time


@lru_cache(maxsize=4096)
def _epoch_on_steady_day(zone: tzinfo, ordinal: int) -> datetime | None:
    """1970 began at this time by that day's clock. None around a clock change."""
    day = datetime.fromordinal(ordinal)
    offset = zone.utcoffset(day - timedelta(days=1))
    return _EPOCH - offset if offset is not None and offset == zone.utcoffset(day + timedelta(days=2)) else None


@dataclass(frozen=True, kw_only=True)
class Input:
    """`files` says where to look in a folder, and `looks_like` decides, there and for a file given by name or on `-`.

    `files` are glob patterns that may name subfolders; rotated and compressed copies match too. `looks_like` is a
    regular expression, searched for in a file's first 64 KiB with ^ and $ at each line. The first input to match wins.
    """

    files: tuple[str, ...] = ("*",)
    looks_like: str = ""

    def __call__(self, method: _Method) -> _Method:
        method.input = self  # type: ignore[attr-defined]
        return method


@dataclass(frozen=True, kw_only=True)
class Lines(Input):
    """A log that grows. An item is a line without its ending; blank lines between entries are skipped.

    Where every entry spans lines, `ends` matches the start of an entry's last line. Where only some do, raise
    Unfinished. Either way a line that `begins` matches opens a new entry, so that one cut short spoils no other.
    Where users' text can imitate such a line, it does so only if `is_cut_short(entry so far, line)`.

    With `command`, giving no path polls a program instead. It gets a window's bounds and returns the arguments; each
    output is read as a new file. Windows overlap. Where one command is not enough, give a `Program`.

    Where files are `saved_by_people`, lines may also end in a bare carriage return, as Excel on a Mac can write them.

    Where a log `has_free_text` that may hold newlines, blank lines are items too. An entry that is given up is then
    offered once more, from its first line on, with the other lines in `file.following`: the method takes as many as
    it wants by raising Unfinished, and the rest get their own turn.
    """

    ends: str | None = None
    begins: str | None = None
    is_cut_short: Callable[[str, str], bool] | None = None
    command: Callable[[datetime, datetime], Sequence[str]] | type[Program] | None = None
    saved_by_people: bool = False
    has_free_text: bool = False
    only_utf_8: bool = False  # refuse a file in another encoding, where a log would only lose a stray byte

    @property
    def is_export(self) -> bool:
        """Such a file has a header, and is overwritten rather than rotated."""
        return self.saved_by_people or self.command is not None


@dataclass(frozen=True, kw_only=True)
class Documents(Input):
    """Small files that are written once. An item is a file's text. Raise Unfinished if it is still being written."""


@dataclass(frozen=True, kw_only=True)
class XmlElements(Input):
    """XML of any size. An item is an lxml element with one of these local names, valid only during the call."""

    names: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class JsonList(Input):
    """JSON of any size. An item is a member of the list that has this key."""

    key: str


@dataclass(frozen=True, kw_only=True)
class Rows(Input):
    """A table that grows, in a SQLite file. An item is a row, as a dict."""

    table: str
    looks_like: str = r"\ASQLite format 3\x00"


class Format:
    """Inputs are read in the order of their methods, each one's files oldest first, and then `flush` is called.

    While following, that round repeats, so a job's items may come in any order, and after a crash or a rotation they
    may come twice. A start and its end need no joining here: the service does that.
    """

    scheduler: ClassVar[str]  # the Source, where neither the user nor the record names one
    choices: ClassVar[Mapping[str, Sequence[str]]] = {}  # what `--option NAME=VALUE` may set in `self.options`
    rough_times: ClassVar[bool] = False  # a job runs once, and its times depend on which of its logs are given
    # Append what ran inside a job, such as its steps. It is None where nobody wants them, as in `guacs convert`.
    executions: list[Execution] | None = None

    def __init__(self) -> None:
        self.options: dict[str, str] = {}
        self.state: dict[str, Any] = {}  # JSON, saved with the positions; the runner sets it after __init__
        self.warnings: dict[str, None] = {}

    @classmethod
    def stated_cores(cls, paths: Sequence[str]) -> set[int]:
        """The sizes that these logs give for their machine, for `guacs explore`."""
        return set()

    def flush(self, now: datetime | None) -> Iterable[Event]:
        """The events held back so far that need wait no longer. Drop stale state here too.

        Called whenever all has been read, and each second while following. `now` is None when no more will come.
        """
        return ()

    def warn(self, message: str) -> None:
        """Tell the user, once for each distinct message."""
        self.warnings[message] = None

    def remember(self, table: str, key: str, value: Any, most: int = 20_000) -> None:
        """Set `self.state[table][key]`, forgetting the oldest keys once the table has more than `most`."""
        entries = self.state.setdefault(table, {})
        entries[key] = value
        if len(entries) > most:
            for oldest in list(entries)[: most // 10 + 1]:
                del entries[oldest]

    def recall(self, table: str, key: str, *, forget: bool = False) -> Any:
        """What `remember` was given, or None."""
        entries = self.state.get(table, {})
        return entries.pop(key, None) if forget else entries.get(key)

    @classmethod
    def inputs(cls) -> dict[str, Input]:
        """By the name of their method."""
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        return {name: member.input for name, member in members.items() if hasattr(member, "input")}
