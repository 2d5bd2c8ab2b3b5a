"""Usage across sites, with what each figure leaves out."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from guacs.protocol.measures import MEASURES, Installed
from guacs.tabular.omissions import Omission

SITE_KEY = "site"


class Person(NamedTuple):
    """Across sites a person is their GridId, else the site and UserName."""

    grid_id: str | None = None
    site: str | None = None
    user: str | None = None

    def __str__(self) -> str:
        return self.grid_id or f"{self.user} ({self.site})"


@dataclass(frozen=True)
class Amount:
    """A figure, or None where it is unknown. `uncounted` runs lack its field, or their site withholds it.

    It is `partial` if any run is uncounted, a site is missing, or row rules may hide jobs.
    """

    value: Decimal | None
    uncounted: int = 0
    partial: bool = False


@dataclass(frozen=True)
class Total:
    """One group. A key is None for the jobs that lack it, or whose site withholds it. It can have usage and no `jobs`.

    `sums` has the measures that were asked for and their parts, but for Jobs and Charge. `charges` has an amount for
    each currency, and is empty where no job has a charge that we may see. `by_site` has each site's figure of the
    measures that cannot be merged. `partial` says that even the count of jobs may fall short.
    """

    keys: tuple[str | None, ...]
    jobs: int
    sums: dict[str, Amount]
    charges: dict[str, Amount]
    by_site: dict[str, dict[str, Amount]]
    partial: bool = False
    person: Person | None = None

    @property
    def is_empty(self) -> bool:
        """Machines are installed whether or not anything runs."""
        used = [each for name, each in self.sums.items() if not isinstance(MEASURES[name].rule, Installed)]
        return not self.jobs and not any(each.value for each in (*used, *self.charges.values()))


@dataclass(frozen=True)
class Totals:
    """`groups` are in the order of their keys. `omissions` are by site.

    Unless the total was asked for, `overall` adds up the groups: it counts a job once for each of its hosts, and an
    uncounted run once for each of its periods.
    """

    by: tuple[str, ...]
    groups: list[Total]
    overall: Total
    omissions: dict[str, list[Omission]] = field(default_factory=dict)
