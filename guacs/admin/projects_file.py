"""Projects, units and leads as people type them, in a table or on the command line."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD
from guacs.store.projects import Project
from guacs.tabular.csv_table import TEXT, Layout, read_table
from guacs.tabular.table_row import Row, plain_name

_LAYOUT = Layout(dict.fromkeys(("Project", "Unit", "Leads", "Lead"), TEXT), required=["Project"], comments=True)
_LOGIN = re.compile(r"[^\s,;]+")
_MAX_UNIT = 255


@dataclass(frozen=True)
class Entry:
    """What is said of one project. None leaves a part as it is, and an empty one clears it."""

    name: str
    unit: str | None
    leads: frozenset[str] | None

    def applied_to(self, old: Project) -> Project:
        unit = old.unit if self.unit is None else self.unit or None
        return Project(self.name, unit, old.leads if self.leads is None else tuple(sorted(self.leads)))


def parse_entry(name: str, unit: str | None, leads: Iterable[str] | None) -> Entry:
    logins = None if leads is None else _LOGIN.findall(plain_name(" ".join(leads)))
    return Entry(
        _name("ProjectName", plain_name(name)),
        unit and _unit(unit),
        None if logins is None else frozenset(_name("UserName", login) for login in logins),
    )


def read_projects(path: Path, warn: Callable[[str], None]) -> list[Entry]:
    """A project may have several rows, as with one for each lead."""
    entries: dict[str, Entry] = {}
    for row in read_table(path, _LAYOUT, warn):
        entry = _entry(row)
        earlier = entries.get(entry.name, entry)
        if entry.unit and earlier.unit and entry.unit != earlier.unit:
            units = f"{quoted(entry.unit)} here and in {quoted(earlier.unit)} above"
            raise InvalidValue(f"{row.place}the project {quoted(entry.name)} is in {units}; keep one")
        leads = earlier.leads if entry.leads is None else entry.leads.union(earlier.leads or ())
        entries[entry.name] = Entry(entry.name, earlier.unit or entry.unit, leads)
    if not entries:
        raise InvalidValue(f"{path} lists no project")
    return list(entries.values())


def _entry(row: Row) -> Entry:
    name = row.name("Project")
    unit = (row.name("Unit") or "") if "Unit" in row.columns else None
    leads = [row.name(column) or "" for column in ("Leads", "Lead") if column in row.columns]
    try:
        if not name:
            raise InvalidValue("the row has no Project")
        if unit is None and not leads:
            raise InvalidValue("the table has neither a Unit nor a Leads column")
        return parse_entry(name, unit, leads or None)
    except InvalidValue as error:
        raise InvalidValue(f"{row.place}{error}") from None


def _name(field: str, text: str) -> str:
    if not text or not text.isprintable() or FIELD[field].parse(text) != text:
        raise InvalidValue(f"a {field} is one line of text, unlike {quoted(text)}")
    return text


def _unit(text: str) -> str:
    unit = "/".join(filter(None, (" ".join(part.split()) for part in plain_name(text).split("/"))))
    if len(unit) > _MAX_UNIT or not unit.isprintable():
        raise InvalidValue(f"a unit is up to {_MAX_UNIT} characters, such as Science/Physics, unlike {quoted(text)}")
    return unit
