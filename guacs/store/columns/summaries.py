"""Answer a question about usage from the columnar copy."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Context, Decimal
from functools import cache, cached_property, lru_cache
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select

from guacs.protocol.hosts import fuller_names
from guacs.protocol.keys import CLUSTER_KEY, HOST_KEY, KEYS, UNIT_KEY
from guacs.protocol.measures import AtEnd, Installed, Measure, Percentile, Ratio, Spread
from guacs.protocol.usage import Sum, Usage
from guacs.store import clusters, projects
from guacs.store.columns.aggregation import HOSTS, MAX_GROUPS, Aggregation, Amount, Keys, too_many_groups
from guacs.store.columns.installed import FAR, Machines
from guacs.store.columns.interface import Columns, open_runs
from guacs.store.columns.quantities import OpenRuns, Runs
from guacs.store.columns.question import Question, calendars_of
from guacs.store.columns.spans import periods_of
from guacs.store.database import Database
from guacs.store.plans.projection import Projection
from guacs.store.rows import MILLISECONDS
from guacs.store.tables import history

_HOUR = 3600 * MILLISECONDS
_NOTHING: Amount = (None, 0)
_MACHINE_KEYS = ("Source", "Cluster", CLUSTER_KEY)
_MILLIONTH, _EXACT = Decimal("1e-6"), Context(prec=60)


def summarize(
    database: Database, columns: Columns, question: Question, site_zone: ZoneInfo, *, total: bool = False
) -> tuple[list[Usage], Usage | None]:
    """The groups in the order of their keys and, if asked for, their total. All are of one moment."""
    with database.read() as rows:
        installations = clusters.installations(rows) if question.needs_machines else []
        units = projects.units(rows) if UNIT_KEY in question.by else {}
    machines = Machines(installations, site_zone, question.needs_machines)

    def answer(connection: Connection) -> tuple[list[Usage], Usage | None]:
        groups = _Grouping(connection, question, question.by, machines, units).groups()
        if not total or not question.by:
            return groups, groups[0] if total else None
        return groups, _Grouping(connection, question, (), machines, units).groups()[0]

    return columns.ask(answer, with_open_runs=question.needs_open_runs)


class _Grouping:
    """Finished and open runs are measured apart, and meet in their groups."""

    def __init__(
        self,
        connection: Connection,
        question: Question,
        by: Sequence[str],
        machines: Machines,
        units: Mapping[str, str],
    ) -> None:
        self._question, self._by, self._machines, self._units = question, by, machines, units
        self._others = [key for key in by if not KEYS[key].calendar]
        finished = Projection(connection, history, question.scope.view)
        self._sources = [(Runs(finished), question.scope)]
        if question.running and question.needs_open_runs:
            starts = Projection(connection, open_runs, question.running.view)
            progress = Projection(connection, open_runs, question.progress)
            self._sources.append((OpenRuns(starts, question.now, progress, finished), question.running))
        self._periods, self._installed_until = periods_of(question, calendars_of(by), self._sources, machines)
        self._installed = cache(self._installed_on)

    def groups(self) -> list[Usage]:
        amounts = self._amounts({})
        if HOST_KEY in self._others:
            # Few histories have two names for a host, so it is cheaper to ask again than to look first.
            place = self._others.index(HOST_KEY)
            if renamed := fuller_names(filter(None, (keys[place] for _, keys in amounts))):
                amounts = self._amounts(renamed)
        if len(amounts) > MAX_GROUPS:
            raise too_many_groups()
        if not self._by:
            amounts.setdefault((0, ()), {})
        ranks = [KEYS[key].rank for key in self._by]
        groups = [self._usage(period, keys, found) for (period, keys), found in amounts.items()]
        return sorted(groups, key=lambda group: [rank(key) for rank, key in zip(ranks, group.keys, strict=True)])

    def _amounts(self, renamed: Mapping[str, str]) -> dict[tuple[int, Keys], dict[str, Amount]]:
        question, amounts = self._question, defaultdict[tuple[int, Keys], dict[str, Amount]](dict)
        whole = question.count_at == "end" or self._periods.slices[0][:2] == (-FAR, FAR)
        for runs, scope in self._sources:
            is_open = isinstance(runs, OpenRuns)
            measures = [each for each in question.computed if self._is_aggregated(each, is_open)]
            hosts = [each for each in measures if each.name == HOSTS]
            for some in filter(None, ([each for each in measures if each.name != HOSTS], hosts)):
                plan = Aggregation(
                    runs, scope, self._others, some, self._periods, whole, self._machines, self._units, renamed
                )
                for period, keys, found in plan.groups():
                    if not is_open:
                        amounts[period, keys] |= found
                    elif any(value or lacking for value, lacking in found.values()):
                        group = amounts[period, keys]
                        group |= {name: (v, n + group.get(name, _NOTHING)[1]) for name, (v, n) in found.items()}
        return amounts

    def _is_aggregated(self, measure: Measure, is_open: bool) -> bool:
        if isinstance(measure.rule, Installed):
            return any(each.name in measure.rule.use and each.running == is_open for each in self._question.computed)
        return measure.running == is_open and not isinstance(measure.rule, Ratio)

    def _usage(self, period: int, others: Keys, amounts: Mapping[str, Amount]) -> Usage:
        sums: dict[str, Sum] = {}
        for measure in self._question.computed:
            name, rule, (amount, lacking) = measure.name, measure.rule, amounts.get(measure.name, _NOTHING)
            if isinstance(rule, Spread | AtEnd):
                sums[name] = _sum(amount if lacking else amount or 0, rule.per_unit, lacking)
            elif isinstance(rule, Ratio):
                sums[name] = rule.of(sums)
            elif isinstance(rule, Installed):
                named = frozenset(each for each in zip(self._others, others, strict=True) if each[0] in _MACHINE_KEYS)
                sums[name] = _sum(None if lacking else self._installed(rule.what, named).get(period), _HOUR, lacking)
            elif isinstance(rule, Percentile):
                sums[name] = _sum(amount, MILLISECONDS, lacking)
            else:
                sums[name] = _sum(amount or (None if lacking else 0), 1, lacking)
        labels, rest = iter(self._periods.labels[period]), iter(others)
        keys = tuple([next(labels if KEYS[key].calendar else rest) for key in self._by])
        jobs = int(sums.pop("Jobs").value or 0)
        return Usage(keys, jobs, {name: sums[name] for name in self._question.measures if name in sums})

    def _installed_on(self, what: str, named: frozenset[tuple[str, str | None]]) -> dict[int, int]:
        """Every cluster counts, busy or not, unless the group's keys or the filters name Sources or clusters."""
        chosen = None
        if CLUSTER_KEY in (values := dict(named)):
            chosen = {values[CLUSTER_KEY]}
        elif named or self._question.scope.of_machines():
            chosen = {each[CLUSTER_KEY] for each in self._machines_seen if named <= each.items()}
        return self._machines.milliseconds(what, self._periods, self._installed_until, chosen)

    @cached_property
    def _machines_seen(self) -> list[dict[str, str | None]]:
        seen = []
        for runs, scope in self._sources:
            filters = machine.filters(runs.shown) if (machine := scope.of_machines()) else [runs.shown.rows]
            keys = select(*map(runs.key, _MACHINE_KEYS)).select_from(runs.shown.table).where(*filters).distinct()
            rows = runs.shown.connection.execute(keys)
            seen += [dict(zip(_MACHINE_KEYS, map(runs.shown.reveal, row), strict=True)) for row in rows]
        return seen


@lru_cache(maxsize=4096)
def _sum(amount: int | Decimal | float | None, per_unit: int, lacking: int) -> Sum:
    if amount is None:
        return Sum(None, lacking)
    if per_unit == 1:
        return Sum(Decimal(amount), lacking)
    return Sum(_EXACT.divide(Decimal(amount), per_unit).quantize(_MILLIONTH, context=_EXACT), lacking)
