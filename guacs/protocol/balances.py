"""What is left of a project's grants, as GetBalances gives it."""

from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

CORE_HOURS, GPU_HOURS, MONEY = GRANT_MEASURES = ("CoreHours", "GpuHours", "Charge")


class Balance(NamedTuple):
    """One current grant. `left` is `granted` less `used` and `reserved`, and below 0 in an overdraft.

    `reserved` is None, and `used` only that of finished runs, for a caller who may not see the project's open runs.
    `runs_out` is a day at the site, or None if the grant will last. `lacking` counts the runs of the grant's period
    that `used` leaves out because their amount is unknown, such as those with no price.
    """

    project: str
    measure: str
    granted: Decimal
    used: Decimal
    reserved: Decimal | None
    left: Decimal
    since: datetime
    until: datetime
    runs_out: date | None = None
    lacking: int = 0
    currency: str | None = None

    @property
    def unit(self) -> str:
        return unit_of(self.measure, self.currency)


def unit_of(measure: str, currency: str | None) -> str:
    return {CORE_HOURS: "core-hours", GPU_HOURS: "GPU-hours"}.get(measure) or currency or "in money"
