"""Files that give what logs lack: a grid-mapfile gives GridId, and a table gives GridId and ProjectName."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD, Field, Record
from publishers.finding import Stamp, stamp_of
from publishers.formats.globus_text import unescaped_subject
from publishers.report import Report

_GRID_MAP_LINE = re.compile(r'(?:"(.+)"|(/\S+))\s+([^\s",]+(?:\s*,\s*[^\s",]+)*)[\s,]*(?:#.*)?')
_GRID_MAP = re.compile(r'^\s*"?/?\w+=', re.MULTILINE)
_USER, _GRID_ID, _PROJECT = FIELD["UserName"], FIELD["GridId"], FIELD["ProjectName"]
_COLUMNS = {field.name.lower(): field for field in (_USER, _GRID_ID, _PROJECT, FIELD["Queue"])}


@dataclass
class _Mapping:
    key: Field
    given: Field
    values: dict[str, str]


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
            value = mapping.values.get(record[mapping.key.position])  # type: ignore[arg-type]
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
                text = path.read_text(encoding="utf-8-sig")
            except UnicodeDecodeError:
                raise InvalidValue(f"{path} is not UTF-8 text; save it as UTF-8") from None
            try:
                found = _table(path, text) or [self._grid_map(path, text)]
            except csv.Error as error:
                raise InvalidValue(f"{path}: {error}") from None
            if not any(mapping.values for mapping in found):
                self._report.say_once(f"warning: {path} maps nothing")
            mappings += found
        return mappings

    def _grid_map(self, path: Path, text: str) -> _Mapping:
        subjects: dict[str, dict[str, None]] = {}
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            if not line or line.startswith("#"):
                continue
            if not _GRID_MAP.search(text):
                raise InvalidValue(
                    f"{path} is neither a grid-mapfile nor a table with a header such as UserName,GridId,ProjectName"
                )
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


def _table(path: Path, text: str) -> list[_Mapping]:
    """Nothing if the text has no header. The key is UserName, else Queue, else the first known column."""
    for separator in ",;\t|":
        rows = _rows(text, separator)
        for _, header in rows:
            names = [re.sub(r"[\s_-]", "", cell).lower() for cell in header]
            columns = [(place, _COLUMNS[name]) for place, name in enumerate(names) if name in _COLUMNS]
            if len(columns) > 1:
                return _mappings_of(path, header, columns, list(rows))
    return []


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if "".join(row).strip() and not row[0].startswith("#"):
            yield reader.line_num, [cell.strip() for cell in row]


def _mappings_of(
    path: Path, header: list[str], columns: list[tuple[int, Field]], rows: list[tuple[int, list[str]]]
) -> list[_Mapping]:
    key_place, key = min(columns, key=lambda column: (column[1] is not _USER, column[1] in (_GRID_ID, _PROJECT)))
    given = [(place, field) for place, field in columns if place != key_place]
    if any(field not in (_GRID_ID, _PROJECT) for _, field in given):
        raise InvalidValue(f"{path}: a table has one key, and gives only GridId and ProjectName; use one for each key")
    mappings = {place: _Mapping(key, field, {}) for place, field in given}
    for number, row in rows:
        if any(row[len(header) :]):
            raise InvalidValue(f"{path}:{number}: more cells than the header has; quote a cell that holds a separator")
        cells = dict(enumerate(row))
        for place, mapping in mappings.items():
            name, value = cells.get(key_place), cells.get(place)
            if name and value and mapping.values.setdefault(name, value) != value:
                raise InvalidValue(f"{path}:{number}: {quoted(name)} already has another {mapping.given.name}")
    return list(mappings.values())
