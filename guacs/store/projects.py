"""Each project's place in the institution, and who leads it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select

from guacs.protocol.errors import GuacsError, quoted, suggestion
from guacs.store import callers
from guacs.store.dialects import among
from guacs.store.rows import from_json
from guacs.store.tables import history, open_runs, project_leads, projects


@dataclass(frozen=True)
class Project:
    """`leads` are logins, in order."""

    name: str
    unit: str | None = None
    leads: tuple[str, ...] = ()


def listed(connection: Connection) -> dict[str, Project]:
    """A restore keeps the leads of a project that its backup lacks, so either table may name one."""
    placed = {name: unit for name, unit in connection.execute(select(projects.c.name, projects.c.unit))}  # noqa: C416
    leads = defaultdict(list)
    for name, login in connection.execute(select(project_leads.c.project, project_leads.c.login)):
        leads[name].append(login)
    return {name: Project(name, placed.get(name), tuple(sorted(leads[name]))) for name in sorted({*placed, *leads})}


def by_lead(connection: Connection) -> dict[str, tuple[str, ...]]:
    """The projects that each login leads."""
    led = defaultdict(list)
    for name, login in connection.execute(select(project_leads.c.project, project_leads.c.login)):
        led[login].append(name)
    return {login: tuple(sorted(names)) for login, names in led.items()}


def save(connection: Connection, changed: Collection[Project]) -> None:
    """Add projects, or replace those of the same names. Like `remove`, it belongs in `callers.changing`."""
    remove(connection, [each.name for each in changed])
    if changed:
        connection.execute(insert(projects), [{"name": each.name, "unit": each.unit} for each in changed])
    if leads := [{"project": each.name, "login": login} for each in changed for login in each.leads]:
        connection.execute(insert(project_leads), leads)


def remove(connection: Connection, names: Collection[str]) -> None:
    if names:
        connection.execute(delete(projects).where(among(connection, projects.c.name, names)))
        connection.execute(delete(project_leads).where(among(connection, project_leads.c.project, names)))
        callers.new_edition(connection)


def remove_leads(connection: Connection, logins: Collection[str]) -> None:
    if logins:
        connection.execute(delete(project_leads).where(among(connection, project_leads.c.login, logins)))
        callers.new_edition(connection)


def units(connection: Connection) -> dict[str, str]:
    """By project, for those that have one."""
    placed = select(projects.c.name, projects.c.unit).where(projects.c.unit.is_not(None))
    return {name: unit for name, unit in connection.execute(placed)}  # noqa: C416


def within(connection: Connection, wanted: Sequence[str]) -> tuple[str, ...]:
    """The projects of these units, and of all that lie below them."""
    beginnings = tuple(f"{unit.strip('/')}/" for unit in wanted)
    return tuple(name for name, unit in units(connection).items() if f"{unit}/".startswith(beginnings))


def require_known(connection: Connection, name: str) -> None:
    """A project is known by a row here, by its runs, or by its open runs."""
    columns = (projects.c.name, project_leads.c.project, history.c.project_name)
    if any(connection.scalar(select(column).where(column == name).limit(1)) for column in columns):
        return
    known = {from_json(start).project_name for start in connection.scalars(select(open_runs.c.start))}
    if name not in known:
        known.update(*(connection.scalars(select(column).distinct()) for column in columns))
        names = sorted(filter(None, known))
        # With no near name the suggestion would list every project.
        advice = suggestion(name, names) if names else ""
        advice = advice if advice.endswith("?") else "add a new one with `guacs project set`"
        raise GuacsError(f"there is no project {quoted(name)}; {advice}")
