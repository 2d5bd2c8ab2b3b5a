"""A month's statement, as GetStatement gives it."""

import re
from dataclasses import dataclass
from decimal import Decimal

from guacs.protocol.errors import InvalidValue, quoted

USAGE, LATE, REFUND, ADJUSTMENT = KINDS = ("usage", "late", "refund", "adjustment")

_MONTH = re.compile(r"(19\d\d|[2-8]\d\d\d)-(0?[1-9]|1[0-2])", re.ASCII)


@dataclass(frozen=True)
class StatementLine:
    """What is unknown or withheld is None. `month` is that of the usage."""

    project: str | None
    user: str | None
    kind: str
    month: str
    core_hours: Decimal | None
    gpu_hours: Decimal | None
    amount: Decimal | None
    reason: str | None = None


@dataclass(frozen=True)
class Statement:
    """Until the month is `closed` this is a preview. Amounts have `decimals` places."""

    site: str
    month: str
    closed: bool
    timezone: str
    currency: str | None
    decimals: int
    lines: tuple[StatementLine, ...]

    @property
    def total(self) -> Decimal | None:
        """None where an amount is withheld."""
        amounts = [line.amount for line in self.lines if line.amount is not None]
        return sum(amounts, Decimal(0)) if len(amounts) == len(self.lines) else None


def parse_month(text: str) -> str:
    """As YYYY-MM, which sorts in order of time."""
    if not (parts := _MONTH.fullmatch(text.strip())):
        raise InvalidValue(f"{quoted(text)} is not a month such as 2026-03")
    return f"{parts[1]}-{int(parts[2]):02d}"
