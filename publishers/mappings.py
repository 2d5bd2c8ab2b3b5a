"""Files that give what logs lack: a grid-mapfile gives GridId, and a table gives GridId and ProjectName."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD, Field, Record
from guacs.tabular.csv_table import NOT_UTF_8, Layout, NoHeader, read_table
from guacs.tabular.table_row import Row, loose_name, plain_name
from publishers.formats.globus.text import unescaped_subject
from publishers.report import Report
from publishers.tail.finding import Stamp, stamp_of

_GRID_MAP_LINE = re.compile(r'(?:"(.+)"|(/\S+))\s+([^\s",]+(?:\s*,\s*[^\s",]+)*)[\s,]*(?:#.*)?')
_SUBJECT = re.compile(r'"?/?\w+=')
_USER, _GRID_ID, _PROJECT = FIELD["UserName"], FIELD["GridId"], FIELD["ProjectName"]
_LAYOUT = Layout(
    {name: FIELD[name].kind for name in ("UserName", "GridId", "ProjectName", "Queue")}, comments=True, short_rows=True
)


@dataclass
class _Mapping:
    key: Field
    given: Field
    values: dict[str, str]
    typed: dict[str, tuple[str, str]] = field(default_factory=dict)  # a table's keys and their places, by `loose_name`


class Mappings:
    def __init__(self, paths: Sequence[Path], report: Report) -> None:
        self._paths = paths
        self._report = report
        self._stamps = self._current_stamps()
        self._mappings = self._load()

    def refresh(self) -> None:
        try:
            stamps, self._stamps = self._stamps, self._current_stamps()
            if stamps != self._stamps:
                self._mappings = self._load()
        except (OSError, InvalidValue) as error:
            self._report.say_once(f"warning: {error}; keeping the mappings as they were")

    def applied_to(self, record: Record) -> Record:
        """A log's own GridId stays. Its ProjectName does not, since that is often just the Unix group."""
        for mapping in self._mappings:
            name = plain_name(getattr(record, mapping.key.attribute) or "")
            value = mapping.values.get(name)
            if not value and mapping.typed and (near := mapping.typed.get(loose_name(name))) and near[0] != name:
                self._report.say_once(
                    f"warning: {near[1]}{quoted(near[0])} does not map the log's {quoted(name)}; spell it the same"
                )
            if value and mapping.given is _PROJECT:
                record = record._replace(project_name=value)
            elif value and record.grid_id is None:
                record = record._replace(grid_id=value)
        return record

    def _current_stamps(self) -> list[Stamp]:
        return [stamp_of(path.stat()) for path in self._paths]

    def _load(self) -> list[_Mapping]:
        mappings: list[_Mapping] = []
        for path in self._paths:
            try:
                lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n")]
            except UnicodeDecodeError:
                raise InvalidValue(f"{path} {NOT_UTF_8}") from None
            entries = {number: line for number, line in enumerate(lines, 1) if line and not line.startswith("#")}
            try:
                found = self._table(path, entries)
            except NoHeader:
                found = [self._grid_map(path, entries)]
            if not any(mapping.values for mapping in found):
                self._report.say_once(f"warning: {path} maps nothing")
            mappings += found
        return mappings

    def _table(self, path: Path, entries: dict[int, str]) -> list[_Mapping]:
        first = next(iter(entries.values()), None)
        if first is None or (_SUBJECT.match(first) and _GRID_MAP_LINE.fullmatch(first)):
            raise NoHeader  # whatever its comments name
        mappings: dict[tuple[str, str], _Mapping] = {}
        spellings: dict[str, str] = {}
        for row in read_table(path, _LAYOUT, self._warn):
            key = _key_of(row)
            name = row.name(key)
            for column in filter(None, row.columns):
                if column == key or not row.name(column):
                    continue
                if not name:
                    raise InvalidValue(f"{row.place}the row has a {column} but no {key}; fill that in")
                mapping = mappings.setdefault((key, column), _Mapping(FIELD[key], FIELD[column], {}))
                value = plain_name(row.value(column, mapping.given.kind))
                if mapping.values.setdefault(name, value) != value:
                    raise InvalidValue(f"{row.place}{quoted(name)} already has another {column}")
                mapping.typed[loose_name(name)] = name, row.place
                if (other := spellings.setdefault(loose_name(value), value)) != value:
                    self._warn(f"{row.place}{quoted(value)} and {quoted(other)} count apart; spell them the same")
        return list(mappings.values())

    def _warn(self, message: str) -> None:
        self._report.say_once(f"warning: {message}")

    def _grid_map(self, path: Path, entries: dict[int, str]) -> _Mapping:
        if entries and not any(map(_SUBJECT.match, entries.values())):
            raise InvalidValue(
                f"{path} is neither a grid-mapfile nor a table with a header such as UserName,GridId,ProjectName"
            )
        subjects: dict[str, dict[str, None]] = {}
        for number, line in entries.items():
            if not (entry := _GRID_MAP_LINE.fullmatch(line)):
                raise InvalidValue(f'{path}:{number}: {quoted(line)} is not a line such as "/O=Grid/CN=Alice" alice')
            for login in entry[3].split(","):
                subject = unescaped_subject((entry[1] or entry[2]).replace('\\"', '"'))
                subjects.setdefault(login.strip(), {})[subject] = None
        if shared := [login for login, found in subjects.items() if len(found) > 1 and not login.startswith(".")]:
            self._report.say_once(
                f"warning: {path} has several subjects for {', '.join(shared[:10])}, so it gives them no GridId; "
                "a table of UserName and GridId can"
            )
        return _Mapping(_USER, _GRID_ID, {login: next(iter(one)) for login, one in subjects.items() if len(one) == 1})


def _key_of(row: Row) -> str:
    """UserName, else Queue, else the first known column."""
    columns = [name for name in row.columns if name]
    if len(columns) < 2:
        raise NoHeader
    key = min(columns, key=lambda name: (name != "UserName", name != "Queue"))
    if key == "UserName" and "Queue" in columns:
        raise InvalidValue(f"{row.place}a table has one key, UserName or Queue; use a table for each")
    return key
