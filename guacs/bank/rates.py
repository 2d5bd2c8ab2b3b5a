"""Price the runs whose log has no Charge, by the [tariffs] table of guacs.toml."""

from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal

from guacs.protocol.errors import GuacsError, InvalidValue
from guacs.protocol.record import FIELD, Record
from guacs.settings import SETTINGS_FILE
from guacs.site import Site
from guacs.store.history.edits import Pricing


@dataclass(frozen=True)
class Rate:
    since: date
    core_hour: Decimal = Decimal(0)
    gpu_hour: Decimal = Decimal(0)
    queue: str | None = None
    exempt: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "exempt", tuple(FIELD["EndReason"].parse(reason) for reason in self.exempt))

    def charge(self, record: Record) -> Decimal | None:
        if record.end_reason and record.end_reason in self.exempt:
            return Decimal(0)
        if record.wall_time is None or (record.processors is None and self.core_hour):
            return None
        hourly = self.core_hour * (record.processors or 0) + self.gpu_hour * (record.gpus or 0)
        return round(hourly * Decimal(str(record.wall_time)) / 3600, 6)


@dataclass(frozen=True)
class Tariffs:
    rates: tuple[Rate, ...] = ()

    def __post_init__(self) -> None:
        keys = [(rate.since, rate.queue) for rate in self.rates]
        for since, queue in {key for key in keys if keys.count(key) > 1}:
            raise InvalidValue(f"two rates for {f'the queue {queue}' if queue else 'all queues'} begin on {since}")


def pricing(site: Site) -> Pricing | None:
    """A run pays the latest rate that began by its EndTime: its queue's own if there is one, else the general one."""
    rates = site.settings("tariffs", Tariffs).rates
    if not rates:
        return None
    if not site.currency:
        raise GuacsError(f'{site.folder / SETTINGS_FILE}: tariffs need a currency; set currency = "EUR" near the top')
    ranked = sorted(rates, key=lambda rate: (rate.queue is not None, rate.since), reverse=True)
    beginnings = [(datetime.combine(rate.since, time(), site.zone), rate) for rate in ranked]

    def price(record: Record) -> Decimal | None:
        for beginning, rate in beginnings:
            if rate.queue in (None, record.queue) and record.end_time and record.end_time >= beginning:
                return rate.charge(record)
        return None

    return price
