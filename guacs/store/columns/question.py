"""A question about usage, and how much of it the caller's views can answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from zoneinfo import ZoneInfo

from guacs.protocol.keys import CLUSTER_KEY, KEYS, Calendar
from guacs.protocol.measures import MEASURES, Installed, Measure, Ratio, Spread, with_parts
from guacs.protocol.usage import CountAt
from guacs.protocol.view import View
from guacs.store.columns.periods import check_length
from guacs.store.plans.scope import Scope
from guacs.store.rows import to_seconds


@dataclass(frozen=True)
class Question:
    """`running` is the same selection in the caller's view of JobStarted, and `progress` that of JobCurrentStatus."""

    scope: Scope
    by: Sequence[str]
    measures: Sequence[str]
    zone: ZoneInfo
    now: int
    count_at: CountAt = "run"
    running: Scope | None = None
    progress: View = field(default_factory=View)

    def __post_init__(self) -> None:
        scope = self.scope
        for key in map(KEYS.__getitem__, self.by):
            if not key.is_shown_by(scope.view.fields):
                scope.view.require(key.fields[-1])
        if scope.since and scope.until:
            check_length(calendars_of(self.by), to_seconds(scope.since), to_seconds(scope.until))

    @cached_property
    def computed(self) -> list[Measure]:
        """The measures that the views show, each after those that it is worked out from."""
        starts = self.running.view.fields if self.running else frozenset[str]()
        if not all(KEYS[key].is_shown_by(starts) or KEYS[key].calendar for key in self.by):
            starts = frozenset()
        shown: dict[str, Measure] = {}
        for measure in map(MEASURES.__getitem__, with_parts(["Jobs", *self.measures])):
            fields = starts if measure.running else self.scope.view.fields
            if (
                measure.is_shown_by(fields)
                and (KEYS[CLUSTER_KEY].is_shown_by(fields) or not _needs_machines(measure))
                and (not isinstance(measure.rule, Ratio) or measure.rule.below in shown)
            ):
                shown[measure.name] = measure
        return list(shown.values())

    @property
    def needs_machines(self) -> bool:
        return any(map(_needs_machines, self.computed))

    @property
    def needs_open_runs(self) -> bool:
        return any(each.running for each in self.computed)

    @property
    def fields(self) -> set[str]:
        """Those that the answer is worked out from."""
        named = {name for key in self.by for name in KEYS[key].fields} & self.scope.view.fields
        return named.union(*(measure.needs for measure in self.computed))


def calendars_of(by: Sequence[str]) -> list[Calendar]:
    return [each for key in by if (each := KEYS[key].calendar)]


def _needs_machines(measure: Measure) -> bool:
    return isinstance(measure.rule, Installed) or (isinstance(measure.rule, Spread) and bool(measure.rule.rate))
