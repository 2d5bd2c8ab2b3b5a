"""Totals of the runs that retention has removed, so that they still draw on their project's grants."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from guacs.protocol.balances import GRANT_MEASURES
from guacs.store.bank import grants
from guacs.store.bank.spreading import shares
from guacs.store.bank.tables import expired_usage, refunds
from guacs.store.database import Database
from guacs.store.rows import MILLISECONDS, to_seconds
from guacs.store.tables import history, site

_FAR = 2**62
_COLUMNS = ("cores", "gpus", "charge")  # in the order of GRANT_MEASURES
_ROWS_PER_PAGE = 5000

Origin = tuple[str, str]  # a project and a Source


@dataclass
class Expired:
    """Usage between two of the bounds that the project's grants had at the time. `last_end` is its latest EndTime."""

    project: str
    source: str
    since: int
    until: int
    last_end: int
    amounts: dict[str, int]


def read(connection: Connection) -> list[Expired]:
    rows = connection.execute(select(expired_usage).order_by(*expired_usage.c))
    return [
        Expired(project, source, since, until, last_end, dict(zip(GRANT_MEASURES, map(int, amounts), strict=True)))
        for project, source, since, until, last_end, *amounts in rows
    ]


def counted_until(totals: Iterable[Expired]) -> dict[Origin, int]:
    """A stored run that ended by then is in the totals already: it awaits removal, or its log was published again."""
    return {(each.project, each.source): each.last_end for each in sorted(totals, key=lambda each: each.last_end)}


def keep_totals(database: Database, before: datetime) -> int:
    """Add up the runs that ended before then, of the projects that have grants. Runs up to the returned id may go."""
    while True:
        with database.read() as connection:
            last_id, earlier = int(connection.execute(select(site.c.last_change)).scalar_one()), read(connection)
            totals = _with_runs(connection, to_seconds(before))
        if totals == earlier:
            return last_id
        with database.write() as connection:
            # Another process of the site may have been at the same work.
            if read(connection) == earlier:
                connection.execute(delete(expired_usage))
                connection.execute(insert(expired_usage), list(map(_row, totals)))
                return last_id


def _with_runs(connection: Connection, before: int) -> list[Expired]:
    moments = defaultdict[str, set[int]](lambda: {-_FAR, _FAR})
    for grant in grants.read(connection):
        moments[grant.project] |= {grant.since, grant.until}
    bounds = {project: sorted(some) for project, some in moments.items()}
    totals = read(connection)
    counted, by_slice = counted_until(totals), dict[tuple[str, str, int], Expired]()
    for total in totals:
        cuts = bounds.get(total.project, [-_FAR, _FAR])
        if total.until <= cuts[place := bisect_right(cuts, total.since)]:
            by_slice[total.project, total.source, place - 1] = total
    for project, source, began, ended, amounts in _runs(connection, before) if bounds else ():
        if not (cuts := bounds.get(project, [])) or ended <= counted.get((project, source), -_FAR):
            continue
        for measure, amount in zip(GRANT_MEASURES, amounts, strict=True):
            for place, share in shares(cuts, began, ended, amount):
                since, until = max(began, cuts[place]), min(max(ended, began + 1), cuts[place + 1])
                if (key := (project, source, place)) not in by_slice:
                    by_slice[key] = Expired(project, source, since, until, ended, dict.fromkeys(GRANT_MEASURES, 0))
                    totals.append(by_slice[key])
                total = by_slice[key]
                total.since, total.until = min(total.since, since), max(total.until, until)
                total.last_end = max(total.last_end, ended)
                total.amounts[measure] += share
    return totals


def _runs(connection: Connection, before: int) -> Iterator[tuple[str, str, int, int, Sequence[int]]]:
    run, refunded = history.c, select(refunds.c.run_id).where(refunds.c.run_id.is_not(None))
    old = select(
        run.project_name, run.source, run.start_time, run.end_time, run.wall_time, run.processors, run.gpus, run.charge
    ).where(run.end_time < before, run.id.not_in(refunded))
    for project, source, start, end, wall, cores, gpus, charge in connection.execute(
        old.execution_options(yield_per=_ROWS_PER_PAGE)
    ):
        length = wall or 0
        began = end + -length // MILLISECONDS if start is None else min(start, end)
        yield project, source, began, end, (length * (cores or 0), length * (gpus or 0), charge or 0)


def _row(total: Expired) -> dict[str, Any]:
    amounts = {column: str(total.amounts[name]) for column, name in zip(_COLUMNS, GRANT_MEASURES, strict=True)}
    return {name: value for name, value in vars(total).items() if name != "amounts"} | amounts
