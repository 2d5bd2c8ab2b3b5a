"""Sum usage, from a roll-up where one holds all that the question needs, and else from the records."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cache, lru_cache, partial
from operator import call
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, func, literal, literal_column, select

from guacs.protocol.errors import LimitExceeded
from guacs.protocol.record import FIELD
from guacs.protocol.usage import HOST_KEY, SUMS, TIME_KEYS, Sum, Usage, field_of_key
from guacs.store.columns.rollups import DAY, HOUR, MONTH, ROLLUPS, YEAR, Rollup
from guacs.store.columns.tallies import RECIPES, RECORD_TALLIES, Tally, share_of_host
from guacs.store.database import Database
from guacs.store.dialects import is_sqlite, local_hour, local_hour_sql
from guacs.store.plans.projection import Projection, Scope
from guacs.store.rows import MILLIONTHS, to_seconds
from guacs.store.tables import TALLIES, history, site

MAX_GROUPS = 200_000
_GRAINS = {"year": YEAR, "month": MONTH, "day": DAY, "hour": HOUR}
_LABELS = {"year": "{0}", "month": "{0}-{1}", "day": "{0}-{1}-{2}", "hour": "{0}-{1}-{2}T{3}"}
_NEEDS = {column: SUMS[name] for name, recipe in RECIPES.items() for column in (recipe.column, recipe.runs)} | {
    "jobs": (),
    "charge_units": SUMS["Charge"],
}
# After the tallies comes the number of runs whose Status shows.
_POSITION = {name: position for position, name in enumerate((*TALLIES, "status_runs"))}
_JOBS, _UNITS, _MILLIONTHS = (_POSITION[name] for name in ("jobs", "charge_units", "charge_millionths"))

_Keys = tuple[str | None, ...]


def summarize(
    database: Database, scope: Scope, by: Sequence[str], zone: str, *, use_rollups: bool = True
) -> list[Usage]:
    """Groups in the order of their keys. Periods are the zone's."""
    for key in by:
        scope.view.require(field_of_key(key))
    with database.read() as connection:
        rollup_zone = str(connection.scalar(select(site.c.rollup_zone)))
        usable = (each for each in ROLLUPS if use_rollups and _holds(each, rollup_zone, scope, by, zone))
        if rollup := next(usable, None):
            totals = dict(_from_rollup(connection, rollup, rollup_zone, scope, by))
        else:
            totals = _from_records(connection, scope, by, zone)
    shown = [
        (name, _POSITION[recipe.column], _POSITION[recipe.runs], recipe.per_unit)
        for name, recipe in RECIPES.items()
        if scope.view.fields.issuperset(SUMS[name])
    ]
    ordered = sorted(totals, key=lambda keys: [key or "" for key in keys])
    return [_usage(keys, totals[keys], shown) for keys in ordered]


def _holds(rollup: Rollup, rollup_zone: str, scope: Scope, by: Sequence[str], zone: str) -> bool:
    view, columns = scope.view, rollup.table.c
    by_host = HOST_KEY in by
    if scope.predicates or scope.host or by_host != ("host" in columns):
        return False
    if by_host and any("ExecHost" not in grant.fields - grant.pseudonyms for grant in view.grants):
        return False
    tested = (test.field for grant in view.grants for rule in grant.rows for test in rule)
    if not all(FIELD[name].attribute in columns for name in (*scope.equalities, *tested, *FIELD.keys() & by)):
        return False
    for key in set(by).intersection(TIME_KEYS):
        if zone != rollup_zone or not (_GRAINS[key] >= rollup.grain if key in _GRAINS else rollup.tells_hour_of_day):
            return False
    return all(_begins_period(bound, rollup.grain, rollup_zone) for bound in (scope.since, scope.until) if bound)


def _begins_period(time: datetime, grain: int, zone: str) -> bool:
    seconds = to_seconds(time)
    return local_hour(seconds - 1, zone) // grain != local_hour(seconds, zone) // grain


