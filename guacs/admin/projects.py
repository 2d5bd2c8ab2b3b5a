"""Change a site's projects. Leads decide who sees what, so a change is treated as one of callers is."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from guacs.admin.projects_file import Entry
from guacs.protocol.errors import GuacsError, counted, quoted, suggestion
from guacs.site import Site
from guacs.store import audit, callers, projects, revocations
from guacs.store.history import names
from guacs.store.history.aliases import Aliases
from guacs.store.projects import Project
from guacs.tabular.table_row import loose_name

_MAX_NAMED = 5


@dataclass(frozen=True)
class Imported:
    added: int
    changed: int
    unlisted: int


def set_one(site: Site, entry: Entry) -> None:
    with _changing(site) as connection:
        old = projects.listed(connection).get(entry.name, Project(entry.name))
        _save(connection, "project set", [entry.applied_to(old)])


def import_all(site: Site, entries: Sequence[Entry], warn: Callable[[str], None], *, prune: bool) -> Imported:
    with _changing(site) as connection:
        old, leading = projects.listed(connection), projects.by_lead(connection)
        aliases = Aliases.load(connection, site.database, ())
        changed = []
        for entry in entries:
            new = entry.applied_to(old.get(entry.name, Project(entry.name)))
            # An old file must not bring a name back. One that `project set` has since made a lead is meant.
            if gone := [
                each for each in new.leads if each not in leading and aliases.digest(each) in aliases.by_digest
            ]:
                warn(f"{', '.join(gone)} was forgotten, and is left out of the leads of {new.name}")
                new = replace(new, leads=tuple(each for each in new.leads if each not in gone))
            if new != old.get(new.name):
                changed.append(new)
        _save(connection, "project import", changed)
        unlisted = sorted(old.keys() - {entry.name for entry in entries})
        if prune:
            _remove(connection, "project import", unlisted)
    added = sum(each.name not in old for each in changed)
    return Imported(added, len(changed) - added, len(unlisted))


def remove(site: Site, name: str) -> None:
    with _changing(site) as connection:
        if name not in (known := projects.listed(connection)):
            raise GuacsError(f"there is no project {quoted(name)}{_hint(name, known)}")
        _remove(connection, "project remove", [name])


def misgivings(site: Site, given: Collection[str]) -> Iterator[str]:
    """Names of these projects, and of units, that may be slips of typing."""
    with site.database.read() as connection:
        used, units = names.projects(connection), set(projects.units(connection).values())
    unused = [name for name in given if name not in used] if used else []
    spellings = {loose_name(name).lstrip("0"): name for name in used}  # a spreadsheet drops leading zeros
    unused.sort(key=lambda name: loose_name(name).lstrip("0") not in spellings)
    for name in unused[:_MAX_NAMED]:
        twin = spellings.get(loose_name(name).lstrip("0"))
        yield f"no run has the project {quoted(name)}" + (f"; did you mean {twin}?" if twin else _hint(name, used))
    if unused[_MAX_NAMED:]:
        yield f"no run has {counted(len(unused) - _MAX_NAMED, 'other project')} either"
    alike = defaultdict(set)
    for parts in (unit.split("/") for unit in units):
        for depth, part in enumerate(parts):
            alike[*parts[:depth], loose_name(part)].add("/".join(parts[: depth + 1]))
    for twins in sorted(sorted(each) for each in alike.values() if len(each) > 1):
        yield f"{' and '.join(map(quoted, twins))} count as different units"


def _hint(name: str, known: Collection[str]) -> str:
    advice = suggestion(name, known)
    return f"; {advice}" if advice.startswith("did you mean") else ""


@contextmanager
def _changing(site: Site) -> Iterator[Connection]:
    with callers.changing(site.database) as connection:
        yield connection
    revocations.save(site.database, site.folder)


def _save(connection: Connection, command: str, changed: Sequence[Project]) -> None:
    projects.save(connection, changed)
    for each in changed:
        request = f"{each.name}; unit: {each.unit or 'none'}; leads: {' '.join(each.leads) or 'none'}"
        audit.record_command(connection, command, request)


def _remove(connection: Connection, command: str, removed: Sequence[str]) -> None:
    projects.remove(connection, removed)
    for name in removed:
        audit.record_command(connection, command, f"{name}; removed")
