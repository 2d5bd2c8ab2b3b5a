"""Usage by group, as SummarizeUsage gives it."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple, get_args

from guacs.protocol.errors import InvalidValue, quoted, suggestion

# Usage counts while its run lasted, or wholly at its end.
CountAt = Literal["run", "end"]


def count_at_named(text: str) -> CountAt:
    for choice in get_args(CountAt):
        if choice == text.strip().lower():
            return choice  # type: ignore[no-any-return]
    raise InvalidValue(f"usage cannot be counted at {quoted(text)}; {suggestion(text, get_args(CountAt))}")


class Sum(NamedTuple):
    """`lacking` counts the runs without a field that the measure needs. Where all lack one, there is no value."""

    value: Decimal | None
    lacking: int = 0


class Usage(NamedTuple):
    """One group. A key is None for the runs that lack it. A measure of a withheld field is not in `sums`.

    `jobs` are the runs that ended in the group, so it can have usage and no job.
    """

    keys: tuple[str | None, ...]
    jobs: int
    sums: dict[str, Sum]


@dataclass(frozen=True)
class Summary:
    """`total` is of all the groups together, if it was asked for. It has no keys.

    `count_at` is how the site counted. One that runs release 0.1.0 counts at the end, whatever it is asked.
    """

    by: tuple[str, ...]
    groups: list[Usage]
    timezone: str
    currency: str | None = None
    total: Usage | None = None
    count_at: CountAt = "run"
