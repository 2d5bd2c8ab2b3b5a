"""One log to publish: its format, where it lies, and how to read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from importlib.metadata import entry_points
from pathlib import Path

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.events import Reading, known_zone
from publishers.formats.base import Format, Lines

STANDARD_INPUT = Path("-")
_FORMATS = "guacs.formats"


@dataclass(frozen=True)
class Log:
    format_name: str
    paths: tuple[Path, ...]
    zone: tzinfo
    source: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    maps: tuple[Path, ...] = ()
    state: Path | None = None
    notify: bool = True
    since: datetime | None = None  # where polling begins
    poll_seconds: float = 30
    status_seconds: float = 30

    def new_format(self) -> Format:
        log_format = format_named(self.format_name)()
        for name, value in self.options.items():
            if not log_format.choices:
                raise InvalidValue(f"the format {self.format_name} has no options")
            if name not in log_format.choices:
                raise InvalidValue(f"{quoted(name)} is not an option; {suggestion(name, log_format.choices)}")
            if value not in log_format.choices[name]:
                raise InvalidValue(f"{name} cannot be {quoted(value)}; {suggestion(value, log_format.choices[name])}")
        log_format.options = dict(self.options)
        return log_format

    @property
    def reading(self) -> Reading:
        return Reading(known_zone(str(self.zone)), format_named(self.format_name).rough_times)

    def check(self, follow: bool) -> None:
        """Refuse, before anything is read, what cannot work."""
        inputs = self.new_format().inputs().values()
        if not self.paths and not any(isinstance(each, Lines) and each.command for each in inputs):
            raise InvalidValue(f"{self.format_name} needs a path: a file, a folder, or - for standard input")
        if follow and any(is_stream(path) for path in self.paths):
            raise InvalidValue("a pipe cannot be followed, since it cannot be read again; give the log's own path")


def format_named(name: str) -> type[Format]:
    for entry in entry_points(group=_FORMATS, name=name):
        found: type[Format] = entry.load()
        return found
    raise InvalidValue(
        f"{quoted(name)} is not a format; {suggestion(name, sorted(entry_points(group=_FORMATS).names))}"
    )


def is_stream(path: Path) -> bool:
    return path == STANDARD_INPUT or path.is_fifo() or path.is_char_device() or path.is_socket()


def machine_zone() -> tzinfo:
    import tzlocal

    try:
        return tzlocal.get_localzone()
    except (LookupError, ValueError) as error:
        raise InvalidValue(f"cannot tell this machine's time zone ({error}); give --timezone") from None
