"""Subscriptions and pull points."""

import json
import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, or_, select, update

from guacs.protocol.subscriptions import Position, Subscription, Terms
from guacs.store.dialects import among
from guacs.store.tables import pull_points, subscriptions

_ROW = subscriptions.c
_LIVE = select(subscriptions).where(or_(_ROW.expires.is_(None), _ROW.expires > bindparam("now"))).order_by(_ROW.id)
_MOVE = update(subscriptions).where(_ROW.id == bindparam("key"), _ROW.cursor <= bindparam("to"))
_MOVE = _MOVE.values(cursor=bindparam("to"), sequence=bindparam("number"), after_gap=bindparam("gap"))


def add(connection: Connection, subscription: Subscription) -> None:
    values = {name: getattr(subscription, name) for name in ("id", "owner", "pull_point", "expires", "paused")}
    terms = json.dumps(asdict(subscription.terms))
    connection.execute(insert(subscriptions).values(**values, **subscription.position._asdict(), terms=terms))


def live(connection: Connection, **equal: str | None) -> list[Subscription]:
    """Those that have not expired, and whose columns have the values given."""
    statement = _LIVE.where(*(_ROW[name] == value for name, value in equal.items())) if equal else _LIVE
    return [_subscription(row) for row in connection.execute(statement, {"now": time.time()})]


def change(connection: Connection, subscription_id: str, **values: Any) -> None:
    connection.execute(update(subscriptions).where(_ROW.id == subscription_id).values(**values))


def change_terms(connection: Connection, subscription_id: str, terms: Terms) -> None:
    change(connection, subscription_id, terms=json.dumps(asdict(terms)))


def move(connection: Connection, positions: dict[str, Position]) -> None:
    """A position never moves back."""
    rows = [{"key": key, "to": at.cursor, "number": at.sequence, "gap": at.after_gap} for key, at in positions.items()]
    if rows:
        connection.execute(_MOVE, rows)


def offer(connection: Connection, subscription_id: str, end: Position | None) -> None:
    change(connection, subscription_id, offered_cursor=end and end.cursor, offered_sequence=end and end.sequence)


def remove(connection: Connection, ids: Iterable[str]) -> None:
    connection.execute(delete(subscriptions).where(among(connection, _ROW.id, ids)))


def remove_owner(connection: Connection, owner: str) -> None:
    """So that a later caller of the same name inherits nothing."""
    connection.execute(delete(subscriptions).where(_ROW.owner == owner))
    connection.execute(delete(pull_points).where(pull_points.c.owner == owner))


def remove_expired(connection: Connection, created_before: float) -> None:
    """Remove subscriptions that have ended, and old pull points that have none."""
    connection.execute(delete(subscriptions).where(_ROW.expires <= time.time()))
    in_use = select(_ROW.pull_point).where(_ROW.pull_point.is_not(None))
    connection.execute(
        delete(pull_points).where(pull_points.c.created < created_before, pull_points.c.id.not_in(in_use))
    )


def add_pull_point(connection: Connection, pull_point: str, owner: str) -> None:
    connection.execute(insert(pull_points).values(id=pull_point, owner=owner, created=int(time.time())))


def count_pull_points(connection: Connection, owner: str) -> int:
    return int(connection.scalar(select(func.count()).where(pull_points.c.owner == owner)) or 0)


def pull_point_owner(connection: Connection, pull_point: str) -> str | None:
    owner: str | None = connection.scalar(select(pull_points.c.owner).where(pull_points.c.id == pull_point))
    return owner


def remove_pull_point(connection: Connection, pull_point: str) -> None:
    connection.execute(delete(subscriptions).where(_ROW.pull_point == pull_point))
    connection.execute(delete(pull_points).where(pull_points.c.id == pull_point))


def _subscription(row: Any) -> Subscription:
    return Subscription(
        id=row.id,
        owner=row.owner,
        terms=Terms(**json.loads(row.terms)),
        position=Position(row.cursor, row.sequence, row.after_gap),
        expires=row.expires,
        pull_point=row.pull_point,
        paused=row.paused,
        offered=None if row.offered_cursor is None else Position(row.offered_cursor, row.offered_sequence),
    )
