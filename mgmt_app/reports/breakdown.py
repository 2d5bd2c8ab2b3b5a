"""One measure by one or two keys, cut to a size that can be drawn: the largest groups, and the exact rest."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from guacs.protocol.errors import counted
from guacs.protocol.keys import HOST_KEY, KEYS
from guacs.protocol.measures import MEASURES, Installed, Spread
from guacs.protocol.selection import FIELD_OF_FILTER
from mgmt_app.federation.grouping import USER, withheld_key
from mgmt_app.federation.sites import Member
from mgmt_app.federation.totals import SITE_KEY, Amount, Total, Totals
from mgmt_app.reports import steps
from mgmt_app.reports.figures import amount_of, key_heading, measure_heading, name_of, value_of
from mgmt_app.reports.ranking import largest_first
from mgmt_app.reports.survey import Survey

FILTER_OF_KEY = {name: attribute for attribute, name in FIELD_OF_FILTER.items()}
FILTER_OF_KEY |= {key: key for key in ("cluster", HOST_KEY)}
_MOST_STEPS = 400
_MOST_NAMES = 15
_MOST_CLASSES = 32
# Up to this many groups of one key, it costs little to ask for all of them by another.
_FEW = 40

Name = str | None
Rename = Callable[[Name], Name]


class Cell(NamedTuple):
    """`total` is None for one that joins several groups."""

    value: float
    text: str
    total: Total | None


class Layer(NamedTuple):
    """One group of the second key. The one with no `name` may be all the others, and `cells` are by the axis."""

    name: Name
    label: str
    cells: dict[Name, Cell]


@dataclass(frozen=True)
class Breakdown:
    """With no second `key` there is one layer. `notes` say what was cut."""

    axis: str
    key: str | None
    measure: str
    currency: str | None
    along: list[Name]
    layers: list[Layer]
    notes: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        keys = " and ".join(map(key_heading, filter(None, [self.axis, self.key])))
        return f"{measure_heading(self.measure)}{f' in {self.currency}' if self.currency else ''} by {keys}"

    @property
    def is_empty(self) -> bool:
        return not any(each in layer.cells for layer in self.layers for each in self.along)


def stacks(measure: str, key: str | None = None) -> bool:
    """Whether groups' figures can be piled up. Every group has all that is installed, and every host its whole jobs."""
    rule = MEASURES[measure].rule
    if key == HOST_KEY:
        return isinstance(rule, Spread) and not rule.whole_on_each_host
    return MEASURES[measure].adds_up and not isinstance(rule, Installed)


def is_ordered(key: str) -> bool:
    return key in KEYS and bool(KEYS[key].calendar or KEYS[key].classes)


def unit_below(parent: Name) -> Rename:
    """Gives the unit directly below `parent` that another belongs to."""
    depth = parent.count("/") + 2 if parent else 1
    return lambda unit: unit and "/".join(unit.split("/")[:depth])


def by_one_key(survey: Survey, totals: Totals, measure: str, currency: str | None = None) -> Breakdown:
    [axis] = totals.by
    amounts = {total.keys[0]: (amount_of(total, measure, currency), total) for total in totals.groups}
    if is_ordered(axis):
        along = _in_order(axis, amounts)
    else:
        along = [total.keys[0] for total in largest_first(totals.groups, measure)[:_MOST_NAMES]]
    drawn = {name: amounts[name] for name in along if name in amounts}
    layer = Layer(None, measure_heading(measure), _cells(survey, drawn, measure, currency))
    return Breakdown(axis, None, measure, currency, along, [layer], _cut(axis, len(amounts) - len(drawn)))


