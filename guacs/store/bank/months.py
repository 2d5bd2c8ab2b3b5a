"""When each month begins, and which ones are closed."""

from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select

from guacs.store.bank.tables import months

_EARLIEST = int(datetime(1900, 1, 2, tzinfo=UTC).timestamp())


class Month(NamedTuple):
    """A row of `months`."""

    month: str
    since: int
    until: int
    zone: str
    currency: str | None
    attempt: str
    closed: int | None = None
    expired: int | None = None


def tracked_months(connection: Connection) -> list[Month]:
    """In order, with no gap. All but the last are closed."""
    return [Month(*row) for row in connection.execute(select(months).order_by(months.c.month))]


def shifted(month: str, by: int) -> str:
    year, index = divmod(int(month[:4]) * 12 + int(month[5:]) - 1 + by, 12)
    return f"{year}-{index + 1:02d}"


class Calendar:
    """A closed month keeps its bounds, so a change of the site's zone leaves no gap and no overlap."""

    def __init__(self, connection: Connection, zone: ZoneInfo) -> None:
        self.zone = zone
        self.closed = {each.month: each for each in tracked_months(connection) if each.closed is not None}
        self.last_closed = self.closed[max(self.closed)] if self.closed else None
        self.first_open = shifted(max(self.closed), 1) if self.closed else None

    def since(self, month: str) -> int:
        if month in self.closed:
            return self.closed[month].since
        if self.last_closed and month == self.first_open:
            return self.last_closed.until
        return int(datetime(int(month[:4]), int(month[5:]), 1, tzinfo=self.zone).timestamp())

    def until(self, month: str) -> int:
        return self.since(shifted(month, 1))

    def month_of(self, time: int) -> str:
        time = max(time, _EARLIEST)
        month = shifted(f"{datetime.fromtimestamp(time, self.zone):%Y-%m}", -1)
        while self.until(month) <= time:
            month = shifted(month, 1)
        return month
