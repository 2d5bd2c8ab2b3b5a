"""Each node's latest capacity."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import Connection, select, update

from guacs.protocol.capacity import NODE_CAPACITY, NodeCapacity
from guacs.protocol.view import View
from guacs.store.database import Database
from guacs.store.dialects import insert_rows, upsert_rows
from guacs.store.history import changelog
from guacs.store.rows import from_seconds
from guacs.store.tables import capacities, changes, site


def store_capacities(connection: Connection, reports: Sequence[NodeCapacity], *, notify: bool = True) -> None:
    """A report of the same values only shows that the node is alive, and notifies nobody."""
    now, last = int(time.time()), changelog.head(connection)
    for report in reports:
        values = {name: value for name, value in asdict(report).items() if name != "time"}
        before = connection.execute(select(capacities).where(capacities.c.host == report.host)).first()
        upsert_rows(connection, capacities, [(*values.values(), now)])
        if notify and (before is None or before[:-1] != tuple(values.values())):
            last += 1
            insert_rows(connection, changes, [(last, NODE_CAPACITY, now, True, json.dumps(values), None)])
    connection.execute(update(site).values(last_change=last))


def read_capacities(database: Database, view: View) -> list[NodeCapacity]:
    if not view:
        return []
    with database.read() as connection:
        rows = connection.execute(select(capacities).order_by(capacities.c.host)).all()
    return [NodeCapacity(**{**row._asdict(), "time": from_seconds(row.time)}) for row in rows]
