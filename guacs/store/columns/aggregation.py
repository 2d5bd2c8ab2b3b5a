"""One statement that measures the groups of some runs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial
from typing import Any

from sqlalchemy import Double, FromClause, Select, Subquery, and_, case, cast, func, or_, select

from guacs.protocol.errors import LimitExceeded
from guacs.protocol.keys import CLUSTER_KEY, HOST_KEY, KEYS, UNIT_KEY
from guacs.protocol.measures import AtEnd, Distinct, Installed, Measure, Percentile, Spread
from guacs.protocol.selection import choices
from guacs.store.columns import parts as splitter
from guacs.store.columns.installed import Machines
from guacs.store.columns.parts import Splitting
from guacs.store.columns.periods import Periods
from guacs.store.columns.quantities import WIDE, Runs, Sql, number
from guacs.store.columns.sql import percentiles, rows_of
from guacs.store.plans.projection import MASK
from guacs.store.plans.scope import Scope, lists_any

MAX_GROUPS = 200_000
HOSTS = "Hosts"

Keys = tuple[str | None, ...]
# In the database's units, with the number of runs that lack it. For Installed, those that ran on an unknown size.
Amount = tuple[int | Decimal | float | None, int]


@dataclass(frozen=True)
class Aggregation:
    """`by` are the keys other than time. With `whole`, each run counts at its end.

    Counting hosts splits each run by host, so that measure must be alone in `measures`.
    """

    runs: Runs
    scope: Scope
    by: Sequence[str]
    measures: Sequence[Measure]
    periods: Periods
    whole: bool
    machines: Machines
    units: Mapping[str, str]
    fuller_names: Mapping[str, str]

    def groups(self) -> Iterator[tuple[int, Keys, dict[str, Amount]]]:
        """Each with the place of its period."""
        parts = self._parts()
        joined, keys, machine = self._with_site(parts)
        grouped = [*([parts.c.period] if self.periods.labels[1:] else []), *keys]
        totals = [total for each in self.measures for total in self._totals(each, parts, machine)]
        statement = select(*grouped, *totals).select_from(joined).limit(number(MAX_GROUPS + 1))
        by_place = (number(place + 1) for place in range(len(grouped)))
        # With no key, a group of nothing must still be left out.
        statement = statement.group_by(*by_place).having(func.count() > number(0))
        rows = self.runs.shown.connection.execute(statement).all()
        if len(rows) > MAX_GROUPS:
            raise too_many_groups()
        labellers, first = [cache(partial(self._label, key)) for key in self.by], len(grouped) - len(keys)
        names = [each.name for each in self.measures]
        for row in rows:
            labels = tuple([label(value) for label, value in zip(labellers, row[first:], strict=False)])
            amounts = zip(row[len(grouped) :: 2], row[len(grouped) + 1 :: 2], strict=True)
            yield row[0] if first else 0, labels, dict(zip(names, amounts, strict=True))

    def _parts(self) -> Subquery:
        runs, columns = self.runs, defaultdict[str, dict[str, Sql]](dict)
        columns["kept"] = {f"key{place}": runs.key(key) for place, key in enumerate(self.by)}
        if self.machines.needed:
            columns["kept"]["machine"] = runs.key(CLUSTER_KEY)
        for measure in self.measures:
            rule, name, lacking = measure.rule, measure.name, f"{measure.name}_lacking"
            if isinstance(rule, Distinct):
                value = runs.shown.value(rule.field)
                # A pseudonym stands for a whole list of hosts, which cannot be counted.
                columns["kept"][name] = case((~func.starts_with(value, MASK), value)) if name == HOSTS else value
                columns["flags"][lacking] = _one_if(columns["kept"][name].is_(None))
            elif isinstance(rule, Percentile):
                columns["at_end"][f"{rule.factor}_ranked"] = runs.factor(rule.factor)
                columns["at_end"][lacking] = _one_if(runs.lacks([rule.factor]))
            elif isinstance(rule, Spread | AtEnd):
                amounts, flags = ("spread", "flags") if isinstance(rule, Spread) else ("at_end", "at_end")
                columns[amounts][name] = runs.amount(rule.factors)
                columns[flags][lacking] = _one_if(runs.lacks(rule.factors))
        splitting = Splitting(*(list(columns[kind]) for kind in ("kept", "spread", "flags", "at_end")))
        # Without `flags`, every measure counts at the end.
        whole = self.whole or not splitting.flags
        parts = splitter.by_time(self._selected(columns), splitting, self.periods, whole=whole)
        if HOST_KEY not in self.by and HOSTS not in parts.c:
            return parts
        shared = [
            each.name for each in self.measures if isinstance(each.rule, Spread) and not each.rule.whole_on_each_host
        ]
        only = partial(lists_any, runs.shown.connection, hosts=choices(self.scope.host)) if self.scope.host else None
        return splitter.by_host(parts, self._host_column, shared, only)

    @property
    def _host_column(self) -> str:
        return f"key{self.by.index(HOST_KEY)}" if HOST_KEY in self.by else HOSTS

    def _selected(self, columns: Mapping[str, Mapping[str, Sql]]) -> Select[Any]:
        runs = self.runs
        labelled = (value.label(name) for some in columns.values() for name, value in some.items())
        selected = select(runs.start.label("began"), runs.end.label("ended"), *labelled)
        filters = self.scope.filters(runs.shown)
        return selected.select_from(runs.shown.table).where(runs.may_begin_before(self.periods.until), *filters)

    def _with_site(self, parts: Subquery) -> tuple[FromClause, list[Sql], Mapping[str, Sql]]:
        """Join what the site knows of the parts' projects and clusters. A pseudonym matches neither."""
        joined: FromClause = parts
        keys: list[Sql] = [parts.c[f"key{place}"] for place in range(len(self.by))]
        if UNIT_KEY in self.by:
            units, place = rows_of(("project", "unit"), [*self.units.items()], (str, str)), self.by.index(UNIT_KEY)
            joined, keys[place] = joined.outerjoin(units, units.c.project == keys[place]), units.c.unit
        if self.fuller_names:
            names, place = (
                rows_of(("name", "fuller"), [*self.fuller_names.items()], (str, str)),
                self.by.index(HOST_KEY),
            )
            joined = joined.outerjoin(names, names.c.name == keys[place])
            keys[place] = func.coalesce(names.c.fuller, keys[place])
        if not self.machines.needed:
            return joined, keys, {}
        machines = self.machines.table(self.periods)
        then = and_(machines.c.name == parts.c.machine, parts.c.slice.between(machines.c.first, machines.c.last))
        return joined.outerjoin(machines, then), keys, dict(machines.c.items())

    def _totals(self, measure: Measure, parts: Subquery, machine: Mapping[str, Sql]) -> tuple[Sql, Sql]:
        rule = measure.rule
        if isinstance(rule, Installed):
            used = or_(*(parts.c[name] > number(0) for name in rule.use if name in parts.c))
            return number(0), func.count(_one_if(and_(used, machine[rule.what].is_(None))))
        lacking = parts.c[f"{measure.name}_lacking"]
        if isinstance(rule, Percentile):
            # The engine works out a repeated aggregate once.
            rules = (each.rule for each in self.measures)
            fractions = [each.fraction for each in rules if isinstance(each, Percentile) and each.factor == rule.factor]
            ranked = percentiles(parts.c[f"{rule.factor}_ranked"], fractions)
            return func.list_extract(ranked, number(fractions.index(rule.fraction) + 1)), func.count(lacking)
        value = parts.c[measure.name]
        if measure.name == HOSTS:
            return _count_hosts(case((value.is_not(None), parts.c[self._host_column]))), func.count(lacking)
        if isinstance(rule, Distinct):
            return func.count(value.distinct()), func.count(lacking)
        if isinstance(rule, Spread) and rule.rate:
            unrated = _one_if(and_(value > number(0), machine[rule.rate].is_(None)))
            rated = cast(cast(value, Double) * machine[rule.rate], WIDE)
            return func.sum(rated), func.count(func.coalesce(lacking, unrated))
        return func.sum(value), func.count(lacking)

    def _label(self, key: str, value: Any) -> str | None:
        if classes := KEYS[key].classes:
            return None if value is None else classes[value]
        return value if key == UNIT_KEY else self.runs.shown.reveal(value)


def too_many_groups() -> LimitExceeded:
    return LimitExceeded(f"that makes more than {MAX_GROUPS:,} groups; use fewer keys or a shorter period")


def _count_hosts(name: Sql) -> Sql:
    """Each full name, and each short name that has no full one."""
    name = func.lower(name)
    short = func.split_part(name, ".", number(1))
    is_full = and_(short != name, ~func.regexp_full_match(short, "[0-9]+"))
    nodes, full, nodes_with_full = case((is_full, short), else_=name), case((is_full, name)), case((is_full, short))
    return func.count(nodes.distinct()) + func.count(full.distinct()) - func.count(nodes_with_full.distinct())


def _one_if(condition: Sql) -> Sql:
    return case((condition, number(1)))
