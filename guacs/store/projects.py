"""Each project's place in the institution, and who leads it."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from guacs.store.tables import projects


def units(connection: Connection) -> dict[str, str]:
    """By project, for those that have one."""
    placed = select(projects.c.name, projects.c.unit).where(projects.c.unit.is_not(None))
    return {name: unit for name, unit in connection.execute(placed)}  # noqa: C416


def within(connection: Connection, wanted: Sequence[str]) -> tuple[str, ...]:
    """The projects of these units, and of all that lie below them."""
    beginnings = tuple(f"{unit.strip('/')}/" for unit in wanted)
    return tuple(name for name, unit in units(connection).items() if f"{unit}/".startswith(beginnings))