def _from_rollup(
    connection: Connection, rollup: Rollup, zone: str, scope: Scope, by: Sequence[str]
) -> Iterator[tuple[_Keys, Tally]]:
    table = rollup.table
    projection = Projection(connection, table, scope.view)
    conditions = scope.field_conditions(projection)
    if scope.since:
        conditions.append(table.c.period >= local_hour(to_seconds(scope.since), zone) // rollup.grain * rollup.grain)
    if scope.until:
        conditions.append(table.c.period < local_hour(to_seconds(scope.until), zone) // rollup.grain * rollup.grain)
    return _grouped(projection, table.c.period, {name: table.c[name] for name in TALLIES}, conditions, by)


def _from_records(connection: Connection, scope: Scope, by: Sequence[str], zone: str) -> dict[_Keys, Tally]:
    projection = Projection(connection, history, scope.view)
    period = local_hour_sql(connection, history.c.end_time, zone)
    groups = _grouped(projection, period, RECORD_TALLIES, scope.conditions(projection), by)
    if HOST_KEY not in by:
        return dict(groups)
    position = by.index(HOST_KEY)
    shares = defaultdict(list)
    for keys, total in groups:
        hosts: Sequence[str | None] = (keys[position] or "").split() or (None,)
        share = (*share_of_host(total[: len(TALLIES)], len(hosts)), total[-1])
        for host in hosts:
            if scope.host in (None, host):
                shares[*keys[:position], host, *keys[position + 1 :]].append(share)
    return {keys: tuple(map(sum, zip(*parts, strict=True))) for keys, parts in shares.items()}


def _grouped(
    projection: Projection,
    period: ColumnElement[int],
    tallies: dict[str, Any],
    conditions: list[ColumnElement[bool]],
    by: Sequence[str],
) -> Iterator[tuple[_Keys, Tally]]:
    sums = [projection.where_shown(_NEEDS[name], tallies[name]) for name in TALLIES]
    sums.append(projection.where_shown(["Status"], tallies["jobs"]))
    statement = (
        select(*(_key_sql(projection, period, key) for key in by), *(func.coalesce(func.sum(each), 0) for each in sums))
        .select_from(projection.table)
        .where(*conditions)
        # By position, because PostgreSQL does not see that two expressions with parameters are the same.
        .group_by(*(literal_column(str(position + 1)) for position in range(len(by))))
        .limit(MAX_GROUPS + 1)
    )
    rows = projection.connection.execute(statement).all()
    if len(rows) > MAX_GROUPS:
        raise LimitExceeded(f"that makes more than {MAX_GROUPS:,} groups; use fewer keys or a shorter period")
    labellers, whole_numbers = [_labeller(projection, key) for key in by], is_sqlite(projection.connection)
    for row in rows:
        total = row[len(by) :]
        yield tuple(map(call, labellers, row)), total if whole_numbers else tuple(map(int, total))


def _key_sql(projection: Projection, period: ColumnElement[int], key: str) -> ColumnElement[Any]:
    table: Table = projection.table
    if key in TIME_KEYS:
        return period // literal(_GRAINS[key]) if key in _GRAINS else period % DAY
    return table.c.host if key == HOST_KEY and "host" in table.c else projection.value(field_of_key(key))


def _labeller(projection: Projection, key: str) -> Callable[[Any], str | None]:
    def period(number: int) -> str:
        digits = f"{number:02d}"
        return _LABELS.get(key, "{0}").format(digits[:4], digits[4:6], digits[6:8], digits[8:])

    return cache(period) if key in TIME_KEYS else cache(partial(projection.reveal, field_of_key(key)))


def _usage(keys: _Keys, total: Tally, recipes: list[tuple[str, int, int, int]]) -> Usage:
    amounts, jobs = list(total), total[_JOBS]
    amounts[_MILLIONTHS] += amounts[_UNITS] * MILLIONTHS
    sums = {
        name: _sum(amounts[amount] if amounts[runs] or not jobs else None, per_unit, jobs - amounts[runs])
        for name, amount, runs, per_unit in recipes
    }
    return Usage(keys, jobs, sums)


@lru_cache(maxsize=4096)
def _sum(amount: int | None, per_unit: int, lacking: int) -> Sum:
    if amount is None:
        return Sum(None, lacking)
    return Sum(Decimal(amount) if per_unit == 1 else round(Decimal(amount) / per_unit, 6), lacking)
