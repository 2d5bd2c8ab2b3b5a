"""Which records a reading is about: a view, and filters on what it shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import product, starmap
from typing import Any, Protocol
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, and_, func, literal, or_

from guacs.protocol.hosts import is_same_host, node_of
from guacs.protocol.keys import CLUSTER_KEY, KEYS
from guacs.protocol.record import FIELD, Record
from guacs.protocol.selection import Filter, Selection, choices
from guacs.protocol.view import View
from guacs.store import projects
from guacs.store.database import Database
from guacs.store.dialects import among, contains
from guacs.store.plans.projection import MASK, Projection
from guacs.store.rows import to_seconds

_MACHINE_FIELDS = frozenset(KEYS[CLUSTER_KEY].fields)


class Predicate(Protocol):
    @property
    def names(self) -> frozenset[str]:
        """Of the fields that it tests."""

    def sql(self, history: Projection) -> ColumnElement[bool]: ...


@dataclass(frozen=True)
class Scope:
    """The history cannot be read without one. `projects` are those of the units that were asked for, if any were."""

    view: View
    equalities: Mapping[str, Filter] = field(default_factory=dict)
    host: Filter = None
    since: datetime | None = None
    until: datetime | None = None
    predicates: tuple[Predicate, ...] = ()
    cluster: Filter = None
    projects: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        is_clustered = self.cluster and not KEYS[CLUSTER_KEY].is_shown_by(self.view.fields)
        implied = {"ExecHost": self.host, "Source": is_clustered, "ProjectName": self.projects is not None}
        for name in (*self.equalities, *filter(implied.get, implied)):
            self.view.require(name)

    @classmethod
    def of(
        cls,
        view: View,
        selection: Selection,
        database: Database,
        zone: ZoneInfo,
        predicates: tuple[Predicate, ...] = (),
    ) -> "Scope":
        """`predicates` stand for the selection's `where`."""
        within = None
        if selection.unit:
            view.require("ProjectName")
            with database.read() as connection:
                within = projects.within(connection, choices(selection.unit))
        since, until = selection.period(zone)
        return cls(view, selection.equalities, selection.host, since, until, predicates, selection.cluster, within)

    def conditions(self, history: Projection) -> list[ColumnElement[bool]]:
        """For the records that ended within the period."""
        conditions = self.filters(history)
        if self.since:
            conditions.append(history.value("EndTime") >= to_seconds(self.since))
        if self.until:
            conditions.append(history.value("EndTime") < to_seconds(self.until))
        return conditions

    def filters(self, shown: Projection) -> list[ColumnElement[bool]]:
        """All but the period."""
        conditions = [shown.rows, *(shown.equals(name, *choices(each)) for name, each in self.equalities.items())]
        if hosts := choices(self.host):
            is_listed = lists_any(shown.connection, shown.value("ExecHost"), hosts)
            if "ExecHost" in self.view.pseudonyms:
                is_clear = func.substr(shown.value("ExecHost"), 1, 1) != MASK
                is_listed = or_(and_(is_clear, is_listed), shown.equals("ExecHost", *hosts))
            conditions.append(is_listed)
        if names := choices(self.cluster):
            by_source = and_(shown.value("Cluster").is_(None), shown.equals("Source", *names))
            conditions.append(or_(shown.equals("Cluster", *names), by_source))
        if self.projects is not None:
            conditions.append(among(shown.connection, shown.value("ProjectName"), self.projects))
        return conditions + [predicate.sql(shown) for predicate in self.predicates]

    def of_machines(self) -> "Scope | None":
        """Just the filters that name Sources or clusters, if there are any."""
        equalities = {name: each for name, each in self.equalities.items() if name in _MACHINE_FIELDS}
        predicates = tuple(each for each in self.predicates if each.names & _MACHINE_FIELDS)
        is_narrowed = equalities or predicates or self.cluster
        return Scope(self.view, equalities, predicates=predicates, cluster=self.cluster) if is_narrowed else None

    def holds(self, shown: Record) -> bool:
        """Whether a record passes the filters, but for the period and the predicates."""
        hosts = (shown.exec_host or "").split() if self.host else ()
        return (
            all(shown[FIELD[name].position] in choices(each) for name, each in self.equalities.items())
            and (not self.host or any(starmap(is_same_host, product(choices(self.host), hosts))))
            and not (self.cluster and (shown.cluster or shown.source) not in choices(self.cluster))
            and (self.projects is None or shown.project_name in self.projects)
        )

    def holds_start(self, start: Record) -> bool:
        """Whether an open run passes the filters, going by its StartTime."""
        if (time := start.start_time) is None or (self.since and time < self.since):
            return False
        return self.holds(start) and not (self.until and time >= self.until)


def lists_any(connection: Connection, listed: ColumnElement[Any], hosts: Sequence[str]) -> ColumnElement[bool]:
    """`is_same_host` in SQL, for a list of hosts."""
    padded, tests = func.lower(literal(" ").concat(listed).concat(" ")), []
    for host in hosts:
        short = node_of(host)
        forms = (f" {host} ", f" {short} " if short != host else f" {host}.")
        # The database lowers both sides, as each has its own idea of which letters have a case.
        tests += [contains(connection, padded, func.lower(form)) for form in forms[: 1 if host.isdecimal() else 2]]
    return or_(*tests)
