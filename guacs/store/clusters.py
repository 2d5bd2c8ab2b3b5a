"""What each cluster had installed, from when."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import date
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from guacs.store.tables import installations as table


@dataclass(frozen=True)
class Installation:
    """It holds from the start of the day `since`, in the site's zone, or else always. `carbon` is grams for a kWh."""

    cluster: str
    since: date | None = None
    cores: int | None = None
    gpus: int | None = None
    hepscore: Decimal | None = None
    pue: Decimal | None = None
    carbon: Decimal | None = None


_FIGURES = [each.name for each in fields(Installation)[2:]]


def installations(connection: Connection) -> list[Installation]:
    """By cluster and date. Each keeps from the one before it the figures that it does not set."""
    found: list[Installation] = []
    for row in connection.execute(select(table).order_by(table.c.cluster, table.c.since)):
        earlier = found[-1] if found and found[-1].cluster == row.cluster else Installation(row.cluster)
        figures = {name: value for name in _FIGURES if (value := getattr(row, name)) is not None}
        exact: dict[str, Any] = {
            name: Decimal(value) if isinstance(value, str) else value for name, value in figures.items()
        }
        found.append(replace(earlier, since=date.fromisoformat(row.since) if row.since else None, **exact))
    return found


def save(connection: Connection, cluster: str, since: date | None, figures: Mapping[str, int | Decimal]) -> None:
    """Other figures that were set for the same date stay."""
    key = {"cluster": cluster, "since": since.isoformat() if since else ""}
    values = {name: f"{value:f}" if isinstance(value, Decimal) else value for name, value in figures.items()}
    if not connection.execute(update(table).filter_by(**key).values(values)).rowcount:
        connection.execute(insert(table).values(key | values))


def remove(connection: Connection, cluster: str, since: date | None) -> int:
    """The entry of that date, or else all of the cluster's. Returns how many there were."""
    key = {"cluster": cluster} | ({"since": since.isoformat()} if since else {})
    return connection.execute(delete(table).filter_by(**key)).rowcount