def by_two_keys(
    survey: Survey,
    axis: str,
    key: str,
    measure: str,
    *,
    most: int,
    currency: str | None = None,
    rename: Rename = lambda name: name,
) -> Breakdown:
    """Layers for the `most` largest groups of `key`. `rename` joins groups, so it is for a measure that stacks."""
    weight = measure if stacks(measure) else "Jobs"
    names, others, narrower = _largest(survey, survey, key, weight, currency, most, rename)
    along, left_off, narrower = _largest(survey, narrower, axis, weight, currency, _MOST_NAMES, lambda name: name)
    crossed = narrower.totals([axis, key], [measure])
    amounts = defaultdict[Name, dict[Name, tuple[Amount, Total | None]]](dict)
    for total in crossed.groups:
        place, name, amount = total.keys[0], rename(total.keys[1]), amount_of(total, measure, currency)
        if place in amounts[name]:
            amounts[name][place] = added(amounts[name][place][0], amount), None
        else:
            amounts[name][place] = amount, total
    if is_ordered(key):
        names = [name for name in _in_order(key, amounts) if name in amounts][-_MOST_CLASSES:]
        others = len(amounts) - len(names)
    layers = [Layer(name, name_of(key, name), _cells(survey, amounts[name], measure, currency)) for name in names]
    notes = _cut(key, others)
    if others and stacks(measure, key):
        rest = _rest(survey.totals([axis], [measure]), [amounts[name] for name in names], measure, currency)
        layers, notes = [*layers, Layer(None, counted(others, "other"), _cells(survey, rest, measure, currency))], []
    if is_ordered(axis):
        every = {place for layer in layers for place in layer.cells}
        along = _in_order(axis, every)
        left_off = len(every - set(along))
    return Breakdown(axis, key, measure, currency, along, layers, [*_cut(axis, left_off), *notes])


def _in_order(key: str, names: Iterable[Name]) -> list[Name]:
    """Time has no holes."""
    if key in steps.STEPS:
        return [*steps.latest(key, filter(None, names), _MOST_STEPS)]
    if KEYS[key].calendar:
        return [*(KEYS[key].classes or (f"{hour:02}" for hour in range(24)))]
    return sorted(set(names), key=KEYS[key].rank)


def _cut(key: str, count: int) -> list[str]:
    which = "earlier" if key in steps.STEPS else "more"
    return [f"Not drawn: {counted(count, f'{which} group')} by {key_heading(key)}."] if count else []


def _cells(
    survey: Survey, amounts: Mapping[Name, tuple[Amount, Total | None]], measure: str, currency: str | None
) -> dict[Name, Cell]:
    return {
        place: Cell(float(amount.value), survey.marked(amount, measure, currency), total)
        for place, (amount, total) in amounts.items()
        if amount.value is not None
    }


def added(one: Amount, other: Amount) -> Amount:
    value = other.value if one.value is None else one.value + (other.value or 0)
    return Amount(value, one.uncounted + other.uncounted, one.partial or other.partial)


def _largest(
    survey: Survey, asked: Survey, key: str, weight: str, currency: str | None, most: int, rename: Rename
) -> tuple[list[Name], int, Survey]:
    """Their names, how many others there are, and `asked` so narrowed that it need not hear of those."""
    if is_ordered(key):
        return [], 0, asked
    if key == SITE_KEY and len(survey.sites) <= most:
        return [*survey.sites], 0, asked
    sizes = defaultdict[Name, float](float)
    for total in survey.apart().totals([key], [weight]).groups:
        sizes[rename(total.keys[0])] += value_of(total, weight, currency) or 0
    ranked = sorted(sizes, key=lambda name: -sizes[name])
    # "1 other" would take the room that its name needs.
    names = ranked if len(ranked) <= most + 1 else ranked[:most]
    if len(ranked) > _FEW and _can_filter(survey, key):
        names = list(islice(filter(None, ranked), most))
        asked = asked.narrowed(**{FILTER_OF_KEY[key]: tuple(names)})
    return names, len(ranked) - len(names), asked


def _can_filter(survey: Survey, key: str) -> bool:
    """A site refuses a filter on what it withholds. Across sites, users and hosts go by other names."""
    if key not in FILTER_OF_KEY or (key in (USER, HOST_KEY) and len(survey.sites) > 1):
        return False
    permissions = survey.answering.ask(Member.history_permission)
    return not permissions.gaps and not any(withheld_key(key, each) for each in permissions.value.values())


def _rest(
    whole: Totals, drawn: Sequence[Mapping[Name, tuple[Amount, Total | None]]], measure: str, currency: str | None
) -> dict[Name, tuple[Amount, None]]:
    rest = {}
    for total in whole.groups:
        amount, [place] = amount_of(total, measure, currency), total.keys
        left = (amount.value or Decimal(0)) - sum(each[place][0].value or 0 for each in drawn if place in each)
        # Each figure was rounded to millionths, which must not show as a remainder.
        if round(left, 4) > 0:
            rest[place] = replace(amount, value=left), None
    return rest
